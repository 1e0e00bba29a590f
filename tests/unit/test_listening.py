"""Where the daemons that strangers could misuse listen, and what they may take."""

import os
import re
import shlex

import pytest

from rackwright.blueprints import blueprint
from rackwright.inventory.load import check
from rackwright.roles.registry.node import trim_registry_cache
from tests.support import run, save

COUNTERS = """DCGM_FI_DEV_GPU_UTIL, gauge, Use.
DCGM_FI_PROF_DRAM_ACTIVE, gauge, A profiling counter.
"""


def content(cluster, node, path):
    return blueprint.build(cluster, node).entries[f"path:{path}"][1].content


def test_dcgm_exporter_keeps_to_the_nodes_address_and_off_the_profiling_counters(
    lab_inventory, cluster_from, tmp_path
):
    cluster = cluster_from(lab_inventory | {"monitoring": {"dcgm_exporter": True}})
    node = cluster.by_name["gpu01"]
    path = "/etc/systemd/system/nvidia-dcgm-exporter.service.d/rackwright.conf"
    unit = re.sub(
        "/etc/dcgm-exporter|/run/rackwright-dcgm", str(tmp_path), content(cluster, node, path)
    )
    save(tmp_path, COUNTERS, "default-counters.csv")
    run(*shlex.split(re.search("ExecStartPre=(.*)", unit)[1]))
    counters, address = re.search(r"--collectors (\S+) --address (\S+)", unit).groups()
    assert address == f"{node.address}:9400"
    assert run("cat", counters).stdout == "DCGM_FI_DEV_GPU_UTIL, gauge, Use.\n"


@pytest.mark.parametrize(
    ("cache", "warnings", "is_trimmed"),
    [({}, 1, False), ({"max_size": "unlimited"}, 0, False), ({"max_size": "1 GiB"}, 0, True)],
)
def test_a_cache_with_no_size_is_warned_of_once(
    lab_inventory, tmp_path, cache, warnings, is_trimmed
):
    loaded = check(save(tmp_path, lab_inventory | {"registry": {"node": "head", "cache": cache}}))
    assert sum("fill its disk" in found.cause for found in loaded.warnings) == warnings
    cluster, head = loaded.cluster, loaded.cluster.head
    declared = blueprint.build(cluster, head).entries
    assert ("service:rackwright-registry-cache-trim.timer" in declared) == is_trimmed
    address = head.address if cache else ""
    assert f'addr: "{address}:5001"' in content(cluster, head, "/etc/docker/registry/cache.yml")


def test_the_layers_that_were_unused_longest_go_first(tmp_path):
    blobs = tmp_path / "docker/registry/v2/blobs/sha256/ab"
    for name, used, written in (("read-lately", 400, 100), ("old", 200, 200), ("new", 0, 300)):
        os.utime(save(blobs / name, "x" * 10, "data"), (used, written))
    for limit, left in ((30, 3), (29, 2), (10, 1)):
        trim_registry_cache.trim(tmp_path, limit)
        assert {path.name for path in blobs.iterdir()} == set(["read-lately", "new", "old"][:left])
