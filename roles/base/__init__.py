"""Host names, the hosts file, and one clock: the head's."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node, Section, per_cluster
from rackwright.model.values import HostAddress, Many
from rackwright.observed import Blocker, Observed
from rackwright.resources import (
    Action,
    Block,
    Command,
    File,
    Package,
    Phase,
    Probe,
    Resource,
    Service,
    Task,
)
from rackwright.templates import template


class Time(Section):
    servers: Many[HostAddress] | None = None
    """The head's time servers. Defaults to the distribution's pool; [] uses its own clock."""


SECTIONS = {"time": Time}


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    def rename(current: str | None) -> Iterator[Action]:
        if (current or "").strip() != node.name:
            yield Action(f"set the host name to {node.name}", (Command(("hostname", node.name)),))

    yield File("/etc/hostname", f"{node.name}\n")
    yield Task("host name", Phase.FILES, ("uname", "-n"), rename)
    # Installers map the host's own name to 127.0.1.1, which MPI would hand to other nodes.
    own_name = r"127\.0\.1\.1\s" if node.address else None
    yield Block("/etc/hosts", _hosts(cluster), supersedes=own_name)
    if cluster.head.address is None:
        yield Probe("head's address", ("getent", "ahostsv4", cluster.head.name))

    chrony = node.system.services["chrony"]
    config = _head_clock(cluster) if node is cluster.head else _follower_clock(cluster)
    yield Package("chrony")
    yield File(node.system.chrony_config, config, restarts=(chrony,))
    yield Service(chrony)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    head = cluster.head
    if head.address is None and node is not head and not observed.probes["head's address"]:
        yield Blocker(
            f"the name {head.name} does not resolve here", "give it an address: in the inventory"
        )


@per_cluster
def _hosts(cluster: Cluster) -> str:
    return "".join(f"{node.address} {node.name}\n" for node in cluster.nodes if node.address)


def _head_clock(cluster: Cluster) -> str:
    servers = cluster.section(Time).servers
    return template(
        __file__,
        "chrony.conf.j2",
        pools=[cluster.head.system.time_pool] if servers is None else [],
        servers=servers or [],
        clients=[node.address or node.name for node in cluster.nodes if node is not cluster.head],
        is_head=True,
    )


@per_cluster
def _follower_clock(cluster: Cluster) -> str:
    servers = [cluster.head.address or cluster.head.name]
    return template(__file__, "chrony.conf.j2", pools=[], servers=servers, is_head=False)
