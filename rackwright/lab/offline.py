"""Takes out of an inventory what a lab with no way out cannot install."""

from collections.abc import Iterator
from typing import Any

from rackwright.lab.places import HOST_ADDRESS
from rackwright.model import Cluster
from rackwright.model.access import Access
from rackwright.model.backup import Backup
from rackwright.model.containers import Containers
from rackwright.model.directory import Ldap
from rackwright.model.guide import Mail
from rackwright.model.monitoring import Monitoring
from rackwright.model.people import default_gid
from rackwright.model.software import Software
from rackwright.model.systems import System

# The keys under `containers:` that list packages which the site supplies.
_SUPPLIED = ("enroot", "pyxis", "apptainer")


def cut_off(cluster: Cluster, inventory: dict[str, Any], system: System) -> Iterator[str]:
    """Removes from the inventory what needs the internet, and yields a line for each such thing."""
    if inventory.pop("packages", None):
        yield "the lab host's repository stands in for the site's mirrors and proxy"
    if inventory.get("registry", {}).pop("cache", None) is not None:
        yield "the registry's cache is left out"
    for version, origin in cluster.section(Software).cuda.items():
        if not origin.startswith("/"):
            del inventory["software"]["cuda"][version]
            yield f"CUDA {version} is left out"

    for key in ("grafana", "dcgm_exporter"):
        if getattr(cluster.section(Monitoring), key, None):
            del inventory["monitoring"][key]
            yield f"{key} is left out"
    has_file_browser = getattr(cluster.section(Access), "file_browser_port", None)
    if has_file_browser and not system.package_names("file-browser"):
        del inventory["access"]["file_browser_port"]

    containers, written = cluster.section(Containers), inventory.get("containers", {})
    if containers.is_used:
        written["toolkit"] = "external"
    for key in _SUPPLIED:
        usable = [
            entry
            for source, entry in zip(getattr(containers, key), written.get(key, ()), strict=True)
            if source.file and source.suits(system, system.slurm)
        ]
        # enroot comes as two packages, and pyxis is of no use without it.
        is_whole = len(usable) >= (2 if key == "enroot" else 1)
        if written.get(key) and is_whole and (key != "pyxis" or written.get("enroot")):
            written[key] = usable
        elif written.pop(key, None):
            yield f"{key} is left out: the lab installs only local .deb files for {system.name}"


def keep_to_itself(cluster: Cluster, inventory: dict[str, Any]) -> Iterator[str]:
    """Removes from the inventory what would contact the site: mail, alerts, LDAP and backups.

    It yields a line for each, and lets the lab's host through the firewall.
    """
    if cluster.section(Mail).server:
        del inventory["mail"]
        yield "mail is left out"
    for key in ("discord", "slack", "matrix", "email", "heartbeat"):
        if getattr(cluster.section(Monitoring).alerts, key):
            del inventory["monitoring"]["alerts"][key]
            yield f"alerts to {key} are left out"
    if (ldap := cluster.section(Ldap)).is_used:
        ldap_groups = ldap.short_names.values()
        del inventory["ldap"]
        groups = inventory["groups"] = inventory.get("groups") or {}
        groups |= {name: {"gid": default_gid(name)} for name in ldap_groups if name not in groups}
        yield "LDAP is left out: its groups are there, with no members"
    if (backup := cluster.section(Backup)).to and not backup.is_on_a_mount:
        del inventory["backup"]
        yield f"backups to {backup.to} are left out"
    access = cluster.section(Access)
    if access.address:
        del inventory["access"]["address"]
    if access.firewall:
        inventory["access"]["firewall"] = {
            "open_ports": access.firewall.open_ports,
            "trusted": [],
            "ssh_from": [HOST_ADDRESS] if access.firewall.ssh_from else [],
        }


def anchor_paths(cluster: Cluster, inventory: dict[str, Any]) -> None:
    """Makes the inventory's local paths absolute, since the lab's copy is in another folder."""
    entries = [entry for key in _SUPPLIED for entry in inventory.get("containers", {}).get(key, ())]
    if cluster.inventory.roster:
        inventory["roster"] = [roster.model_dump() for roster in cluster.inventory.roster]
        entries += inventory["roster"]
    entries += (inventory.get("packages", {}).get("repositories") or {}).values()
    for entry in entries:
        for key in ("file", "key"):
            if entry.get(key):
                entry[key] = str(cluster.local_path(entry[key]).resolve())
