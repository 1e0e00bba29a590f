"""Field types. The loader hands every scalar over as text, so each type decides how to read it."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from rackwright.common import hostlist
from rackwright.common.errors import BadValueError, quoted, suggest
from rackwright.model import system_paths

T = TypeVar("T")


class Section(BaseModel):
    """A mapping in the inventory: unknown keys are mistakes, and nothing changes after loading."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Scalar:
    """Annotates a field that ``parse`` reads from text. ``schema`` is what editors are told."""

    def __init__(self, parse: Callable[[str], object], **schema: Any) -> None:
        self.parse = parse
        self.schema = schema or {"type": "string"}

    def __get_pydantic_core_schema__(self, _type: Any, _: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._validate)

    def __get_pydantic_json_schema__(self, _schema: CoreSchema, _: Any) -> dict[str, Any]:
        return dict(self.schema)

    def _validate(self, value: object) -> object:
        if value is None:
            raise BadValueError("the value is missing", "write a value, or delete the line")
        if isinstance(value, list | dict):
            shape = "a list" if isinstance(value, list) else "a mapping"
            raise BadValueError(f"expected one value, found {shape}", "write a single value")
        return self.parse(str(value).strip())


def matching(pattern: str, what: str, fix: str) -> Scalar:
    """A field type for text that matches a pattern. Its error says the text is not ``what``."""
    compiled = re.compile(pattern)

    def parse(text: str) -> str:
        if not compiled.fullmatch(text):
            raise BadValueError(f"{quoted(text)} is not {what}", fix)
        return text

    return Scalar(parse, type=["string", "number", "boolean"], pattern=f"^(?:{pattern})$")


def one_of(what: str, choices: Iterable[str]) -> Scalar:
    """A field type for one of some words, in any letter case. ``what`` names them in its error."""
    names = list(choices)

    def parse(text: str) -> str:
        name = text.lower().replace(" ", "-")
        if name not in names:
            raise BadValueError(f"{quoted(text)} is not a known {what}", suggest(text, names))
        return name

    return Scalar(parse, enum=names)


def whole_number(low: int, high: int) -> Scalar:
    """A field type for a whole number from ``low`` to ``high``."""

    def parse(text: str) -> int:
        if not re.fullmatch(r"-?[0-9]{1,18}", text):
            raise BadValueError(f"{quoted(text)} is not a whole number", "write digits only")
        if re.match(r"0[0-9]", text):
            raise BadValueError(
                f"{text} starts with 0, so it could be octal or decimal",
                "write the decimal number without leading zeros",
            )
        if not low <= int(text) <= high:
            raise BadValueError(f"{text} is out of range", f"use a number from {low} to {high}")
        return int(text)

    return Scalar(parse, type="integer", minimum=low, maximum=high)


def parse_flag(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise BadValueError(f"{quoted(text)} is neither true nor false", "write true or false")
    return text.lower() in ("true", "yes", "on")


def parse_line(text: str) -> str:
    if any(char < " " or char in "\x7f\x85\u2028\u2029" for char in text):
        raise BadValueError(
            f"{quoted(text)} holds a line break or a control character", "write it on one line"
        )
    return text


def parse_path(text: str) -> str:
    return _parse_absolute_path(
        text, r"[A-Za-z0-9_.+-]+", "a plain absolute path", "only letters, digits and _ . + -"
    )


def parse_remote_path(text: str) -> str:
    """Reads a path on another server, which may hold spaces and letters of any script."""
    return _parse_absolute_path(
        text,
        r"[\w .+@=~()&-]+",
        "an absolute path that can be mounted",
        "letters, digits, spaces and _.+@=~()&-",
    )


def _parse_absolute_path(text: str, name_pattern: str, kind: str, allowed: str) -> str:
    path = text.rstrip("/") or text
    if not re.fullmatch(f"/|(/{name_pattern})+", path) or {".", ".."} & set(path.split("/")):
        raise BadValueError(
            f"{quoted(text)} is not {kind}", f"start with /, leave out . and .., and use {allowed}"
        )
    return path


def parse_data_path(text: str) -> str:
    """Reads a path for the site's data, which cannot be a folder of the operating system."""
    path = parse_path(text)
    if system_paths.is_the_systems(path):
        raise BadValueError(
            f"{path} belongs to the operating system", "use a folder of its own, such as /data"
        )
    return path


def _as_list(value: object) -> object:
    if value is None:
        return []
    return [value] if isinstance(value, str) else value


def _join_hostlists(value: object) -> object:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)
    return value


def _parse_hostlist(text: str) -> str:
    if hostlist.count(text) > hostlist.MAX_HOSTS:
        hostlist.expand(text)  # raises the error that states the limit
    return text


Count = Annotated[int, whole_number(1, 65_535)]
PortNumber = Annotated[int, whole_number(1024, 65_535)]
Flag = Annotated[bool, Scalar(parse_flag, type="boolean")]
Line = Annotated[str, Scalar(parse_line, type=["string", "number", "boolean"])]
AbsolutePath = Annotated[str, Scalar(parse_path)]
DataPath = Annotated[str, Scalar(parse_data_path)]
RemotePath = Annotated[str, Scalar(parse_remote_path)]
Label = Annotated[
    str,
    matching(
        r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}",
        "a plain name",
        "use up to 63 letters, digits and _ . -, starting with a letter or a digit",
    ),
]
HostAddress = Annotated[
    str,
    matching(
        r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}",
        "a host name or an IPv4 address",
        "write it like nas.example.org or 10.20.0.9",
    ),
]
Hostlist = Annotated[
    str,
    Scalar(_parse_hostlist, type=["string", "array"], items={"type": "string"}),
    BeforeValidator(_join_hostlists),
]
# A list, where a single item may stand without brackets.
Many = Annotated[list[T], BeforeValidator(_as_list)]
