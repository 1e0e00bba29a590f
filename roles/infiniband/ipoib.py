"""Gives a node its address for IP over InfiniBand, at every boot."""

from collections.abc import Iterator

from rackwright.model import Node
from rackwright.model.nodes import Infiniband
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import File, Listing, Provisional, Resource, Service
from rackwright.rolekit.templates import LIBRARY, node_program, template

UNIT = "rackwright-ipoib"
UNIT_FILE = f"/etc/systemd/system/{UNIT}.service"
FINDER = f"{LIBRARY}/ipoib-interface"
INTERFACES = "/sys/class/net"


def declare(node: Node) -> Iterator[Resource]:
    infiniband = node.group.infiniband
    if infiniband is None or not node.ipoib_address:
        return
    yield Service(UNIT, needs_drain=True)
    by_name = _unit(node, infiniband, finder=None)
    if is_named(infiniband):
        yield Listing(INTERFACES)
        yield by_name
        return

    by_search = (
        File(FINDER, node_program(__file__, "ipoib-interface.sh"), 0o755),
        _unit(node, infiniband, FINDER),
    )

    def settle(observed: Observed) -> tuple[File, ...]:
        """Chooses the unit that searches for the interface, unless the one that names ib0 works.

        A working unit stays as it is, because changing it would take a drain.
        """
        present, state = observed.paths.get(UNIT_FILE), observed.units.get(UNIT + ".service")
        is_by_name = present and present.holds(str(by_name.content))
        works = is_by_name and state and state.active
        return (by_name,) if works else by_search

    yield Provisional("IPoIB", by_search, settle)


def blockers(node: Node, observed: Observed) -> Iterator[Blocker]:
    present = observed.listings.get(INTERFACES, [])
    # A node has no such interface until the RDMA packages have loaded the driver.
    candidates = [name for name in present if name.startswith("ib")]
    infiniband = node.group.infiniband
    if infiniband and candidates and infiniband.interface not in present and is_named(infiniband):
        yield Blocker(
            f"there is no interface {infiniband.interface}, but {', '.join(candidates)}",
            "name one of those, or delete interface: to have the first active port found",
        )


def is_named(infiniband: Infiniband) -> bool:
    """Whether the inventory says which interface to use."""
    return "interface" in infiniband.model_fields_set


def _unit(node: Node, infiniband: Infiniband, finder: str | None) -> File:
    settings = infiniband.model_dump() | {"address": node.ipoib_address}
    text = template(__file__, "ipoib.j2", finder=finder, **settings)
    return File(UNIT_FILE, text, restarts=(UNIT,), needs_drain=True)
