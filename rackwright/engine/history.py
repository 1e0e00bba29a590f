"""Reads and writes the head's history of deploys. Its failure never stops a deploy."""

import base64
import contextlib
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.engine.session import Session, visible
from rackwright.history import git, reverts
from rackwright.history.deploys import CHANGED, FAILED, UNCHANGED, Deploy
from rackwright.history.snapshot import Snapshot

# How many deploys are searched for changes that a checkout lacks.
_LOOK_BACK = 200


@dataclass(frozen=True)
class History:
    ask_head: Callable[[dict[str, Any]], Any]
    progress: Callable[[str], None]

    def deploys(self, count: int, up_to: int | None = None) -> list[Deploy]:
        """The latest deploys, or those up to a number. The newest comes first."""
        found = self.ask_head({"action": "deploys", "count": count, "up_to": up_to})
        return [Deploy.from_reply(reply) for reply in found]

    def result(self, deploy: Deploy) -> dict[str, Any]:
        """The `changes` that a deploy made and the `problems` that it met, each with its hosts."""
        found = self.ask_head({"action": "result", "number": deploy.number})
        return found or {"changes": [], "problems": []}

    def contents(self, digests: Iterable[str]) -> dict[str, bytes]:
        found = self.ask_head({"action": "contents", "digests": sorted(set(digests))})
        return {digest: base64.b64decode(text) for digest, text in found.items()}

    def files_of(self, deploys: Iterable[Deploy | None]) -> dict[str, bytes]:
        return self.contents(kept.stored for one in deploys if one for kept in one.files.values())

    def reverts(self, checkout: Snapshot) -> list[reverts.Revert]:
        """The deployed changes that this checkout lacks."""
        mine, past = checkout.deploy, self.deploys(_LOOK_BACK)
        steps = reverts.unseen(mine, past, git.past_ids(checkout.folder) if mine.commit else ())
        if not steps:
            return []
        contents = self.files_of(deploy for step in steps for deploy in step)
        return reverts.reverted(mine, steps, {**contents, **checkout.contents})

    @contextlib.contextmanager
    def recording(self, checkout: Snapshot, session: Session) -> Iterator[None]:
        """Records a deploy before its first change, so that a killed one shows as unfinished."""
        is_limited = len(session.runs) < len(session.cluster.nodes)
        deploy = replace(
            checkout.deploy,
            limit=hostlist.compress(session.runs) if is_limited else None,
            only=None if session.only is None else sorted(session.only),
        )
        token = secrets.token_hex(8)

        def record(deploy: Deploy, result: dict[str, Any] | None) -> None:
            request = {"action": "record", "token": token, "facts": deploy.facts, "result": result}
            # The head has most files already, and names those that it lacks.
            offered: dict[str, str | None] = dict.fromkeys(checkout.contents)
            try:
                if lacking := self.ask_head({**request, "contents": offered}):
                    offered |= {d: base64.b64encode(checkout.contents[d]).decode() for d in lacking}
                    self.ask_head({**request, "contents": offered})
            except RackwrightError as error:
                what = "its end" if result else "its start"
                self.progress(f"warning: the history has not recorded {what}: {error.cause}")

        def finish(error: RackwrightError | None) -> None:
            result = _result(session, error, checkout.secrecy.cut_from_message)
            changes = sum(len(visible(run.applied)) for run in session.runs.values())
            outcome = FAILED if result["problems"] else CHANGED if changes else UNCHANGED
            record(replace(deploy, outcome=outcome, changes=changes), result)

        if any(run.planned for run in session.runs.values()):
            record(deploy, None)
        try:
            yield
        except RackwrightError as error:
            finish(error)
            raise
        finish(None)


def _result(
    session: Session, error: RackwrightError | None, cut: Callable[[str], str]
) -> dict[str, Any]:
    changes: dict[str, list[str]] = {}
    problems: dict[str, list[str]] = {error.cause: []} if error else {}
    for name, run in session.runs.items():
        for summary in dict.fromkeys(change.summary for change in visible(run.applied)):
            changes.setdefault(summary, []).append(name)
        if run.trouble:
            problems.setdefault(run.trouble, []).append(name)

    def rows(found: dict[str, list[str]], key: str) -> list[dict[str, str]]:
        return [
            {"hosts": hostlist.compress(hosts), key: cut(session.vault.redact(text))}
            for text, hosts in found.items()
        ]

    return {"changes": rows(changes, "summary"), "problems": rows(problems, "cause")}
