"""A note on the head of unfinished work or a booked window, so that any admin can go on with it."""

import json
from dataclasses import dataclass
from typing import Any

from rackwright.common.errors import RackwrightError
from rackwright.engine.channel import Channel
from rackwright.engine.site import Site

FORMAT = 1
READ = '! test -e "$0" || cat "$0"'
_WRITE = 'mkdir -p "${0%/*}" && cat >"$0.new" && sync "$0.new" && mv "$0.new" "$0"'


def parsed(text: str, path: str, known_format: int, fix_for_damage: str) -> dict[str, Any] | None:
    """What READ has printed for a file on the head. It is None if there is no such file."""
    if not text:
        return None
    try:
        stored: dict[str, Any] = json.loads(text)
    except ValueError:
        raise RackwrightError(f"{path} on the head is damaged", fix_for_damage) from None
    if stored.get("format") != known_format:
        raise RackwrightError(f"a newer rackwright wrote {path}", "upgrade rackwright")
    return stored


@dataclass(frozen=True)
class Record:
    """A JSON file on the head.

    A caller that has a shell there passes it as ``head``. Otherwise each use logs in anew, which
    suits work that takes hours, and in which the head may reboot.
    """

    site: Site
    name: str
    head: Channel | None = None

    @property
    def path(self) -> str:
        return f"/var/lib/rackwright/{self.name}.json"

    def read(self) -> dict[str, Any] | None:
        return parsed(self._run("read", READ), self.path, FORMAT, "delete it")

    def write(self, fields: dict[str, Any]) -> None:
        self._run("write", _WRITE, json.dumps(fields | {"format": FORMAT}))

    def remove(self) -> None:
        self._run("remove", 'rm -f "$0"')

    def _run(self, verb: str, script: str, stdin: str = "") -> str:
        purpose, argv = f"{verb} {self.path}", ("sh", "-c", script, self.path)
        if self.head:
            return self.head.run(purpose, *argv, stdin=stdin)
        with self.site.shell(self.site.cluster.head) as head:
            return head.run(purpose, *argv, stdin=stdin)
