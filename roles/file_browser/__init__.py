"""Cockpit's file browser on the login nodes. It acts as the user who has signed in."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.access import Access
from rackwright.model.systems import systems_with
from rackwright.rolekit import prerequisites
from rackwright.rolekit.resources import File, Package, Resource, Service
from rackwright.rolekit.templates import HEADER

UNIT = "cockpit.socket"


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    port = cluster.section(Access).file_browser_port
    if not port or not node.has_role("login"):
        return
    yield Package("file-browser")
    listen = f"{HEADER}[Socket]\nListenStream=\nListenStream={port}\n"
    yield File(f"/etc/systemd/system/{UNIT}.d/rackwright.conf", listen, restarts=(UNIT,))
    # With LoginTo, the login page would pass anybody on to other machines.
    settings = f"[WebService]\nLoginTo=false\nLoginTitle={cluster.name}\n"
    yield File("/etc/cockpit/cockpit.conf", HEADER + settings)
    yield Service(UNIT)


def validate(cluster: Cluster) -> Iterator[Problem]:
    if not cluster.section(Access).file_browser_port:
        return
    place = ("access", "file_browser_port")
    nodes = [node for node in cluster.group_leaders if node.has_role("login")]
    if not nodes:
        yield Problem(place, "there is no login node to serve it", "give a node the role login")
    for system in dict.fromkeys(node.system for node in nodes):
        if not system.package_names("file-browser"):
            fix = f"give the login nodes one of: {systems_with('file-browser')}"
            yield Problem(place, f"{system.name} has no cockpit-files", fix)
    yield from prerequisites.check_repository(cluster, place, nodes, "file-browser")
