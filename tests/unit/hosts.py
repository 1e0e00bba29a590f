"""Made-up readings of a host."""

import dataclasses
import time

from rackwright.engine.session import visible
from rackwright.rolekit.observed import Account, Hardware, Observed
from rackwright.roles.firewall.survey import PROBE as FIREWALL


def hardware(*pci_ids, **differences):
    gpus = [(f"0000:{n:02}:00.0", pci_id, "0-1") for n, pci_id in enumerate(pci_ids)]
    return Hardware("fresh", [1, 2, 1], 2048, gpus, 0, [], [])._replace(**differences)


def fresh_host(**differences):
    host = Observed(
        boot_id="1",
        is_booting=False,
        kernel_modules=[],
        hardware=hardware("20b2", "20b2"),
        os_id="debian",
        os_version="13",
        has_systemd=True,
        has_cgroup_v2=True,
        cpus=2,
        memory=1974,
        login="installer",
        job_ids=[],
        manifest={},
        accounts={"installer": Account(1000, 1000, "", "/home/installer", "/bin/bash", False)},
        groups={},
        packages={},
        paths={},
        units={},
        mounts={},
        listings={"/home": ["installer"]},
        probes={"sshd settings": "Include /etc/ssh/sshd_config.d/*.conf\n", "jobs": ""}
        | dict.fromkeys(("settings", "drains", "state folder", "database in use"), "")
        | {"driver": "kernel 6.12.1-amd64\n", "gpus": "", "apt sources": "", "NVML plugin": ""}
        | dict.fromkeys(("nvidia: persistence", "cuda-keyring", "last slurm.conf", "addresses"), "")
        | dict.fromkeys(("base: time servers", "base: time daemons", "logs: other rules"), "")
        | dict.fromkeys(("kernel settings", "units to restart", "owners of the homes"), "")
        | {"the site's steps": "", "sizing: sshd": ""}
        | {"base: time": str(int(time.time())), FIREWALL: "", "task kernel modules for Docker": ""},
    )
    probes = host.probes | differences.pop("probes", {})
    return dataclasses.replace(host, probes=probes, **differences)


def summaries(run):
    return [change.summary for change in visible(run.planned)]
