"""Validates a document, and sets each bad value aside so that the rest is still checked."""

import types
import typing
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import ErrorDetails

from rackwright.common.errors import BadValueError, KeyPath, closest, quoted, suggest
from rackwright.inventory.document import Map, Seq, locate, trace
from rackwright.inventory.findings import Finding
from rackwright.model.inventory import Inventory

# A cause and a fix for each of pydantic's error types that is about a value's shape.
_SHAPES = {
    "list_type": ("expected a list", "write [a, b], or start each item's line with '- '"),
    "dict_type": ("expected a mapping", "write indented `name: value` lines, with no '- '"),
    "model_type": ("expected a mapping", "write {key: value}, or indented `key: value` lines"),
    "string_type": ("expected text", "write it in quotes, or as an indented block after |"),
    "too_short": ("the list is empty", "add an item"),
}
_MAX_ROUNDS = 8


@dataclass
class Validated:
    """What is left of the inventory without its bad values, and a finding for each of them."""

    inventory: Inventory | None = None
    findings: list[Finding] = field(default_factory=list)
    # False if a mistake removed a node group, or a key that other checks need from one.
    all_nodes_kept: bool = True
    # The place of each value that was set aside. An empty one stands for an unknown top-level key.
    lost: list[KeyPath] = field(default_factory=list)


def validate(document: Map, model: type[Inventory]) -> Validated:
    """Validates the document against the model, round after round until what is left passes.

    This edits ``document``: it removes bad values and corrects misspelt keys.
    """
    result = Validated(lost=[(key,) for key in document.repeated])
    result.all_nodes_kept = "nodes" not in document.repeated
    _empty_sections_to_defaults(document, model)
    # The id() of each list and mapping that we removed a value from. A later error that it is
    # empty or lacks a key follows from that removal, and is not reported.
    pruned: set[int] = set()
    for _ in range(_MAX_ROUNDS):
        try:
            result.inventory = model.model_validate(document)
            break
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        if _correct_keys(document, model, errors, pruned, result):
            continue
        for error in errors:
            path = _path(error)
            missing_from = _value_at(document, path[:-1]) if error["type"] == "missing" else None
            if not {id(missing_from), id(_value_at(document, path))} & pruned:
                result.findings.append(_explain(document, error))
        _prune(document, errors, pruned, result)
    return result


def _path(error: ErrorDetails) -> KeyPath:
    """The place of pydantic's error in the document."""
    return tuple(key for key in error["loc"] if key != "[key]")


def _value_at(document: Map, path: KeyPath) -> Any:
    steps = trace(document, path)
    if not steps:
        return document
    container, key = steps[-1]
    return container[key]


def _empty_sections_to_defaults(document: Map, model: type[Inventory]) -> None:
    """`users:` with every entry commented out means no users."""
    for key, value in document.items():
        known = model.model_fields.get(key)
        if value is None and known and isinstance(known.default, dict | BaseModel):
            document[key] = Map()


def _correct_keys(
    document: Map,
    model: type[Inventory],
    errors: list[ErrorDetails],
    pruned: set[int],
    result: Validated,
) -> bool:
    """Reports each unknown key, and renames or removes it. Returns whether there was any."""
    unknown = [_path(error) for error in errors if error["type"] == "extra_forbidden"]
    for path in unknown:
        key, parent = str(path[-1]), _value_at(document, path[:-1])
        known = _keys_at(model, path[:-1])
        line, name = locate(document, path)
        cause = f"unknown key {quoted(key)}"
        if ":" in key or "\xa0" in key:
            fix = "put an ordinary space after each colon, and indent with ordinary spaces"
        else:
            fix = suggest(key, known)
        result.findings.append(Finding(line, cause, fix, name))
        value = parent.pop(key)
        if (meant := closest(key, known)) and meant not in parent:
            parent[meant], parent.lines[meant] = value, line
            continue
        pruned.add(id(parent))
        result.lost.append(path if path[1:] else ())
        if path[0] == "nodes":
            result.all_nodes_kept = False
    return bool(unknown)


def _keys_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    """The keys that the model allows at a place in the document."""
    kind: Any = model
    for key in path:
        if isinstance(kind, type) and issubclass(kind, RootModel):
            kind = kind.model_fields["root"].annotation
        is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
        kind = kind.model_fields[key].annotation if is_model else typing.get_args(kind)[-1]
        while typing.get_origin(kind) in (typing.Annotated, typing.Union, types.UnionType):
            kind = typing.get_args(kind)[0]
    return [known.alias or name for name, known in getattr(kind, "model_fields", {}).items()]


def _explain(document: Map, error: ErrorDetails) -> Finding:
    """Turns pydantic's error into a finding, in our own words where we have them."""
    path = _path(error)
    line, name = locate(document, path)
    raised = error.get("ctx", {}).get("error")
    if isinstance(raised, BadValueError):
        cause, fix = raised.cause, raised.fix
    elif error["type"] == "missing":
        cause, fix = f"the key '{path[-1]}' is missing", f"add {path[-1]}:"
    else:
        cause, fix = _SHAPES.get(error["type"], (error["msg"], "correct the value"))
    return Finding(line, cause, fix, name)


def _prune(document: Map, errors: list[ErrorDetails], pruned: set[int], result: Validated) -> None:
    """Removes the values that the errors point at, and adds their containers to ``pruned``."""
    to_remove: dict[tuple[int, Any], Map | Seq] = {}
    for error in errors:
        path = _path(error)
        if path[:1] == ("name",):
            # The name is required, so it gets a stand-in and the checks can go on.
            document["name"], document.lines["name"] = "unnamed", 1
        elif steps := trace(document, path):
            container, key = steps[-1]
            to_remove[id(container), key] = container
            result.lost.append(path)
            # A rule about a whole entry may miss a value that lay deeper in it.
            pruned.update(id(above) for above, _ in steps[1:])
            if path[0] == "nodes" and (len(path) < 3 or path[2] in ("names", "roles", "memory")):
                result.all_nodes_kept = False
    # Delete from the end of each list, so that the indexes of its other items stay valid.
    for (_, key), container in sorted(to_remove.items(), key=lambda item: item[0], reverse=True):
        del container[key], container.lines[key]
        pruned.add(id(container))
