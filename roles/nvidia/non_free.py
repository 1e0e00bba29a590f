"""Debian's non-free components, from the mirror that the node already uses."""

from collections.abc import Iterator
from dataclasses import replace

from rackwright.model import Node
from rackwright.rolekit import apt_sources
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import File, Phase, Resource
from rackwright.rolekit.templates import HEADER

PATH = "/etc/apt/sources.list.d/rackwright-non-free.sources"


def add(node: Node, observed: Observed) -> Iterator[Resource]:
    merged: dict[tuple[str, str], apt_sources.Entry] = {}
    for entry in apt_sources.entries(observed):
        release = entry.suite.removesuffix("-updates").removesuffix("-security")
        is_usable = entry.has_packages and not entry.url.startswith("cdrom:")
        if release == node.system.codename and is_usable and entry.file != PATH:
            url = entry.url.rstrip("/")
            earlier = merged[url, entry.suite].components if (url, entry.suite) in merged else []
            merged[url, entry.suite] = replace(
                entry, url=url, components=earlier + entry.components
            )
    stanzas = []
    for entry in merged.values():
        lacking = [name for name in node.system.non_free_components if name not in entry.components]
        # A key of another name marks a third party's repository.
        is_debians = "main" in entry.components and (not entry.key or "debian-archive" in entry.key)
        if lacking and is_debians:
            stanzas.append(replace(entry, components=lacking).stanza())
    if stanzas:
        yield File(PATH, HEADER + "\n".join(stanzas), phase=Phase.SOURCES)
