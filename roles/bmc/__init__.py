"""Lets the controllers switch the nodes' power, and read their events, through their BMCs."""

import json
import re
from collections.abc import Iterator

from rackwright.common import hostlist
from rackwright.common.errors import Problem, quoted
from rackwright.model import Cluster, Node
from rackwright.model.bmc import BMC_PROGRAM, PASSWORD_SECRET
from rackwright.rolekit.contributions import BackupPath, Contribution, ManagedPath
from rackwright.rolekit.node_choice import Nodes
from rackwright.rolekit.resources import File, Package, Resource, Secret
from rackwright.rolekit.templates import LIBRARY, launcher, node_program

APPLIES_TO = Nodes(lambda cluster, node: node in cluster.controllers and cluster.nodes_with_a_bmc)
CERTIFICATES = "/var/lib/rackwright/bmc-certificates"
_MODULES = ("__init__", "command", "ipmi", "redfish")
# The last part of a host name has a letter, so that a mistyped IPv4 address is no name.
_HOST_NAME = r"([A-Za-z0-9][\w-]*\.)*(?=[\w-]*[A-Za-z])[A-Za-z0-9][\w-]*"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_ADDRESS = re.compile(rf"{_HOST_NAME}|({_BYTE}\.){{3}}{_BYTE}", re.ASCII)


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    if cluster.nodes_with_a_bmc:
        yield ManagedPath(f"{CERTIFICATES}/*")
        yield BackupPath(CERTIFICATES)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    bmcs = {
        other.name: other.group.bmc.model_dump() | {"address": other.bmc_address}
        for other in cluster.nodes
        if other.group.bmc
    }
    yield Package("ipmitool")
    if any(bmc["protocol"] == "redfish" for bmc in bmcs.values()):
        yield Package("python3-pyghmi")
    for name in _MODULES:
        module = f"bmc_client/{name}.py"
        yield File(f"{LIBRARY}/{module}", node_program(__file__, module))
    yield File(BMC_PROGRAM, launcher("bmc_client.command", "main", needs_site=True), 0o755)
    settings = {"this_node": node.name, "bmcs": bmcs}
    yield File("/etc/rackwright/bmcs.json", json.dumps(settings, indent=1), 0o600)
    yield File("/etc/rackwright/bmc-password", (Secret(PASSWORD_SECRET, generated=False),), 0o600)


def validate(cluster: Cluster) -> Iterator[Problem]:
    """A wrong address would cut the power of another machine, so each is plain and unique."""
    taken = {node.address for node in cluster.nodes}
    for node in cluster.group_leaders:
        if not (bmc := node.group.bmc):
            continue
        place = ("nodes", node.group_index, "bmc", "address")
        names, count = hostlist.count(node.group.names), hostlist.count(bmc.address)
        if names != count:
            fix = "give one for each name, such as 10.40.0.[11-17] for gpu[01-07]"
            yield Problem(place, f"{names} names but {count} addresses of BMCs", fix)
            continue
        for address in hostlist.expand(bmc.address):
            if not _ADDRESS.fullmatch(address):
                cause = f"{quoted(address)} is not an IPv4 address or a host name"
                yield Problem(place, cause, "write it like 10.40.0.11, with no https:// or port")
                break
            if address.lower() in taken:
                yield Problem(place, f"{address} is used twice", "give each BMC's own address")
                break
            taken.add(address.lower())
