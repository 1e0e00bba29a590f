"""Keeps nightly updates from rebooting a node or restarting what jobs depend on."""

from collections.abc import Iterator

from rackwright.rolekit.contributions import ManagedPath
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import File, Listing, Phase, Resource
from rackwright.rolekit.templates import HEADER, template

NEEDRESTART = "/etc/needrestart/conf.d"
APT = "/etc/apt/apt.conf.d"
_EXCEPTIONS = f"{NEEDRESTART}/rackwright.conf"
_NO_REBOOT = f"{APT}/zz-rackwright-no-reboot"


def contribute() -> Iterator[ManagedPath]:
    yield ManagedPath(_EXCEPTIONS, "the node has needrestart")
    yield ManagedPath(_NO_REBOOT, "the node has unattended-upgrades")


def declare() -> Iterator[Resource]:
    yield Listing(NEEDRESTART)
    yield Listing(APT)


def adapt(observed: Observed) -> Iterator[Resource]:
    # Both files are written early, because an update can run while the deploy does.
    if NEEDRESTART in observed.listings:
        exceptions = template(__file__, "needrestart.conf.j2")
        yield File(_EXCEPTIONS, exceptions, phase=Phase.SOURCES)
    if any("unattended-upgrades" in name for name in observed.listings.get(APT, ())):
        # apt reads the folder in alphabetical order, and the last value counts.
        text = f'{HEADER}Unattended-Upgrade::Automatic-Reboot "false";\n'
        yield File(_NO_REBOOT, text, phase=Phase.SOURCES)
