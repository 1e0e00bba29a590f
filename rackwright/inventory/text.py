"""Reads a text file in whichever encoding an editor or a spreadsheet saved it."""

import math
import re
from pathlib import Path

import charset_normalizer

from rackwright.inventory.findings import UnreadableError

MAX_BYTES = 20_000_000

_UTF_8 = ["ascii", "utf_8"]
_UTF_16_AND_32 = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_WINDOWS_1252 = "cp1252"
_TERMINAL_CODE = re.compile("\x1b\\[[0-9;?]{0,30}[A-Za-z]")
_INVISIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def read_text(file: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32. Raises UnreadableError for any other."""
    return _plain_lines(_unicode_text(file))


def read_terminal_text(file: Path) -> str:
    """Like ``read_text``, for a program's saved output, which may set colours or underlining."""
    return _plain_lines(_TERMINAL_CODE.sub("", _unicode_text(file)))


def _unicode_text(file: Path) -> str:
    decoded = _decode(_content(file))
    if decoded.encoding == _WINDOWS_1252:
        raise UnreadableError(
            _first_line_not_in_utf_8(decoded.raw),
            "the file is not valid UTF-8: it may be in a legacy encoding",
            "save it as UTF-8",
        )
    return str(decoded)


def read_spreadsheet_text(file: Path) -> tuple[str, int | None]:
    """Like ``read_text``, but also takes Windows-1252, in which Excel saves a plain "CSV".

    For such a file it also returns the first line that is not UTF-8, to put in a warning.
    """
    decoded = _decode(_content(file))
    line = _first_line_not_in_utf_8(decoded.raw) if decoded.encoding == _WINDOWS_1252 else None
    return _plain_lines(str(decoded)), line


def text_in(raw: bytes) -> str | None:
    """What the content of a file says, in any of those encodings. None if it is not text."""
    try:
        text = str(_decode(raw))
    except UnreadableError:
        return None
    return None if "\0" in text else text.lstrip("\ufeff")


def _content(file: Path) -> bytes:
    with file.open("rb") as stream:
        raw = stream.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise UnreadableError(
            1, "the file is past the limit of 20 MB", "name similar nodes with one hostlist"
        )
    return raw


def _decode(raw: bytes) -> charset_normalizer.CharsetMatch:
    matches = charset_normalizer.from_bytes(
        raw,
        cp_isolation=[*_UTF_8, *_UTF_16_AND_32, _WINDOWS_1252],
        # The default suits prose, and rejects a valid file that is full of punctuation.
        threshold=math.inf,
        # A comment such as "coding: cp1252" must not decide how the file is read.
        preemptive_behaviour=False,
    )
    plausible = [match for match in matches if not _is_gibberish(match)]
    if not plausible:
        raise UnreadableError(
            _first_line_not_in_utf_8(raw),
            "the file is not valid UTF-8, UTF-16 or UTF-32: it may be cut off, or in a legacy "
            "encoding",
            "save it as UTF-8",
        )
    # The library ranks the matches by how much they look like prose, which one odd name in a
    # short file can upset. So a match with NULs comes last, and of the others UTF-8 comes first.
    return min(plausible, key=lambda match: ("\0" in str(match), match.encoding not in _UTF_8))


def _is_gibberish(match: charset_normalizer.CharsetMatch) -> bool:
    """Whether a match is UTF-16 by accident, as almost any even number of bytes is.

    Such a text has no word in ASCII, and every file that we read has keys or column names.
    """
    is_unmarked_utf_16 = match.encoding in ("utf_16_le", "utf_16_be")
    return is_unmarked_utf_16 and not re.search("[A-Za-z]{2}", str(match))


def _plain_lines(text: str) -> str:
    """The text with Unix line endings. Raises UnreadableError at an invisible character."""
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if invisible := _INVISIBLE.search(text):
        raise UnreadableError(
            text.count("\n", 0, invisible.start()) + 1,
            f"the line holds the invisible character U+{ord(invisible[0]):04X}",
            "delete it, and save the file as plain UTF-8 text",
        )
    return text


def _first_line_not_in_utf_8(raw: bytes | bytearray) -> int:
    try:
        raw.decode("utf-8")
    except UnicodeDecodeError as error:
        return raw.count(b"\n", 0, error.start) + 1
    return 1
