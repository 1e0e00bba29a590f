"""Writes the inventory as YAML, with the report as comments."""

import textwrap
from typing import Any

import yaml

from rackwright.inventory.findings import Finding

_HEADER = "# Written by `rackwright import`. Read its report, at the end, before a deploy.\n"
# The comment above each section that the import adds of its own accord.
_WHY = {
    "mounts": "/home stays as it is. List it as nfs to have rackwright mount it.",
    "nvidia": "The installed driver stays.",
    "scratch": "Jobs keep the node's /tmp.",
}


class _Dumper(yaml.SafeDumper):
    """Writes YAML as a person would: no aliases, indented lists, and short values on one line."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> Any:
        is_cpus_or_gpus = "sockets" in mapping or "count" in mapping
        is_flat = not any(isinstance(value, dict) for value in mapping.values())
        return super().represent_mapping(tag, mapping, flow_style=is_cpus_or_gpus and is_flat)

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        is_words = all(isinstance(item, str) and "=" not in item for item in sequence)
        return super().represent_sequence(tag, sequence, flow_style=is_words)


def as_yaml(inventory: dict[str, Any]) -> str:
    text = _HEADER
    for key, value in inventory.items():
        if not isinstance(value, str):
            text += "\n"
        if key in _WHY:
            text += f"# {_WHY[key]}\n"
        text += yaml.dump(
            {key: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20
        )
    return text


def as_comments(title: str, findings: list[Finding]) -> str:
    """A title and its findings as YAML comments, or nothing if there are no findings."""
    if not findings:
        return ""
    lines = [title]
    for finding in findings:
        place = f"{finding.file}:{finding.line}: " if finding.line else ""
        lines += ["", *_wrapped(place + finding.cause, ""), *_wrapped(f"fix: {finding.fix}", "  ")]
    return "\n" + "".join(f"# {line}".rstrip() + "\n" for line in lines)


def _wrapped(text: str, indent: str) -> list[str]:
    # A line break in a file's name would end the comment.
    printable = "".join(char if char.isprintable() else "?" for char in text[:2000])
    return textwrap.wrap(
        printable,
        98,
        initial_indent=indent,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
