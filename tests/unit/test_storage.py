"""Mounts, folders and scratch disks: what is refused, and what is planned."""

import configparser
import json

import pytest

from rackwright.blueprints.blueprint import build
from rackwright.rolekit.observed import Unit
from tests.unit.hosts import summaries

NAS = {"type": "nfs", "server": "nas.example.org"}


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"shared_folders": {"/home/x": {"group": "visoin"}}}, "there is no group visoin"),
        ({"shared_folders": {"/data/x": {"group": "vision"}}}, "not on shared storage"),
        ({"shared_folders": {"/home/ada/x": {"group": "vision"}}}, "private folder"),
        ({"shared_folders": {"/home": {"group": "vision"}}}, "holds other folders"),
        ({"user_folders": {"/home": {"quotas": {"bob": "1G"}}}}, "there is no user bob"),
        ({"user_folders": {"/home": {"quota": "100"}}}, "has no unit"),
        ({"mounts": {"/n": NAS}, "user_folders": {"/n": {"quota": "1G"}}}, "outside server"),
        ({"mounts": {"/n": NAS | {"rdma": True}}}, "address on the fabric"),
        ({"mounts": {"/n": NAS | {"fuse": True}}}, "fuse"),
        ({"scratch": {"user_area": "/home/scratch"}}, "overlaps /home"),
        ({"scratch": {"user_area": "/"}}, "belongs to the operating system"),
        ({"mounts": {"/n": NAS}, "scratch": {"user_area": "/n/x"}}, "overlaps /n"),
        ({"scratch": {"purge_above": "0.9"}}, "not between 1% and 99%"),
        ({"scratch": {"purge_above": "70%", "purge_down_to": "80%"}}, "not below"),
        ({"scratch": {"exempt": ["/scratch/users/ada"]}}, "within the user area"),
        ({"scratch": {"exempt": ["ada/../x"]}}, "within the user area"),
    ],
)
def test_a_mistake_is_named(lab_inventory, mistakes, sections, cause):
    assert cause in mistakes(lab_inventory | sections)[0].cause


def test_rdma_runs_between_the_nodes_that_have_a_fabric(lab_inventory, cluster_from):
    lab_inventory["nodes"][0]["infiniband"] = {"address": "10.1.0.1"}
    lab_inventory["nodes"][2]["infiniband"] = {"address": "10.1.0.[3-4]"}
    lab_inventory["mounts"]["/home"]["rdma"] = True
    cluster = cluster_from(lab_inventory)

    def text(node, path):
        return build(cluster, cluster.by_name[node]).entries[f"path:{path}"][1].content

    fast, slow = (text(node, "/etc/systemd/system/home.mount") for node in ("gpu01", "login"))
    assert "What=10.1.0.1:/home" in fast and "proto=rdma" in fast
    assert "What=192.0.2.1:/home" in slow and "rdma" not in slow
    exports = text("head", "/etc/exports.d/rackwright.exports")
    assert [line.split("(")[0] for line in exports.splitlines() if line[0] != "#"] == [
        f"/home {client}" for client in ("192.0.2.2", "10.1.0.3", "10.1.0.4")
    ]


def test_ceph_fuse_keeps_its_session_for_a_restarted_mds(lab_inventory, cluster_from):
    ceph = {"type": "cephfs", "monitors": ["192.0.2.9"], "client": "hpc", "fuse": True}
    lab_inventory["mounts"]["/data"] = ceph
    cluster = cluster_from(lab_inventory)
    _, config = build(cluster, cluster.head).entries["path:/etc/ceph/rackwright.data.conf"]
    settings = configparser.ConfigParser()
    settings.read_string(config.content)
    assert not settings["client"].getboolean("client_reconnect_stale", fallback=False)


@pytest.mark.parametrize("is_ours", [True, False])
def test_only_our_own_quota_is_lifted(lab_inventory, plan, is_ours):
    lab_inventory["user_folders"] = {"/home": {}}
    found = json.dumps({"/home/ada": {"quota": 2**30, "quota_is_ours": is_ours}})
    planned = summaries(plan("head", probes={"task folders in /home": found}))
    assert ("set the quotas of ada in /home" in planned) == is_ours


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        ("blank /dev/a\nused /dev/b a signature (ext4)", "/dev/b is not blank"),
        ("blank /dev/a\nmissing /dev/b", "there is no disk /dev/b"),
        ("ours /dev/a 1\nblank /dev/b\nexists rw-scratch", "other disks"),
        ("blank /dev/a\nblank /dev/b\nexists rw-scratch", "other disks"),
        ("ours /dev/a 3\nours /dev/b 3", "other disks"),
        ("blank /dev/a\nblank /dev/b\nmounted /scratch /dev/c", "/dev/c is already mounted"),
        (None, "cannot be read"),
    ],
)
def test_scratch_disks_in_doubt_block_the_deploy(lab_inventory, plan, found, cause):
    lab_inventory["nodes"][2]["scratch_disks"] = ["/dev/a", "/dev/b"]
    (blocker,) = plan("gpu01", probes={"scratch disks": found}).blockers
    assert cause in blocker.cause


def test_a_disk_that_leaves_the_inventory_is_not_unmounted_under_a_job(plan):
    entry = {"kind": "service", "role": "scratch", "needs_drain": True}
    state = {"manifest": {"managed": {"service:scratch.mount": entry}}, "job_ids": ["7"]}
    run = plan("gpu01", units={"scratch.mount": Unit(True, True)}, **state)
    assert any("unmount and disable scratch.mount" in blocker.cause for blocker in run.blockers)
