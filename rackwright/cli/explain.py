"""`rackwright explain`: which role put a path, a unit or a port on a node, and from what."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from rackwright.blueprints.explain import Explainer, Explanation
from rackwright.cli.output import print_json
from rackwright.common.errors import RackwrightError, printable, quoted, suggest
from rackwright.inventory import load
from rackwright.rolekit.templates import noting_sources


def explain(arguments: Namespace) -> int:
    with noting_sources() as sources:
        cluster = load.load(arguments.inventory)
        if (node := cluster.by_name.get(arguments.host)) is None:
            cause = f"{cluster.file} has no node {quoted(arguments.host)}"
            raise RackwrightError(cause, suggest(arguments.host, list(cluster.by_name)[:1000]))
        found = Explainer(cluster, node, sources).explain(arguments.subject.strip())
    answers = [_as_json(item) for item in found]
    if arguments.json:
        print_json({"ok": True, "host": node.name, "found": answers})
    else:
        print(printable("\n\n".join(map(_as_text, answers))))
    return 0


def _as_json(item: Explanation) -> dict[str, Any]:
    declared = chosen = None
    if item.origin:
        declared = {"file": str(Path(item.origin.file).resolve()), "line": item.origin.line}
    if item.key:
        chosen = ".".join(map(str, item.key))
    return {
        "kind": item.kind,
        "name": item.name,
        "role": item.role or None,
        "declared": declared,
        "sources": [str(source) for source in item.sources],
        "chosen_by": chosen,
        "notes": item.notes,
    }


def _as_text(answer: dict[str, Any]) -> str:
    rows = [("role", answer["role"] or "none: it belongs to rackwright itself")]
    if declared := answer["declared"]:
        rows.append(("declared", f"{declared['file']}:{declared['line']}"))
    rows += [("text from", source) for source in answer["sources"]]
    if chosen := answer["chosen_by"]:
        rows.append(("chosen by", f"the inventory's {chosen}"))
    rows += [("note", note) for note in answer["notes"]]
    lines = [f"  {label + ':':<11}{value}" for label, value in rows]
    return "\n".join([f"{answer['kind']} {answer['name']}", *lines])
