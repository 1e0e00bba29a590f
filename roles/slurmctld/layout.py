"""The settings, nodes and partitions in the text of a slurm.conf, which may be damaged."""

import contextlib
import re
from dataclasses import dataclass, field

from rackwright.common import hostlist
from rackwright.common.errors import BadValueError

# By lower-case key, since Slurm ignores the case.
Fields = dict[str, str]


@dataclass
class Layout:
    settings: Fields = field(default_factory=dict)
    nodes: dict[str, Fields] = field(default_factory=dict)
    partitions: dict[str, Fields] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "Layout":
        layout = cls()
        defaults: dict[str, Fields] = {"nodename": {}, "partitionname": {}}
        for line in re.sub(r"(?<!\\)#.*", "", text).replace("\\\n", " ").splitlines():
            pairs = re.findall(r'(\w+)\s*=\s*("[^"]*"|\S*)', line)
            fields = {key.lower(): value.strip('"') for key, value in pairs}
            kind = next(iter(fields), "")
            if kind not in defaults:
                layout.settings |= fields
            elif (name := fields.pop(kind)).upper() == "DEFAULT":
                defaults[kind] |= fields
            elif kind == "nodename":
                layout.nodes |= dict.fromkeys(_names(name), defaults[kind] | fields)
            else:
                layout.partitions[name] = defaults[kind] | fields
        return layout

    def members(self, partition: str) -> set[str]:
        listed = self.partitions[partition].get("nodes", "")
        return set(self.nodes) if listed.upper() == "ALL" else {*_names(listed)} & {*self.nodes}


def _names(listed: str) -> list[str]:
    """Expands a hostlist. Slurm refuses a bad one, so no job can depend on the nodes in it."""
    with contextlib.suppress(BadValueError):
        return hostlist.expand(listed)
    return []
