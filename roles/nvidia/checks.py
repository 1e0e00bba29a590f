import shlex

import pytest
from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.drivers import Nvidia, nvlink_switch
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.rolekit.found_gpus import QUERY
from rackwright.rolekit.templates import node_program
from rackwright.roles.nvidia import profiling
from rackwright.roles.nvidia.daemons import PERSISTENCE, persistence_modes
from rackwright.roles.nvidia.state import DriverState


@on(lambda cluster, node: node.gpus)
def test_the_driver_sees_every_gpu(host: Host, node: Node) -> None:
    lines = ask(host, "nvidia-smi fails", shlex.join(QUERY)).splitlines()
    found = sum(line.partition(",")[0][-12:].lower() not in node.retired_gpus for line in lines)
    assert found == node.gpu_count, f"nvidia-smi lists {found} GPUs, not {node.gpu_count}"


@on(lambda cluster, node: node.gpus)
def test_the_loaded_module_matches_the_libraries(host: Host) -> None:
    state = DriverState.parse(
        ask(host, "no answer", "sh -c %s", node_program(__file__, "driver-state.sh"))
    )
    if not state.loaded and not state.library:
        pytest.skip("neither NVIDIA's kernel module nor its libraries are here")
    assert state.loaded == state.library, (
        f"the loaded driver is {state.loaded}, but its libraries are {state.library}"
    )
    ask(host, "CUDA's memory device is missing", "ls /dev/nvidia-uvm")


@on(lambda cluster, node: node.gpus)
def test_persistence_mode_is_on(host: Host, node: Node) -> None:
    answer = ask(host, "nvidia-smi fails", shlex.join(PERSISTENCE.argv))
    modes = persistence_modes(node, answer)
    off = [bus for bus, mode in modes.items() if mode != "Enabled"]
    assert modes, "nvidia-smi lists no GPU"
    assert not off, f"persistence mode is off on {', '.join(off)}: limits and ECC counts can lapse"


@on(lambda cluster, node: node.gpus and cluster.section(Nvidia).profiling is not None)
def test_profiling_is_allowed_as_the_inventory_says(host: Host, cluster: Cluster) -> None:
    state = DriverState.parse(
        ask(host, "no answer", "sh -c %s", node_program(__file__, "driver-state.sh"))
    )
    if not state.loaded:
        pytest.skip("NVIDIA's kernel module is not loaded")
    assert state.allows_profiling is not None, "the driver does not say who may profile"
    difference = profiling.difference(cluster, state)
    assert not difference, (
        f"{difference}; if a reboot does not help, look for another value of "
        f"{profiling.OPTION} in `modprobe -c`"
    )


@on(lambda cluster, node: nvlink_switch(node))
def test_fabric_manager_runs_at_the_drivers_version(host: Host) -> None:
    ask(host, "Fabric Manager is not running", "systemctl is-active nvidia-fabricmanager")
    query = "nvidia-smi -i 0 --query-gpu=driver_version --format=csv,noheader"
    driver = ask(host, "nvidia-smi fails", query)
    manager = ask(host, "Fabric Manager gives no version", "nv-fabricmanager --version")
    assert driver in manager.split(), f"the driver is {driver}, but {manager}"
