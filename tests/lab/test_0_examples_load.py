"""Real Slurm daemons of both Debian releases read what is rendered for every example."""

import re
from collections import Counter
from pathlib import Path

import pytest

from rackwright.api import load
from rackwright.lab import image
from rackwright.lab.machine import gpu_files
from rackwright.lab.scale import Guest
from rackwright.model.systems import SYSTEMS
from rackwright.render import render
from tests.support import EXAMPLES, example, run, save

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module", params=["debian-12", "debian-13"])
def loaded(request, tmp_path_factory):
    system, work = SYSTEMS[request.param], tmp_path_factory.mktemp("load")
    clusters = {}
    for name in EXAMPLES:
        inventory = example(name) | {"os": system.name, "nvidia": {"driver": "external"}}
        # These name packages of the example's own system, and leave Slurm's files as they are.
        inventory.pop("containers", None)
        inventory.get("software", {}).pop("cuda", None)
        for group in inventory["nodes"]:
            group.pop("os", None)
        cluster = clusters[name] = load(save(work, inventory))
        render(cluster, cluster.group_leaders, work / "examples" / name)
        plan = [f"{cluster.head.name} {cluster.head.address}"]
        for node in set(cluster.group_leaders) & set(cluster.compute_nodes):
            sockets, cores, threads = node.group.cpus.model_dump().values()
            plan.append(f"{node.name} package:{sockets} core:{cores} pu:{threads}")
            models = [gpus.model for gpus in node.gpus for _ in range(gpus.count)]
            for path, text in gpu_files(Guest(node.name, "", "", 0, 0, models)).items():
                file = work / "examples" / name / node.name / path
                save(file.parent, text, file.name).chmod(0o755)
        (work / "examples" / name / "plan").write_text("\n".join(plan) + "\n")
    disk = image.ensure(system, set(), print).disk(bare=False)
    private = ("--mount", "--uts", "--net", "--ipc", "--pid", "--fork", "--kill-child")
    script = Path(__file__).with_name("load_in_chroot.sh")
    run("unshare", *private, "sh", script, disk, work / "examples")
    return system, clusters, work / "examples"


@pytest.mark.parametrize("name", EXAMPLES)
def test_daemons_load_the_example_without_warnings(loaded, name):
    system, clusters, folder = loaded
    cluster = clusters[name]
    logs = {path.stem: path.read_text() for path in (folder / name).glob("*.log")}
    assert f"slurmctld version {system.slurm}" in logs["slurmctld"]
    assert f"slurmdbd version {system.slurm}" in logs["slurmdbd"]
    complaints = [
        line
        for log in logs.values()
        for line in log.splitlines()
        if re.search("(?i)error|warning|fatal|deprecated|defunct|ignor", line)
        and "High latency" not in line  # about the test machine's clock
    ]
    assert complaints == []

    known = {row.split()[0] for row in (folder / name / "sinfo.txt").read_text().splitlines()}
    assert known == {node.name for node in cluster.compute_nodes}
    for node in set(cluster.group_leaders) & set(cluster.compute_nodes):
        found = re.findall(r"Type=(\S+) Count=(\d+)", logs[f"slurmd-{node.name}"])
        assert Counter(kind for kind, count in found for _ in range(int(count))) == node.gpu_counts
