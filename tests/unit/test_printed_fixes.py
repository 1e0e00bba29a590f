"""Fixes that edit the inventory or change the hardware, each followed on a made-up host."""

import re

import pytest

from rackwright.model.systems import SYSTEMS
from rackwright.roles.infiniband import ipoib
from tests.unit.hosts import hardware
from tests.unit.test_kept_drivers import KERNEL, gpu_node, prebuilt, working
from tests.unit.test_stock_machines import written

__all__ = ["gpu_node"]

A100 = {"model": "a100-sxm4-80gb", "count": 2}
MIG = A100 | {"mig": ["3g.40gb", "3g.40gb"]}
RUNFILE = working("570.86.15") + "runfile\n"
NO_DRIVER = f"kernel {KERNEL}\n"


@pytest.fixture
def group(lab_inventory):
    return lab_inventory["nodes"][2]


def test_the_wrong_ipoib_interface_is_renamed_or_left_to_be_found(plan, group):
    found = {"listings": {ipoib.INTERFACES: ["eth0", "ibp1s0", "ibp65s0"]}}
    group["infiniband"] = {"address": "10.31.0.[1-2]", "interface": "ib0"}
    (blocker,) = plan("gpu01", **found).blockers
    offered = blocker.cause.partition(", but ")[2].split(", ")
    assert offered == ["ibp1s0", "ibp65s0"]
    for name in offered:
        group["infiniband"]["interface"] = name
        run = plan("gpu01", **found)
        assert run.blockers == []
        assert f"ExecStart=ip link set {name} up" in written(run, ipoib.UNIT_FILE)

    del group["infiniband"][re.search(r"delete (\w+):", blocker.fix)[1]]
    run = plan("gpu01", **found)
    assert run.blockers == []
    assert ipoib.FINDER in str(written(run, ipoib.UNIT_FILE))


def test_a_node_with_mig_loses_its_shards_and_its_other_model(lab_inventory, group, mistakes, plan):
    other = {"model": "t4", "count": 1}
    group["gpus"] = [dict(MIG), A100 | {"shards": 4}, other]
    (finding,) = mistakes(lab_inventory)
    del group["gpus"][1][re.search(r"delete (\w+):", finding.fix)[1]]
    assert "move any other model" in mistakes(lab_inventory)[0].fix
    group["gpus"].remove(other)
    lab_inventory["nodes"].append(group | {"names": "t01", "address": "192.0.2.9", "gpus": other})
    lab_inventory["partitions"]["gpu"]["nodes"] += ",t01"
    assert plan("gpu01", hardware=hardware(*["20b2"] * 4)).blockers == []


@pytest.mark.parametrize("os", SYSTEMS)
def test_nvswitches_are_declared_as_the_message_says(plan, lab_inventory, group, os):
    lab_inventory |= {"os": os, "nvidia": {}, "slurm": {"version": "24.11"}}
    found = {"os_id": SYSTEMS[os].id, "os_version": SYSTEMS[os].version, "only": ["gpus"]}
    found["hardware"] = hardware("20b2", "20b2", nvswitches=6)
    (blocker,) = plan("gpu01", **found).blockers
    group["gpus"][re.search(r"set (\w+): true under this group's gpus:", blocker.fix)[1]] = True
    assert plan("gpu01", **found).blockers == []


def test_a_missing_external_driver_is_installed_by_the_site_or_by_the_deploy(plan, lab_inventory):
    (blocker,) = plan("gpu01", probes={"gpus": None}).blockers
    assert blocker.fix.startswith("install the driver")
    assert plan("gpu01", probes={"driver": working("570.86.15")}).blockers == []
    del lab_inventory["nvidia"][re.search(r"delete nvidia\.(\w+)", blocker.fix)[1]]
    run = plan("gpu01", probes={"gpus": None})
    assert run.blockers == []
    assert [change for change in run.planned if change.summary.startswith("install driver")]


@pytest.mark.parametrize("model", ["unknown", "k80"])
def test_deleting_nvidia_driver_is_not_offered_where_it_would_fail(
    plan, lab_inventory, group, mistakes, model
):
    gpus = {"model": model, "count": 2}
    lab_inventory["nodes"].append(group | {"names": "k01", "address": "192.0.2.9", "gpus": gpus})
    lab_inventory["partitions"]["gpu"]["nodes"] += ",k01"
    (blocker,) = plan("gpu01", probes={"gpus": None}).blockers
    assert blocker.fix == "install the driver"
    del lab_inventory["nvidia"]
    assert plan("k01", only=["nvidia"]).blockers if model == "unknown" else mistakes(lab_inventory)


def test_each_way_to_an_nvml_plugin_leads_on(plan, lab_inventory, group):
    def blockers(os, **found):
        lab_inventory["os"] = os
        system = {"os_id": SYSTEMS[os].id, "os_version": SYSTEMS[os].version}
        return plan("gpu01", only=["gres"], **system, **found).blockers

    group["gpus"] = MIG
    (blocker,) = blockers("debian-12")
    for os in blocker.fix.partition("use one of: ")[2].split(", "):
        assert blockers(os) == []
    group["gpus"] = A100 | {"shards": 4}
    assert blockers("debian-12") == []
    group["gpus"] = MIG
    lab_inventory["slurm"] = {"packages": "schedmd", "version": "25.05"}
    assert blockers("debian-12") == []
    installed = {"packages": {"slurm-smd-slurmd": "25.05.1-1"}}
    assert blockers("debian-12", **installed)
    assert blockers("debian-12", **installed, probes={"NVML plugin": "gpu_nvml.so\n"}) == []


def test_a_running_controller_is_adopted_once_its_packages_are_named(plan, lab_inventory):
    found = {"probes": {"settings": "ClusterName = lab"}, "only": ["slurmctld"]}
    found["packages"] = {"slurm-smd-slurmctld": "24.11.5-1"}
    (blocker,) = plan("head", **found).blockers
    assert "name its packages under slurm.packages" in blocker.fix
    lab_inventory["slurm"] = {"packages": "schedmd", "version": "24.11"}
    assert plan("head", **found).blockers == []


def test_fabric_manager_is_brought_to_an_external_drivers_version(gpu_node):
    board = {"gpus": "h100-sxm5-80gb:8", "nvidia": {"driver": "external"}}

    def with_manager(package, version):
        state = f"{prebuilt()}unit nvidia-fabricmanager\ninstalled {package} {version}-1 install\n"
        return gpu_node(state, **board).blockers

    (missing,) = gpu_node(prebuilt(), **board).blockers
    version = re.search(r"install Fabric Manager ([\d.]+)", missing.fix)[1]
    assert with_manager("nvidia-fabricmanager-570", version) == []
    (older,) = with_manager("nvidia-fabricmanager-570", "570.86.15")
    assert with_manager(*re.fullmatch(r"install (\S+) at version (\S+)", older.fix).groups()) == []


@pytest.mark.parametrize(
    ("nvidia", "before", "fix", "after"),
    [
        (
            {"driver": "external"},
            prebuilt().replace("ml.so.570.172.08", "ml.so.570.86.15"),
            "bring all its NVIDIA packages to one version",
            prebuilt(),
        ),
        ({}, f"{NO_DRIVER}runfile\n", "run nvidia-uninstall", NO_DRIVER),
        ({}, f"{prebuilt()}runfile\n", "then reinstall the driver's packages", prebuilt()),
        ({"branch": 580}, RUNFILE, "to replace it, run nvidia-uninstall", NO_DRIVER),
        (
            {},
            f"{RUNFILE}installed-kernel 6.8.0-62-generic\n",
            "boot that kernel and run the runfile again",
            working("570.86.15", kernel="6.8.0-62-generic") + "runfile\n",
        ),
        (
            {},
            f"{prebuilt()}installed-kernel 6.8.0-62-generic\n",
            "install linux-modules-nvidia-570-server-open-6.8.0-62-generic",
            f"{prebuilt()}installed-kernel 6.8.0-62-generic\n"
            "module 6.8.0-62-generic 570.172.08 Dual MIT/GPL\n",
        ),
        ({}, RUNFILE.replace("nvidia-smi\n", ""), "install nvidia-smi at version 570.86", RUNFILE),
        ({}, re.sub("library .*\n", "", RUNFILE), "install its libraries at version 570", RUNFILE),
    ],
)
def test_a_driver_that_is_mended_as_the_message_says_passes(gpu_node, nvidia, before, fix, after):
    (blocker,) = gpu_node(before, nvidia=nvidia).blockers
    assert fix in blocker.fix
    assert gpu_node(after, nvidia=nvidia).blockers == []


@pytest.mark.parametrize("nvidia", [{"branch": 580}, {"branch": 580, "module": "closed"}])
def test_the_keys_that_contradict_a_kept_driver_are_deleted(gpu_node, nvidia):
    (blocker,) = gpu_node(prebuilt(), nvidia=nvidia).blockers
    named = re.findall(r"nvidia\.(\w+)", blocker.fix.partition(";")[0])
    left = {key: value for key, value in nvidia.items() if key not in named}
    assert gpu_node(prebuilt(), nvidia=left).blockers == []
