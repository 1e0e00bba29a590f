"""Choosing a driver, and the steps that install it."""

import pytest

from rackwright.blueprints.render import render
from rackwright.model.catalogue import CATALOGUE
from rackwright.model.drivers import ARCHITECTURES, driver_for
from rackwright.model.systems import SYSTEMS
from rackwright.rolekit.resources import File
from tests.unit.hosts import hardware, summaries

KERNEL = "6.12.1-amd64"
INSTALLED = f"""kernel {KERNEL}
installed-kernel {KERNEL}
begun-by-rackwright
module {KERNEL} 550.163.01 NVIDIA
library /usr/lib/libnvidia-ml.so.550.163.01
loaded NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.163.01  Tue Apr  8 2025
installed linux-headers-{KERNEL} 6.12.1-1 install
""" + "".join(
    f"installed {name} 550.163.01-2 hold\n"
    for name in [*SYSTEMS["debian-13"].drivers[0].common, "nvidia-kernel-dkms"]
)


@pytest.fixture
def site(lab_inventory):
    def edit(os="debian-13", gpus="a100-sxm4-80gb:2", cuda=None, **nvidia):
        sets = [item.split(":") for item in gpus.split()]
        lab_inventory["nodes"][2]["gpus"] = [{"model": m, "count": n} for m, n in sets]
        lab_inventory.update(os=os, nvidia=nvidia, slurm={"version": "24.11"})
        lab_inventory["software"] = {"cuda": {cuda: "nvidia"} if cuda else {}}
        return lab_inventory

    return edit


@pytest.mark.parametrize(
    ("given", "chosen"),
    [
        ({}, ("distribution", 550, "closed")),
        ({"module": "open"}, ("nvidia", 595, "open")),
        ({"os": "debian-12", "module": "open"}, ("distribution", 535, "open")),
        ({"branch": 535}, ("distribution", 535, "closed")),
        ({"os": "debian-12", "gpus": "k80:2"}, ("distribution", 470, "closed")),
        ({"gpus": "rtx-5090:1"}, ("nvidia", 595, "open")),
        ({"gpus": "h100-sxm5-80gb:4"}, ("distribution", 550, "closed")),
        ({"gpus": "h100-sxm5-80gb:8"}, ("nvidia", 595, "open")),
        ({"cuda": "13.0"}, ("nvidia", 595, "open")),
        ({"os": "rocky-9", "gpus": "v100-sxm2-32gb:8 t4:1"}, ("nvidia", 580, "closed")),
        ({"os": "ubuntu-24.04", "gpus": "b200:8"}, ("distribution", 580, "open")),
    ],
)
def test_the_cards_pick_the_driver(site, cluster_from, given, chosen):
    cluster = cluster_from(site(**given))
    driver = driver_for(cluster, cluster.by_name["gpu01"])
    assert (driver.source, driver.branch, driver.module) == chosen


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"gpus": "k80:2", "branch": 535}, "k80 needs driver 470 or earlier, not 535"),
        ({"gpus": "k80:2"}, "debian-13 offers no such driver"),
        ({"gpus": "v100-pcie-16gb:1", "module": "open"}, "cannot use the open"),
        ({"gpus": "b200:1", "module": "closed"}, "cannot use the closed"),
        ({"branch": 550, "cuda": "13.0"}, "CUDA 13.0 needs driver 580"),
        ({"os": "debian-12", "gpus": "k80:2", "cuda": "12.4"}, "CUDA 12.4 needs driver 525"),
        ({"gpus": "k80:2 rtx-4090:1"}, "no driver branch in common"),
        ({"gpus": "p40:1 rtx-5090:1"}, "no kernel module in common"),
        ({"gpus": "a100-sxm4-80gb:8", "driver": "distribution"}, "with Fabric Manager"),
    ],
)
def test_check_refuses_what_cannot_work(site, mistakes, given, cause):
    (finding,) = mistakes(site(**given))
    assert cause in finding.cause


@pytest.mark.parametrize("model", CATALOGUE)
def test_every_card_gets_a_driver_on_debian_12(site, cluster_from, model):
    assert CATALOGUE[model].architecture in ARCHITECTURES
    cluster = cluster_from(site("debian-12", f"{model}:8"))
    assert driver_for(cluster, cluster.by_name["gpu01"])


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_system_renders_a_driver(site, cluster_from, tmp_path, system):
    cluster = cluster_from(site(system, "b200:8", mirror={"url": "https://m.example.org/cuda"}))
    render(cluster, cluster.compute_nodes, tmp_path / "out")
    assert list(tmp_path.glob("out/gpu01/etc/modprobe.d/*nouveau*"))
    assert "ib_umad" in next(tmp_path.glob("out/gpu01/**/nvidia-fabric*/*")).read_text()
    sources = "".join(path.read_text() for path in tmp_path.glob("out/gpu01/**/rackwright-cuda.*"))
    # Even beside Ubuntu's own driver, nvlsm comes from NVIDIA.
    assert f"cuda/{SYSTEMS[system].nvidia.repository}/x86_64" in sources


def driver_steps(run):
    return [change.summary for change in run.planned if change.role == "nvidia" and change.steps]


def test_an_installed_driver_needs_no_step(site, plan):
    site()
    run = plan("gpu01", probes={"driver": INSTALLED})
    assert (run.blockers, run.reboot_reason) == ([], None)
    assert not [step for step in driver_steps(run) if "driver" in step]


def test_a_package_that_an_update_could_move_is_held(site, plan):
    site()
    loose = INSTALLED + "installed libnvidia-ml1 550.163.01-2 install\n"
    assert "hold the driver's packages against upgrades" in summaries(
        plan("gpu01", probes={"driver": loose})
    )


def test_the_driver_is_not_touched_under_running_jobs(site, plan):
    site()
    causes = [blocker.cause for blocker in plan("gpu01", only=["nvidia"], job_ids=["7"]).blockers]
    assert [cause for cause in causes if cause.startswith("to install driver 550")] == causes != []


def test_headers_are_for_the_running_kernel_and_later_ones(site, plan):
    site()
    kernels = "".join(f"installed-kernel 6.12.{n}-amd64\n" for n in (8, 9, 10))
    state = f"kernel 6.12.9-amd64\n{kernels}installed linux-image-amd64 6.12.10-1 install\n"
    steps = driver_steps(plan("gpu01", probes={"driver": state}))
    wanted = "linux-headers-6.12.9-amd64, linux-headers-6.12.10-amd64, linux-headers-amd64"
    assert f"install {wanted}" in steps
    assert "build the driver for kernel 6.12.9-amd64, 6.12.10-amd64" in steps


@pytest.mark.parametrize(("manager", "is_replaced"), [("595.91.07-1", False), ("595.91.0-1", True)])
def test_fabric_manager_follows_the_drivers_exact_version(site, plan, manager, is_replaced):
    site(gpus="b200:8")
    state = (
        "kernel k\nbegun-by-rackwright\nmodule k 595.91.07 Dual MIT/GPL\n"
        "installed nvidia-kernel-open-dkms 595.91.07-1 hold\n"
        f"installed nvidia-fabricmanager {manager} hold"
    )
    steps = driver_steps(plan("gpu01", probes={"driver": state}))
    assert ("install nvidia-fabricmanager at exactly the driver's version" in steps) == is_replaced
    assert "start nvidia-fabricmanager" in steps
    assert any("nvlsm" in step for step in steps)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ("kernel k\nrunfile", "runfile"),
        ("kernel k\nsecure-boot", "Secure Boot is on"),
        (INSTALLED.replace("550.163.01", "535.261.03"), "the inventory means branch 550"),
        (INSTALLED.replace("so.550.163.01", "so.550.170.00"), "on disk is 550.163.01, but"),
        (INSTALLED.replace("01 NVIDIA", "01 Dual MIT/GPL"), "the open kernel module is installed"),
    ],
)
def test_what_stands_in_a_drivers_way(site, plan, state, cause):
    site()
    (blocker,) = plan("gpu01", probes={"driver": state}).blockers
    assert cause in blocker.cause


def test_secure_boot_with_an_enrolled_key_is_fine(site, plan):
    site()
    state = "kernel k\nsecure-boot\nkey-enrolled /var/lib/dkms/mok.pub"
    assert plan("gpu01", probes={"driver": state}).blockers == []


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("kernel k\nnouveau", "nouveau holds the GPUs"),
        (
            INSTALLED.replace("Module  550.163.01", "Module  550.54.15"),
            "loaded driver is 550.54.15",
        ),
    ],
)
def test_a_needed_reboot_is_reported(site, plan, state, reason):
    site()
    assert reason in plan("gpu01", probes={"driver": state}).reboot_reason


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (hardware("20b2"), "has 1 x a100-sxm4-80gb, not 2 x a100-sxm4-80gb"),
        (hardware("20b2", "20b0"), "1 x a100-sxm4-80gb and 1 x a100-sxm4-40gb, not 2 x"),
        (hardware(), "has no GPU"),
        (hardware("20b2", "20b2", nvswitches=6), "NVSwitches"),
        (hardware("20b2", "20b2", cpu_layout=[1, 1, 2]), "1 x 1 x 2 sockets, cores and threads"),
    ],
)
def test_hardware_that_contradicts_the_inventory_is_named(plan, found, cause):
    (blocker,) = plan("gpu01", hardware=found).blockers
    assert cause in blocker.cause


def test_non_free_comes_from_the_nodes_own_mirror(site, plan):
    site()
    sources = """==> /etc/apt/sources.list <==
deb http://m.example.org/debian trixie main contrib # ours
deb [signed-by=/etc/other.gpg] http://other.example.org trixie main

==> /etc/apt/sources.list.d/debian.sources <==
Types: deb deb-src
URIs: http://m.example.org/security/
Suites: trixie-security
Components: main non-free-firmware
Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg
"""
    run = plan("gpu01", probes={"apt sources": sources})
    (diff,) = [change.diff for change in run.planned if "non-free" in change.summary]
    assert "+Suites: trixie\n+Components: non-free non-free-firmware\n" in diff
    assert "+Components: contrib non-free\n+Signed-By: /usr/share/keyrings/debian" in diff
    assert "other.example.org" not in diff


def test_nvidias_repository_cannot_replace_the_distributions_driver(site, plan):
    site(cuda="12.4")
    files = {file.path: file.content for _, file in plan("gpu01").blueprint.of_type(File)}
    assert "Pin-Priority: 100" in files["/etc/apt/preferences.d/0-rackwright-cuda"]
    assert "/usr/local/cuda-12.4/bin" in files["/etc/rackwright/modulefiles/cuda/12.4.lua"]
