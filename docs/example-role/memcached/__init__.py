"""memcached on each compute node, so that a job reads each small training file only once."""

from collections.abc import Iterator

from rackwright.api import (
    AlertRules,
    Cluster,
    Contribution,
    Daemon,
    GuideSection,
    MetricsProgram,
    Node,
    Nodes,
    Package,
    Port,
    PortNumber,
    Resource,
    Section,
    Size,
    beside,
    daemons,
    health_step,
    template,
)


class Memcached(Section):
    port: PortNumber = 11211
    memory: Size = 64
    """How much the cache holds. It comes out of the node's reserved_memory."""


# cluster.yaml may now say `memcached: {memory: 4 GiB}`.
SECTIONS = {"memcached": Memcached}
APPLIES_TO = Nodes("compute")


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    settings = cluster.section(Memcached)
    yield Port(settings.port, "memcached", set_by=("memcached", "port"))
    yield Daemon("memcached")
    yield MetricsProgram("memcached", template(__file__, "metrics.sh.j2", port=settings.port))
    yield AlertRules(beside(__file__, "alerts.yml"))
    yield GuideSection(template(__file__, "guide.md.j2", settings=settings))


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    settings = cluster.section(Memcached)
    flags = f"--user=nobody --listen=127.0.0.1 --port={settings.port} -m {settings.memory}"
    yield Package("memcached")
    yield from daemons.packaged(
        "memcached", "/usr/bin/memcached", flags, ready=f"127.0.0.1:{settings.port}"
    )
    yield health_step("70-memcached", template(__file__, "health.sh.j2", port=settings.port))
