"""`nvidia.profiling`: the driver's option, the reboot that it takes, and its check."""

from unittest.mock import Mock

import pytest

from rackwright.roles.nvidia import checks, profiling
from tests.unit.hosts import summaries
from tests.unit.test_health import declared
from tests.unit.test_kept_drivers import commands, prebuilt


def loaded(admin_only):
    return f"{prebuilt()}RmProfilingAdminOnly: {admin_only}\n"


@pytest.mark.parametrize(("wanted", "value"), [(True, 0), (False, 1)])
def test_the_option_is_set_under_each_name_of_the_module(
    lab_inventory, cluster_from, wanted, value
):
    assert profiling.PATH not in declared(cluster_from(lab_inventory), "gpu01")
    lab_inventory["nvidia"] = {"driver": "external", "profiling": wanted}
    lines = declared(cluster_from(lab_inventory), "gpu01")[profiling.PATH].splitlines()
    for module in ("nvidia", "nvidia-current"):
        assert f"options {module} NVreg_RestrictProfilingToAdminUsers={value}" in lines


@pytest.mark.parametrize("driver", ["auto", "external"])
@pytest.mark.parametrize(
    ("keys", "admin_only", "reason"),
    [
        ({"profiling": True}, 1, "the loaded driver lets only root profile"),
        ({"profiling": False}, 0, "the loaded driver lets every user profile"),
        ({"profiling": True}, 0, None),
        ({}, 0, None),
        ({}, 1, None),
    ],
)
def test_only_a_difference_needs_a_reboot(lab_inventory, plan, driver, keys, admin_only, reason):
    lab_inventory.update(os="ubuntu-24.04", slurm={"version": "24.11"})
    lab_inventory["nvidia"] = {"driver": driver, **keys}
    system = {"os_id": "ubuntu", "os_version": "24.04"}
    run = plan("gpu01", only=["nvidia"], probes={"driver": loaded(admin_only)}, **system)
    reboots = [summary for summary in summaries(run) if summary.startswith("reboot")]
    assert reboots == ([f"reboot, because {reason}"] if reason else [])
    if reason:
        assert "update-initramfs" in commands(run, "reboot")[0]


def test_verify_asks_the_loaded_driver(lab_inventory, cluster_from):
    def verify(state):
        host = Mock(**{"run.return_value": Mock(stdout=state, stderr="", succeeded=True)})
        checks.test_profiling_is_allowed_as_the_inventory_says(host, cluster_from(lab_inventory))

    lab_inventory["nvidia"] = {"driver": "external", "profiling": True}
    verify(loaded(0))
    with pytest.raises(AssertionError, match="lets only root profile"):
        verify(loaded(1))
    with pytest.raises(AssertionError, match="does not say"):
        verify(prebuilt())
