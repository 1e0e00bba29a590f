"""What a real slurmctld makes of a slurm.conf."""

import re
import shutil
from pathlib import Path

from rackwright.common import hostlist
from rackwright.lab import image
from rackwright.model.systems import SYSTEMS
from rackwright.roles.slurm.conf import slurm_conf
from tests.support import run, save

_CLOCKS = ("LastBusyTime", "BOOT_TIME", "Configuration data as of", "HASH_VAL")


def stage(cases, name, original, cluster):
    """Copies a site's folder twice: as it is, and with the slurm.conf of its inventory."""
    plan = f"{cluster.head.name} {cluster.head.address or '192.0.2.1'} "
    # Slurm hides a node that it cannot look up, after trying for ten seconds.
    lists = [node.name for node in cluster.compute_nodes]
    for group in cluster.inventory.nodes:
        lists += filter(None, map(group.settings.get, ("NodeAddr", "NodeHostname")))
    hosts = "".join(f"192.0.2.1 {host}\n" for listed in lists for host in hostlist.expand(listed))
    for side in ("original", "rendered"):
        folder = shutil.copytree(original, cases / f"{name}-{side}")
        save(folder, plan + cluster.inventory.slurm.state_folder + "\n", "plan")
        save(folder, hosts, "hosts")
    save(folder, slurm_conf(cluster), "slurm.conf")


def show_all(cases, system, qos):
    save(cases, ",".join(qos), "qos")
    disk = image.ensure(SYSTEMS[system], set(), print).disk(bare=False)
    private = ("--mount", "--uts", "--net", "--ipc", "--pid", "--fork", "--kill-child")
    run("unshare", *private, "sh", Path(__file__).with_name("show_in_chroot.sh"), disk, cases)


def shown(folder, what):
    """Every field of `scontrol show node` or `partition`, by name."""
    assert (folder / f"{what}.txt").exists(), (folder / "slurmctld.log").read_text()
    # No slurmd runs, and the controller may or may not have noticed yet.
    rows = (folder / f"{what}.txt").read_text().replace("+NOT_RESPONDING", "").splitlines()
    fields = [dict(re.findall(r"(?:^| )(\w+)=(\S*)", row)) for row in rows]
    return {
        row[f"{what.title()}Name"]: {key: row[key] for key in row.keys() - set(_CLOCKS)}
        for row in fields
    }


def config(folder):
    pairs = re.findall(r"(?m)^(\w\S*) += ?(.*)$", (folder / "config.txt").read_text())
    return {key: value for key, value in pairs if key not in _CLOCKS}


def differences(before, after):
    return {
        key: (before.get(key), after.get(key))
        for key in sorted(before.keys() | after.keys())
        if before.get(key) != after.get(key)
    }
