"""`check` refuses what would take a folder over or cannot work, and accepts what looks alike."""

import pytest

from rackwright.blueprints import blueprint
from rackwright.inventory.load import check
from rackwright.rolekit.observed import Mounted
from rackwright.rolekit.resources import File
from rackwright.roles import mounts
from tests.support import new_key, save
from tests.unit.hosts import fresh_host

NAS = {"type": "nfs", "server": "nas.example.org"}
HEAD = {"names": "head", "roles": ["head", "login", "gateway"], "address": "192.0.2.1"}
GPU = {"names": "gpu1", "address": "192.0.2.11", "cpus": 32, "memory": "256 GiB"}
VAULT = {"to": "backup@vault.example.org:backups", "host_key": new_key()}


def site(**sections):
    nodes = [HEAD, GPU | sections.pop("gpu", {})]
    shared = {"/home": NAS, "/nas": NAS} | sections.pop("mounts", {})
    users = {"ada": {"uid": 2001, "groups": "vision"}}
    return {"name": "demo", "nodes": nodes, "mounts": shared, "users": users} | sections


def queue_in(folder, **sections):
    return site(slurm={"state_folder": folder}, **sections)


def repository(url):
    return site(packages={"repositories": {"own": {"url": url, "unsigned": True, "os": "rocky-9"}}})


def card(architecture):
    facts = {"model": "z9", "type": "z9", "memory": "32G", "architecture": architecture}
    return site(gpu={"gpus": facts})


SYSTEMS = "belongs to the operating system"
PROJECT = {"/nas/vision": {"group": "vision"}}
REFUSED = [
    *((queue_in(path), SYSTEMS) for path in ("/", "/var/spool", "/var/log/", "/etc", "/opt")),
    *((queue_in(path), SYSTEMS) for path in ("/var/lib/mysql/q", "/usr/lib/systemd")),
    (queue_in("/home"), "would hold users' folders"),
    *((queue_in(path), SYSTEMS) for path in ("/tmp", "/run", "/var/tmp", "/var/lib/slurm/slurmd")),
    (queue_in("/home/ada/queue"), "lies in /home/ada, which is for the files of ada"),
    (queue_in("/nas/vision", shared_folders=PROJECT), "would hold the files of vision"),
    (site(scratch={"user_area": "/var/log"}), SYSTEMS),
    (site(scratch={"user_area": "/opt", "purge_after": "30d"}), SYSTEMS),
    (site(containers={"path": "/var/tmp"}), SYSTEMS),
    (site(containers={"path": "/var/cache"}), SYSTEMS),
    (site(shared_folders={"/opt": {"group": "vision"}}), SYSTEMS),
    (site(mounts={"/usr/local": NAS}), SYSTEMS),
    (site(mounts={"/var/lib/slurm": NAS}), "each node keeps files of its own"),
    (site(mounts={"/a": {"type": "nfs", "server": "head", "export": "/etc"}}), SYSTEMS),
    (site(mounts={"/a": {"type": "nfs", "server": "head", "export": "/a b"}}), "not a plain"),
    (site(mounts={"/a": NAS | {"export": "/a\nType=b"}}), "that can be mounted"),
    (site(monitoring={"grafana": {"port": 9090}}), "Prometheus already listens on port 9090"),
    (site(registry={"node": "gpu1", "port": 6818}), "slurmd already listens"),
    (site(registry={"node": "head", "cache": {"port": 5000}}), "the registry already listens"),
    (site(guide={"port": 3000}, monitoring={"grafana": {}}), "Grafana already listens"),
    (repository("ftp://mirror.example.org/"), "is not an http or https URL"),
    (site(access={"gateway_port": 6817}), "slurmctld already listens"),
    (
        site(slurm={"settings": {"SlurmctldPort": "4999-5001"}}, registry={"node": "head"}),
        "slurmctld already listens on port 5000",
    ),
    (site(gpu={"address": "127.0.0.1"}), "the other nodes cannot reach gpu1"),
    (site(gpu={"address": "255.255.255.0"}), "is not a host's IPv4 address"),
    (card("volt"), "'volt' is not a known architecture"),
    (repository("https://mirror.example.org/a b"), "this URL cannot hold ' '"),
    (site(packages={"proxy": "http://proxy.example.org/$basearch"}), "cannot hold '$'"),
    (site(backup={"to": "vault:backups"}), "neither a folder nor USER@HOST:FOLDER"),
    (site(backup={"to": VAULT["to"]}), "has to know the SSH host's key"),
    (site(backup=VAULT | {"to": "root@head:/srv/b"}), "head is the head"),
    (site(backup=VAULT | {"disk": "/mnt/usb"}), "take no disk"),
    (site(backup={"to": "/srv/backups"}), "would be lost with it"),
    (site(backup={"to": "/srv/backups", "disk": "/mnt/usb"}), "is not a folder on /mnt/usb"),
]
SHARED = "may use /mnt too"
WARNED = [
    *((queue_in(path), "the system empties") for path in ("/tmp/queue", "/var/run/slurm")),
    (queue_in("/etc/slurm-llnl/state"), "may use /etc/slurm-llnl/state too"),
    (queue_in("/opt", mounts={"/opt": NAS}), "may use /opt too"),
    (queue_in("/nas/vision/queue", shared_folders=PROJECT), "which is for the files of vision"),
    (queue_in("/nas", shared_folders=PROJECT), "would hold the files of vision"),
    (queue_in("/data", mounts={"/data/sets": NAS}), "would hold a mount at /data/sets"),
    (queue_in("/nas/slurm", backup={"to": "/nas/slurm/backups"}), "which is for Slurm's queue"),
    (queue_in("/nas", backup={"to": "/nas/backups"}), "which is for Slurm's queue"),
    (site(backup={"to": "/home/ada/backups"}), "which is for the files of ada"),
    (site(backup={"to": "/nas/vision"}, shared_folders=PROJECT), "is for the backups alone"),
    (site(containers={"path": "/mnt"}), SHARED),
    (site(scratch={"user_area": "/mnt", "purge_after": "30d"}), SHARED),
    (site(mounts={"/sw": {"type": "nfs", "server": "head", "export": "/usr/local"}}), SYSTEMS),
    (site(mounts={"/usr/local/share": NAS}), "uses /usr/local/share too"),
    (site(scratch={"path": "/var/tmp"}), "uses /var/tmp too"),
]
ACCEPTED = [
    *map(queue_in, ("/var/spool/slurmctld", "/var/lib/slurm", "/etc/slurm/state", "/opt/slurm")),
    *map(queue_in, ("/nas", "/home/slurm-state")),
    # Only the compute nodes have scratch.
    queue_in("/scratch"),
    site(mounts={"/opt": NAS, "/usr/local/cuda": NAS, "/var/mail": NAS}),
    site(mounts={"/a": NAS | {"export": "/Freigabe für R&D (alt)"}}),
    site(monitoring={}, registry={"node": "gpu1", "port": 9090}),
    site(registry={"node": "head", "port": 9090}),
    card("rubin"),
    repository("https://mirror.example.org/el${releasever}/$basearch"),
    repository("https://download.example.org/repositories/home:/hpc/$(ARCH)/"),
    site(backup=VAULT | {"port": 23}),
    site(backup={"to": "/mnt/usb/backups", "disk": "/mnt/usb"}),
]


@pytest.mark.parametrize(("inventory", "cause"), REFUSED)
def test_it_is_refused_with_its_cause(mistakes, inventory, cause):
    causes = [finding.cause for finding in mistakes(inventory)]
    assert any(cause in found for found in causes), causes


@pytest.mark.parametrize(("inventory", "cause"), WARNED)
def test_what_can_work_gets_only_a_warning(tmp_path, inventory, cause):
    causes = [finding.cause for finding in check(save(tmp_path, inventory)).warnings]
    assert any(cause in found for found in causes), causes


@pytest.mark.parametrize("inventory", ACCEPTED)
def test_it_is_accepted(cluster_from, inventory):
    assert cluster_from(inventory).name == "demo"


def test_a_password_in_a_url_is_not_repeated(mistakes):
    (finding,) = mistakes(repository("https://ada:hunter2@mirror.example.org/"))
    assert "without a password" in finding.cause
    assert "hunter2" not in finding.cause + finding.fix


def test_honest_values_reach_the_node_as_written(cluster_from):
    inventory = repository("https://mirror.example.org/el9/$basearch") | {"os": "rocky-9"}
    inventory["mounts"] = {"/nas": NAS | {"export": "/volume1/Lab Data"}}
    cluster = cluster_from(inventory)
    files = blueprint.build(cluster, cluster.head).of_type(File)
    text = "".join(file.content for _, file in files if isinstance(file.content, str))
    assert "\nbaseurl=https://mirror.example.org/el9/$basearch\n" in text
    assert "\nWhat=nas.example.org:/volume1/Lab Data\n" in text

    mounted = Mounted(r"nas.example.org:/volume1/Lab\040Data", "nfs4")
    assert not list(mounts.blockers(cluster, cluster.head, fresh_host(mounts={"/nas": mounted})))


def test_a_column_that_may_end_access_is_not_ignored_in_silence(tmp_path):
    save(tmp_path, "user,uid,Research group,End date,Gender\nbo,2002,vision,2026-01-31,\n", "a.csv")
    warnings = check(save(tmp_path, site(roster="a.csv"))).warnings
    assert {found.fix.partition(" Give")[0] for found in warnings} == {
        "did you mean 'expires'?",
        "did you mean 'groups'?",
    }
