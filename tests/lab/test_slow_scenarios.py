"""Scenarios that boot a lab of their own."""

import sys

import pytest

from tests.lab.driver import LabDriver, statuses
from tests.support import ROOT, example, new_key, rackwright, run, save, slurm_example

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture(autouse=True)
def no_other_lab():
    rackwright("lab", "down")
    yield
    rackwright("lab", "down")


def rehearse(folder, site, *flags):
    # test_slow_software.py has the containers, which need an image of their own.
    inventory = {k: v for k, v in site.items() if k not in ("containers", "registry")}
    site = save(folder, inventory).parent
    rackwright("lab", "up", site, *flags)
    lab = LabDriver(site)
    lab.deploy()
    assert set(statuses(lab.deploy()).values()) == {"unchanged"}
    assert lab.command("verify")["failed"] == 0
    return lab


def test_one_bare_debian_12_machine_holds_every_role(tmp_path):
    site = example("small-fair-share")
    site["nodes"][0]["gpus"] = [{"model": "k80"}, {"model": "p40"}]
    site["users"]["grace"]["ssh_keys"] = new_key(tmp_path / "key")
    lab = rehearse(tmp_path, site, "--bare", "cortex")
    assert "22.05" in lab.root("cortex", "sinfo --version").stdout
    for options, count in (("--gres=gpu:k80:1", 1), ("", 0)):
        listed = lab.user("ada", f"srun {options} nvidia-smi -L", "cortex", status=None).stdout
        assert listed.count("GPU 0: NVIDIA Tesla K80") + listed.count("GPU 1") == count
        assert count or "No devices found" in listed
    login = lab.ssh("cortex", "nvidia-smi -L", "-l", "grace", "-i", tmp_path / "key", status=6)
    assert "No devices found" in login.stdout
    assert "GPU 1" in lab.ssh("cortex", "nvidia-smi -L").stdout


def test_a_site_with_mixed_cards_and_an_outside_nas_is_rehearsed(tmp_path):
    lab = rehearse(tmp_path, slurm_example("kubernetes-nas"))
    job = "srun --gres=gpu:rtx4090:1 sh -c 'nvidia-smi -L; findmnt -no SOURCE /nas'"
    gpu, source = lab.user("ada", job, "master").stdout.splitlines()
    assert "RTX 4090" in gpu
    assert source == "192.0.2.1:/srv/stand-in/nas"


def test_a_site_with_only_kubernetes_has_no_slurm(tmp_path):
    site = example("kubernetes-nas")
    del site["nodes"][2]
    lab = rehearse(tmp_path, site, "--per-group", "1")
    job = "{image: busybox, gpus: 1, mounts: /nas/datasets, command: nvidia-smi >/nas/datasets/a}"
    lab.user("ada", f"echo '{job}' >job.yaml && kjob submit job.yaml", "master")
    assert "RTX 3090" in lab.user("grace", "cat /nas/datasets/a", "master").stdout
    assert [row["name"] for row in lab.command("usage")["users"]] == ["ada"]
    assert lab.command("status", status=None)["nodes"][0]["in_service"]
    assert lab.root("master", "pgrep 'slurm|munge|maria'", status=1).stdout == ""


def test_the_demo_runs_when_installed_from_a_git_url(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", f"git+file://{ROOT}")
    done = run(tmp_path / "venv/bin/rackwright", "demo", cwd=tmp_path)
    assert "GPU 0: NVIDIA A100" in done.stdout
    assert "there is no lab" in rackwright("lab", "status").stdout
