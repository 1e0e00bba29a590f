"""A researcher's first day on one guest: the guide's examples as printed, in real jobs."""

import contextlib
import threading
from pathlib import Path

import pytest

from tests.lab import mirrors
from tests.lab.day_one import GUIDE, PACKAGES, SHOW_GPUS, checksum, needs_packages, printed_inline
from tests.lab.driver import deployed_lab, statuses
from tests.lab.rpms import Server

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@contextlib.contextmanager
def enroot_by_url():
    """The section `containers:`. The lab's host has to fetch these packages for its guest."""
    with Server(Path(PACKAGES)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        packages = [
            {"url": f"{server.url}/{name}", "sha256": checksum(Path(PACKAGES) / name)}
            for name in ("enroot.deb", "enroot+caps.deb")
        ]
        try:
            yield {"enroot": packages, "check_image": "docker://head:5000#rackwright/check"}
        finally:
            server.shutdown()


@pytest.fixture
def lab(tmp_path):
    node = {"names": "head", "roles": ["head", "login", "compute"], "cpus": 2, "memory": "2G"}
    inventory = {
        "name": "first",
        "nodes": [node | {"gpus": {"model": "t4", "count": 2}}],
        "users": {"ada": {"uid": 2001}},
        "software": {"python": True},
        "registry": {"node": "head"},
    }
    with enroot_by_url() if PACKAGES else contextlib.nullcontext({}) as containers:
        yield from deployed_lab(tmp_path, inventory | {"containers": containers})


def copy_examples(lab):
    guide = lab.root("head", f"cat {GUIDE}/guide.md").stdout
    lab.user("ada", printed_inline(guide, "cp "))
    return guide


def test_an_array_and_both_kinds_of_python_environment(lab):
    assert statuses(lab.command("plan", "--check")) == {"head": "unchanged"}
    mirrors.serve(lab.folder / "repositories")
    copy_examples(lab)
    lab.user("ada", "sbatch --wait array.sh")
    assert lab.user("ada", "cat slurm-*_?.out").stdout.splitlines() == [
        f"run {number} trains at the rate {rate}" for number, rate in enumerate((0.1, 0.01, 0.001))
    ]

    assert "\nnumpy 2." in lab.user("ada", "bash -e venv.sh").stdout
    assert "\nPython 3.12." in lab.user("ada", "bash -e conda.sh").stdout
    job = lab.user("ada", "sbatch --parsable --wait python-job.sh").stdout.strip()
    assert "the sum is 10\nPython 3.12." in lab.user("ada", f"cat slurm-{job}.out").stdout

    ask = "srun sh -c 'env/bin/pip cache dir; micromamba config list pkgs_dirs'"
    caches = {f"/var/lib/user-caches/ada/{name}" for name in ("pip", "conda")}
    assert caches <= set(lab.user("ada", ask).stdout.split())


@needs_packages
def test_a_container_gets_its_jobs_gpus_without_pyxis(lab):
    # This also pushes the image that the guide's example imports, and runs it in a job.
    report = lab.command("verify")
    outcomes = {check["check"]: check["outcome"] for check in report["checks"]}
    for words in ("two users import", "toolkit", "caches"):
        assert [outcome for name, outcome in outcomes.items() if words in name] == ["passed"]

    guide = copy_examples(lab)
    lab.user("ada", "bash -e import-image.sh")
    assert lab.user("ada", "bash -e container.sh").stdout.count("(UUID: GPU-") == 1
    start = f"enroot start image.sqsh {SHOW_GPUS}"
    both = lab.user("ada", f"srun --gres=gpu:2 {start}").stdout.splitlines()
    assert both[2:] == ["CUDA", "started"]
    assert lab.user("ada", f"srun {start}").stdout == "started\n"

    scratch = printed_inline(guide, "--mount $SCRATCH")
    write = f"srun enroot start {scratch} image.sqsh sh -c 'echo kept >$SCRATCH/file'"
    script = f"#!/bin/sh\n{write}\ncat $SCRATCH/file"
    lab.user("ada", f"sbatch --wait --output scratch.out <<'END'\n{script}\nEND")
    assert lab.user("ada", "tail -n 1 scratch.out").stdout == "kept\n"
