"""Reads a file in whichever encoding an editor saved it."""

import codecs
import re
from pathlib import Path

from rackwright.inventory.findings import UnreadableError

MAX_BYTES = 20_000_000

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def read_text(file: Path, encoding: str | None = None) -> str:
    with file.open("rb") as stream:
        raw = stream.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise UnreadableError(
            1, "the file is past the limit of 20 MB", "name similar nodes with one hostlist"
        )
    encoding = encoding or _encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        raise UnreadableError(
            raw.count(b"\n", 0, error.start) + 1,
            f"the file is not valid {encoding.upper()}: it may be in a legacy encoding",
            "save it as UTF-8",
        ) from None
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if control := _CONTROL.search(text):
        raise UnreadableError(
            text.count("\n", 0, control.start()) + 1,
            f"the line holds the invisible character U+{ord(control[0]):04X}",
            "delete it, and save the file as plain UTF-8 text",
        )
    return text


def _encoding(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    if raw[:1] == b"\0":
        return "utf-16-be"
    return "utf-16-le" if raw[1:2] == b"\0" else "utf-8"
