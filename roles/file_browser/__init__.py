"""Cockpit's file browser on the login nodes. It acts as the user who has signed in."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.systems import systems_with
from rackwright.rolekit import prerequisites
from rackwright.rolekit.contributions import Contribution, GuidePlace, GuideSection, OpenTo, Port
from rackwright.rolekit.node_choice import Nodes
from rackwright.rolekit.resources import File, Package, Resource, Service
from rackwright.rolekit.templates import HEADER, template
from rackwright.roles.file_browser.settings import FileBrowserKey, port_of

APPLIES_TO = Nodes("login")
SECTIONS = {"access": FileBrowserKey}
_PORT_SETTING = ("access", "file_browser_port")
UNIT = "cockpit.socket"


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    if port := port_of(cluster):
        yield Port(
            port,
            "the file browser",
            OpenTo.USERS,
            set_by=_PORT_SETTING,
            selinux_type="websm_port_t",
        )
        how_to = template(__file__, "guide.md.j2", port=port, name=cluster.name)
        yield GuideSection(how_to, GuidePlace.STORAGE)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not (port := port_of(cluster)):
        return
    yield Package("file-browser")
    listen = f"{HEADER}[Socket]\nListenStream=\nListenStream={port}\n"
    yield File(f"/etc/systemd/system/{UNIT}.d/rackwright.conf", listen, restarts=(UNIT,))
    # With LoginTo, the login page would pass anybody on to other machines.
    settings = f"[WebService]\nLoginTo=false\nLoginTitle={cluster.name}\n"
    yield File("/etc/cockpit/cockpit.conf", HEADER + settings)
    yield Service(UNIT)


def validate(cluster: Cluster) -> Iterator[Problem]:
    if not port_of(cluster):
        return
    nodes = [node for node in cluster.group_leaders if node.has_role("login")]
    if not nodes:
        yield Problem(
            _PORT_SETTING, "there is no login node to serve it", "give a node the role login"
        )
    for system in dict.fromkeys(node.system for node in nodes):
        if not system.package_names("file-browser"):
            fix = f"give the login nodes one of: {systems_with('file-browser')}"
            yield Problem(_PORT_SETTING, f"{system.name} has no cockpit-files", fix)
    yield from prerequisites.check_repository(cluster, _PORT_SETTING, nodes, "file-browser")
