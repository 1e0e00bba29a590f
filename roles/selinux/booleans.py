"""Switches on the booleans that a node needs. Only one that we switched on is ever switched off."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from rackwright.model import Cluster, Node
from rackwright.model.directory import Ldap
from rackwright.model.mounts import HOME
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Action, Command, Phase, Probe, Task
from rackwright.roles.selinux.homes import mounted_home_type
from rackwright.roles.selinux.state import COMPILE_SECONDS, forget, output_of, record, recorded

PROBE = Probe("selinux: booleans", ("getsebool", "-a"))
# The boolean that homes need, by the start of their file system's type. An automounter nearly
# always mounts NFS.
_FOR_HOMES = {
    "nfs": "use_nfs_home_dirs",
    "autofs": "use_nfs_home_dirs",
    "fuse": "use_fusefs_home_dirs",
    "cifs": "use_samba_home_dirs",
}
_USUAL_LDAP_PORTS = (None, 389, 636, 3268, 3269)


def tasks(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Task]:
    values = dict(re.findall(r"(?m)^(\w+) --> (on|off)", output_of(observed, PROBE)))
    wanted = _wanted(cluster, node, observed)
    # A boolean that this policy does not have guards nothing.
    switch_on = [
        Action(f"switch on the SELinux boolean {name}", (record("boolean", name), _set(name, "on")))
        for name in sorted(wanted)
        if values.get(name) == "off"
    ]
    switch_off = [
        Action(
            f"switch off the SELinux boolean {name}", (_set(name, "off"), forget("boolean", name))
        )
        for name in recorded(observed, "boolean")
        if name not in wanted and name in values
    ]
    yield Task("selinux: booleans", Phase.RETIRE, (), lambda _: switch_on)
    # This comes last, when what needed the boolean is gone.
    yield Task("selinux: former booleans", Phase.NOTICES, (), lambda _: switch_off)


def _wanted(cluster: Cluster, node: Node, observed: Observed) -> set[str]:
    home_type = mounted_home_type(cluster, node) or ""
    is_ours = "service:home.mount" in observed.manifest.get("managed", ())
    if not home_type and not is_ours and HOME in observed.mounts:
        # The site shares the homes by its own means.
        home_type = observed.mounts[HOME].type
    wanted = {name for start, name in _FOR_HOMES.items() if home_type.startswith(start)}
    if any(cluster.server_of(mount) is node for mount in cluster.mounts.values()):
        wanted.add("nfs_export_all_rw")
    if any(_port_of(server) not in _USUAL_LDAP_PORTS for server in cluster.section(Ldap).servers):
        wanted.add("sssd_connect_all_unreserved_ports")
    return wanted


def _port_of(server: str) -> int | None:
    port = urlsplit(server).netloc.partition(":")[2]
    return int(port) if port else None


def _set(name: str, value: str) -> Command:
    return Command(("setsebool", "-P", name, value), timeout=COMPILE_SECONDS)
