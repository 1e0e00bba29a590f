"""`rackwright history`."""

import difflib
from argparse import Namespace
from pathlib import Path
from typing import Any

from rackwright.cli import repairs
from rackwright.cli.output import coloured, coloured_diff, plural, print_json, progress, table
from rackwright.cli.remote import site_of
from rackwright.common.errors import RackwrightError, printable
from rackwright.common.times import iso
from rackwright.engine.channel import Channel
from rackwright.engine.history import History
from rackwright.history.deploys import CHANGED, FAILED, UNCHANGED, Contents, Deploy
from rackwright.history.writing_out import write_out


def history(arguments: Namespace) -> int:
    site = site_of(arguments)
    with site.shell(site.cluster.head) as head:
        kept = History(lambda request: head.ask("history", request), progress)
        if arguments.repair:
            repairs.show(head, arguments.repair, arguments.out, arguments.json)
            return 0
        if not (arguments.show or arguments.out):
            _list(kept.deploys(arguments.last), _repairs(head)[: arguments.last], arguments.json)
            return 0
        deploy, before = _with_the_one_before(kept, arguments.show)
        if arguments.out:
            _write(kept, deploy, site.source.file.parent, arguments)
        else:
            _show(kept, deploy, before, arguments.json)
    return 0


def _repairs(head: Channel) -> list[repairs.Repair]:
    try:
        return repairs.read(head)
    except RackwrightError as error:
        progress(f"warning: the repairs are left out: {error.cause}")
        return []


def _with_the_one_before(kept: History, number: int | None) -> tuple[Deploy, Deploy | None]:
    found = kept.deploys(2, number)
    if not found or number not in (None, found[0].number):
        cause = f"the history has no deploy {number or 'yet'}"
        raise RackwrightError(cause, "`rackwright history` lists those that it has")
    return found[0], found[1] if found[1:] else None


def _list(deploys: list[Deploy], repaired: list[repairs.Repair], as_json: bool) -> None:
    if as_json:
        listed = {"deploys": map(_as_json, deploys), "repairs": map(repairs.as_json, repaired)}
        print_json({"ok": True, **{key: list(rows) for key, rows in listed.items()}})
        return
    _print_deploys(deploys)
    if repaired:
        repairs.print_list(repaired)


def _print_deploys(deploys: list[Deploy]) -> None:
    if not deploys:
        print("The head has recorded no deploy yet.")
        return
    rows = [("deploy", "when", "who", "commit", "how it ended")]
    rows += [(str(d.number), d.when, d.who, _commit(d), _ending(d)) for d in reversed(deploys)]
    print(*table(rows), sep="\n")
    print("\nAdd --show N for what one changed, and --out DIR to get its inventory back.")


def _show(kept: History, deploy: Deploy, before: Deploy | None, as_json: bool) -> None:
    result, diff = kept.result(deploy), _diff(deploy, before, kept.files_of([deploy, before]))
    if as_json:
        print_json({"ok": True, "deploy": _as_json(deploy), "diff": diff, **result})
        return
    print(coloured(printable(f"{deploy.title}: {_ending(deploy)}"), "bold"))
    print(printable(f"from {deploy.checkout}, commit {_commit(deploy)}\n"))
    print(coloured_diff(printable(diff)) or "The inventory was that of the deploy before.")
    for heading, key in (("changes", "summary"), ("problems", "cause")):
        if result[heading]:
            print(f"\n{heading}:")
        for row in result[heading]:
            print(printable(f"  {row['hosts'] or 'all'}: {row[key]}".replace("\n", "\n    ")))


def _write(kept: History, deploy: Deploy, checkout: Path, arguments: Namespace) -> None:
    written = write_out(deploy, kept.files_of([deploy]), checkout, arguments.out, kept.contents)
    inventory = arguments.out / next(iter(deploy.files))
    if arguments.json:
        files = [str(path) for path in written.files]
        print_json({"ok": True, "inventory": str(inventory), "files": files, "gaps": written.gaps})
        return
    lines = [f"wrote {path}" for path in written.files] + [f"to do: {gap}" for gap in written.gaps]
    lines.append(f"This is the inventory of {deploy.title}. Next: rackwright plan {inventory}")
    print(printable("\n".join(lines)))


def _diff(deploy: Deploy, before: Deploy | None, contents: Contents) -> str:
    lines: list[str] = []
    for name in dict.fromkeys([*deploy.files, *(before.files if before else ())]):
        if before and deploy.has_the_same(name, before):
            continue
        old = before.lines_of(name, contents) if before else []
        new = deploy.lines_of(name, contents)
        if old is None or new is None or old == new:
            lines.append(f"{name} has changed (not shown: private, large, or not text)")
        else:
            lines += difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm="")
    return "\n".join(lines)


def _commit(deploy: Deploy) -> str:
    if not deploy.commit:
        return "none"
    return deploy.commit[:10] + (" + edits" if deploy.has_uncommitted_edits else "")


def _ending(deploy: Deploy) -> str:
    changes = plural(deploy.changes, "change")
    endings = {
        CHANGED: f"{changes} made",
        UNCHANGED: "no change",
        FAILED: f"failed after {changes}",
    }
    remarks = [] if deploy.command == "deploy" else [f"part of {deploy.command}"]
    remarks += [f"on {deploy.limit}"] if deploy.limit else []
    remarks += [f"only {','.join(deploy.only)}"] if deploy.only else []
    return "; ".join([endings.get(deploy.outcome, "still running, or cut short"), *remarks])


def _as_json(deploy: Deploy) -> dict[str, Any]:
    times = {"started": iso(deploy.started), "ended": deploy.ended and iso(deploy.ended)}
    return {"number": deploy.number, **times, **deploy.facts, "files": list(deploy.files)}
