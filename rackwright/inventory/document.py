"""Parses YAML into mappings and lists that remember their lines.

Scalars stay text. YAML's own guesses would turn 72:00:00, 0750, 22.10 and no into other values.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from rackwright.common.errors import KeyPath, quoted
from rackwright.inventory.findings import Finding, UnreadableError
from rackwright.model.data import LOADER

MAX_DEPTH = 20
MAX_VALUES = 150_000
MAX_SCALAR = 100_000
MAX_TEXT = 20_000_000
_NULLS = ("", "~", "null", "Null", "NULL")


class Map(dict[str, Any]):
    """A YAML mapping. ``lines`` has the line number of each key."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}
        # The keys that were written again. Only their first value is here.
        self.repeated: list[str] = []


class Seq(list[Any]):
    """A YAML list. ``lines`` has the line number of each item."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[int] = []


def parse(text: str) -> tuple[Map, list[Finding]]:
    """Returns the document, and a finding for each key that it repeats."""
    builder = _Builder(yaml.parse(text, LOADER))
    try:
        return builder.document(), builder.repeats
    except yaml.MarkedYAMLError as error:
        raise _explain_syntax(error, text.split("\n")) from None


def trace(document: Map, path: KeyPath) -> list[tuple[Map | Seq, Any]]:
    """The container and key of each step along a path, as far as the document has them."""
    steps: list[tuple[Map | Seq, Any]] = []
    here: Any = document
    for key in path:
        if isinstance(here, Map) and isinstance(key, int):
            # One mapping may be written where a list of them is allowed.
            continue
        in_map = isinstance(here, Map) and key in here
        in_seq = isinstance(here, Seq) and isinstance(key, int) and key < len(here)
        if not (in_map or in_seq):
            break
        steps.append((here, key))
        here = here[key]
    return steps


def locate(document: Map, path: KeyPath) -> tuple[int, str]:
    """The line of a path and its name, such as ``nodes[2].address``."""
    steps = trace(document, path)
    if not steps:
        return min(document.lines.values(), default=1), ""
    name = "".join(f"[{key}]" if isinstance(key, int) else f".{key[:60]}" for _, key in steps)
    container, key = steps[-1]
    name = name[1:]  # without the dot before the first key
    return container.lines[key], name if name.isprintable() else repr(name)


def plain(value: Any) -> Any:
    """A deep copy of a value, made of ordinary dicts and lists."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


class _Builder:
    """Builds the document from PyYAML's events, within limits on its size and depth."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.anchors: dict[str, Any] = {}
        self.repeats: list[Finding] = []
        self.values = 0
        self.characters = 0

    def document(self) -> Map:
        documents = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                start = next(self.events)
                if (value := self._value(start, 0)) is not None:
                    documents.append((_line(start), value))
        if len(documents) > 1:
            raise UnreadableError(
                documents[1][0], "a second YAML document starts here", "delete the --- above it"
            )
        if not documents or not isinstance(documents[0][1], Map):
            raise UnreadableError(
                documents[0][0] if documents else 1,
                "the file holds no `key: value` lines" if documents else "the file is empty",
                "start from `rackwright init DIR`",
            )
        return documents[0][1]

    def _value(self, event: Any, depth: int) -> Any:
        """Builds the scalar, list or mapping that starts with ``event``."""
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise UnreadableError(
                    line,
                    f"*{event.anchor} refers to no finished &{event.anchor} above it",
                    "define the anchor first, or put the text in quotes",
                )
            return self._copy(self.anchors[str(event.anchor)], line, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise UnreadableError(
                line, f"the YAML tag {quoted(event.tag)} is not read", "delete it, or use quotes"
            )
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and not event.tag and event.value in _NULLS
            value = None if is_null else event.value
            self._count(value, line, depth)
        elif isinstance(event, yaml.SequenceStartEvent):
            self._count(None, line, depth)
            value = Seq()
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.append(self._value(item, depth + 1))
                value.lines.append(_line(item))
        else:
            self._count(None, line, depth)
            value = self._mapping(depth)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> Map:
        """Builds a mapping. Its own keys win over those that it merges in with `<<`."""
        mapping = Map()
        merged = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            line = _line(event)
            if not isinstance(event, yaml.ScalarEvent):
                raise UnreadableError(line, "a key must be plain text", "put the key in quotes")
            key = event.value
            self._count(key, line, depth)
            value = self._value(next(self.events), depth + 1)
            if key == "<<" and not event.style:
                merged += [(line, base) for base in (value if isinstance(value, Seq) else [value])]
            elif key in mapping:
                cause = f"the key {quoted(key)} is repeated from line {mapping.lines[key]}"
                self.repeats.append(Finding(line, cause, "merge the two, or delete one"))
                mapping.repeated.append(key)
            else:
                mapping[key], mapping.lines[key] = value, line
        for line, base in merged:
            if not isinstance(base, Map):
                raise UnreadableError(line, "<< merges only mappings", "write <<: *anchor")
            for key in [key for key in base if key not in mapping]:
                mapping[key], mapping.lines[key] = base[key], base.lines[key]
        return mapping

    def _copy(self, value: Any, line: int, depth: int) -> Any:
        """A deep copy of an anchor's value, for an alias. It counts towards the limits."""
        self._count(value if isinstance(value, str) else None, line, depth)
        if isinstance(value, Map):
            mapping = Map()
            for key, item in value.items():
                mapping[self._copy(key, line, depth)] = self._copy(item, line, depth + 1)
            mapping.lines = dict(value.lines)
            return mapping
        if isinstance(value, Seq):
            sequence = Seq()
            sequence.extend(self._copy(item, line, depth + 1) for item in value)
            sequence.lines = list(value.lines)
            return sequence
        return value

    def _count(self, text: str | None, line: int, depth: int) -> None:
        """Counts one more key or value, and refuses a file that is past a limit."""
        self.values += 1
        self.characters += len(text or "")
        if depth > MAX_DEPTH:
            raise UnreadableError(
                line, f"nesting is past the limit of {MAX_DEPTH} levels", "check the indentation"
            )
        if text and len(text) > MAX_SCALAR:
            raise UnreadableError(
                line, f"one value is past the limit of {MAX_SCALAR:,} characters", "shorten it"
            )
        if self.values > MAX_VALUES or self.characters > MAX_TEXT:
            raise UnreadableError(
                line,
                f"with aliases expanded, the file is past the limit of {MAX_VALUES:,} keys and "
                "values or 20 MB",
                "name similar nodes with one hostlist, and do not nest aliases",
            )


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _explain_syntax(error: yaml.MarkedYAMLError, lines: list[str]) -> UnreadableError:
    """Turns PyYAML's error into a cause and a fix, and spots common pasting mistakes."""
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    line = lines[index][:1000]
    cause = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != index:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    if re.match(r" *\t", line):
        cause, fix = "the line is indented with a tab", "indent with spaces"
    elif with_no_break_space := [n for n in (index - 1, index) if n >= 0 and "\xa0" in lines[n]]:
        index, cause, fix = (
            with_no_break_space[0],
            "the line holds a no-break space",
            "retype its spaces",
        )
    elif fences := [n for n in (0, index) if lines[n].startswith("```")]:
        index, cause, fix = fences[0], "the line is a Markdown fence", "delete the ``` lines"
    elif re.search(r"[\[{].*[\w.]\[", line):
        fix = 'inside { } or [ ], put a hostlist in quotes: "gpu[01-07]"'
    else:
        fix = "check the indentation, and that every quote and bracket is closed"
    return UnreadableError(index + 1, cause, fix)
