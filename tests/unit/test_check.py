"""Mistakes that `check` has to find."""

import pytest

from tests.support import new_key

MANY_MISTAKES = """\
name: aurora
nodes:
  - names: login
    roles: [login]
    address: 10.0.0.1
  - names: gpu[01-02],gpu01
    adress: 10.0.0.[1-3]
    gpus: {model: A100, count: 8}
    cpus: {sockets: two}
partitions:
  gpu:
    nodes: gpu[01-04]
    default_time: 4d
    max_time: 72h
users:
  ada: {uid: 2001}
  bob: {uid: 2001}
  ada: {uid: 2003}
"""


def test_every_mistake_is_reported_at_once(mistakes):
    expected = [
        (2, "no node has the role head"),
        (6, "gpu01 is listed more than once"),
        (7, "address used more than once: 10.0.0.1 (login and gpu01)"),
        (7, "unknown key 'adress'"),
        (8, "'A100' names a family"),
        (9, "'two' is not a whole number"),
        (12, "unknown nodes: gpu[03-04]"),
        (13, "above max_time"),
        (17, "uid 2001 already belongs to ada"),
        (18, "'ada' is repeated from line 16"),
    ]
    found = mistakes(MANY_MISTAKES)
    assert [finding.line for finding in found] == [line for line, _ in expected]
    for finding, (_, cause) in zip(found, expected, strict=True):
        assert cause in finding.cause
    assert found[3].fix == "did you mean 'address'?"
    assert "a100-sxm4-80gb" in found[4].fix


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("name", "Aurora", "cluster name"),
        ("os", "ubuntu-22.04", "ships Slurm 21.08"),
        ("nodes.0.roles", ["haed"], "not a known node role"),
        ("nodes.1.roles", ["head"], "more than one head"),
        ("nodes.1.names", "login.example.org", "cannot be a node's name"),
        ("nodes.1.address", "10.0.0.010", "not a host's IPv4"),
        ("nodes.2.names", "gpu[01-", "brackets"),
        ("nodes.2.address", "10.0.0.[1-3]", "2 names but 3 addresses"),
        ("nodes.2.memory", "512", "no unit"),
        ("nodes.2.reserved_memory", "2G", "no memory is left"),
        ("nodes.2.os", "debian-12", "22.05, which cannot talk to the head's 24.11"),
        ("nodes.2.slurm_version", "25.05", "cannot talk"),
        ("nodes.2.gpus", {"model": "z9"}, "not in the GPU catalogue"),
        ("partitions.gpu.nodes", "login", "not a compute node"),
        ("partitions.other", {"default": True}, "already the default"),
        ("mounts./etc", {"type": "nfs", "server": "head"}, "operating system"),
        ("mounts./data", {"type": "nfs", "server": "haed"}, "not a node"),
        ("mounts./data", {"type": "nfs", "server": "head", "export": "/etc"}, "operating system"),
        ("mounts./data", {"type": "cephfs", "client": "a"}, "needs monitors"),
        ("scratch.path", "/home/scratch", "overlaps /home"),
        ("scratch.path", "/scratch; rm -rf /", "plain absolute path"),
        ("users.root", {"uid": 2010}, "system account"),
        ("users.-x", {"uid": 2010}, "account name"),
        ("users.ada.uid", 64030, "the slurm account"),
        ("users.ada.groups", ["sudo"], "would clash"),
        ("users.ada.full_name", "a:0:0", "colon"),
        ("users.ada.ssh_keys", [new_key()[:-8]], "not a whole OpenSSH public key"),
        ("users.ada.ssh_keys", [f"{new_key()} a\nb"], "line break"),
        ("users.ada.ssh_keys", [f'command="sh" {new_key()}'], "not a whole"),
        ("ssh.user", "ada", "shared storage"),
        ("slurm", {"settings": {"MaxJobCont": 1}}, "not a cluster-wide setting"),
        ("slurm", {"settings": {"MetricsType": "x"}}, "24.11 does not read"),
        ("slurm", {"settings": {"authtype": "auth/none"}}, "depends on its own value"),
        ("slurm", {"settings": {"MailDomain": "a\nSlurmUser=root"}}, "line break"),
        ("site_roles", ["nowhere"], "no __init__.py"),
    ],
)
def test_one_mistake_gives_that_mistake_and_no_other(lab_inventory, mistakes, path, value, cause):
    here = lab_inventory
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        here = here[key]
    here[last] = value
    causes = {finding.cause for finding in mistakes(lab_inventory)}
    assert len(causes) == 1, causes
    assert cause in causes.pop()


def test_a_private_key_is_not_echoed(lab_inventory, mistakes, tmp_path):
    new_key(tmp_path / "key")
    private = (tmp_path / "key").read_text()
    lab_inventory["users"]["ada"]["ssh_keys"] = [private]
    (finding,) = mistakes(lab_inventory)
    assert finding.cause == "this is a private key"
    assert private.splitlines()[1][:20] not in finding.describe(tmp_path)


@pytest.mark.parametrize(("head", "node"), [("24.11", "23.02"), ("23.11", "22.05")])
def test_releases_within_slurms_window_may_mix(lab_inventory, cluster_from, head, node):
    lab_inventory["slurm"] = {"version": head}
    lab_inventory["nodes"][2]["slurm_version"] = node
    assert cluster_from(lab_inventory).by_name["gpu01"].slurm_release == node


def test_an_unknown_card_is_allowed_with_its_facts(lab_inventory, cluster_from):
    card = {"model": "Z9", "type": "z9", "architecture": "zeta", "memory": "1T", "count": 3}
    lab_inventory["nodes"][2]["gpus"] = card
    assert cluster_from(lab_inventory).by_name["gpu02"].gpu_counts == {"z9": 3}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("def declare(c, n): yield File('/etc/hostname', '')", "base and extra both declare"),
        ("def contribute(c): yield SlurmSetting('SelectType', 'x')", "different values"),
        ("def declare(c, n): yield 1 / 0", "__init__.py:2: ZeroDivisionError"),
    ],
)
def test_a_site_role_that_conflicts_or_breaks_fails_check(
    lab_inventory, mistakes, tmp_path, body, cause
):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/__init__.py").write_text(f"from rackwright.api import *\n{body}\n")
    (finding,) = mistakes(lab_inventory | {"site_roles": ["extra"]})
    assert cause in finding.cause
