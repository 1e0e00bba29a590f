"""Real deploys against the real semodule, semanage and setsebool, with Debian's policy.

No kernel enforces anything here: selinux_stand_ins.sh says what stands in for it.
"""

import subprocess
from pathlib import Path

import pytest

from rackwright.lab import image
from rackwright.rolekit.templates import beside
from tests.lab import rpms
from tests.lab.chroot import Chroot
from tests.support import (
    eventually,
    free_port,
    new_key,
    rackwright,
    rackwright_json,
    role_program,
    save,
)

pytestmark = [pytest.mark.lab, pytest.mark.slow]

PACKAGES = (*rpms.PACKAGES, "policycoreutils-python-utils", "selinux-policy-default", "setools")
POLICY = "/etc/selinux/default/policy/policy.*"
HEAD = {"names": "head01", "roles": ["head"], "address": "192.0.2.1"}
SITE_ROLE = """from rackwright.api import Directory, File

def declare(cluster, node):
    return [File("/etc/exports", ""), Directory("/var/log/site")]
"""


@pytest.fixture
def node(tmp_path):
    root = image.cached("selinux", PACKAGES, lambda to: image.bootstrap("trixie", to, PACKAGES))
    port = free_port()
    (tmp_path / "served").mkdir()
    save(tmp_path, new_key(tmp_path / "key"), "key.pub")
    save(tmp_path, 'ID="rocky"\nVERSION_ID="9.0"\n', "os-release")
    namespaces = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
    serve = ["sh", Path(__file__).with_name("sshd_with_dnf.sh"), root, tmp_path, str(port), "dnf"]
    with subprocess.Popen([*namespaces, *serve]) as sshd:
        try:
            node = Chroot(tmp_path, port)
            eventually("sshd", lambda: node.run("true", None).returncode == 0, 60)
            node.run("sh", stdin=beside(__file__, "selinux_stand_ins.sh"))
            yield node
        finally:
            sshd.kill()


def describe(node, roles, **sections):
    ours = {"names": "gpu01", "roles": roles, "cpus": 2, "address": "192.0.2.2"}
    inventory = {"name": "a", "os": "rocky-9", "ssh": {"config": "ssh_config"}}
    save(node.work, inventory | {"nodes": [HEAD, ours]} | sections)


def deploy(node, roles, only="selinux", status=0, **sections):
    """What became of gpu01, which is the chroot."""
    describe(node, roles, **sections)
    report = node.rackwright("deploy", "--yes", "--limit", "gpu01", only=only, status=status)
    return report["hosts"]["gpu01"]


def label_of(node, path):
    program = "import os, sys; print(os.getxattr(sys.argv[1], 'security.selinux').decode())"
    return node.run(f"python3 - {path}", stdin=program).stdout.split(":")[2]


def allows(node, target, kind, permission):
    query = f"sesearch -A -s sshd_t -t {target} -c {kind} -p {permission} {POLICY}"
    return bool(node.run(query).stdout.strip())


def local_ports(node):
    return sorted(map(str.split, node.run("semanage port -l -n -C").stdout.splitlines()))


def test_a_compute_node_gets_what_its_features_need_and_loses_it_with_them(node):
    node.run("mkdir -p /var/home/ada/.ssh /var/lib/slurm/slurmd /usr/local/lib/rackwright")
    node.run("touch /var/home/ada/.ssh/authorized_keys /usr/local/lib/rackwright/prepare-gpus")
    features = {"access": {"job_logins_only": True}, "scratch": {"private_tmp": True}}
    assert deploy(node, ["compute"], **features)["status"] == "changed"
    assert label_of(node, "/var/home/ada") == "user_home_dir_t"
    assert label_of(node, "/var/home/ada/.ssh/authorized_keys") == "ssh_home_t"
    assert label_of(node, "/usr/local/lib/rackwright/prepare-gpus") == "bin_t"
    spool = label_of(node, "/var/lib/slurm/slurmd")
    assert allows(node, spool, "sock_file", "write")
    assert allows(node, "initrc_t", "unix_stream_socket", "connectto")
    assert allows(node, "nsfs_t", "file", "read")
    assert "use_nfs_home_dirs --> on" in node.run("getsebool -a").stdout
    assert deploy(node, ["compute"], **features)["status"] == "unchanged"

    homes = {"/home": {"type": "cephfs", "monitors": ["192.0.2.9"], "client": "hpc"}}
    ceph = {"repositories": {"ceph": {"url": "https://example.org/ceph", "unsigned": True}}}
    describe(node, ["compute"], mounts=homes, packages=ceph)
    rackwright("secrets", "set", "ceph_key_hpc", node.work, stdin="a key\n")
    deploy(node, ["compute"], mounts=homes, packages=ceph)
    assert allows(node, "unlabeled_t", "file", "read")
    assert label_of(node, "/var/lib/slurm/slurmd") != spool
    assert not allows(node, spool, "sock_file", "write")
    assert "use_nfs_home_dirs --> off" in node.run("getsebool -a").stdout


def test_the_gateways_port_is_labelled_and_the_sites_labels_stay(node):
    node.run("semanage port -a -t http_port_t -p tcp 2200")
    sites = ["http_port_t", "tcp", "2200"]
    refused = deploy(node, ["gateway"], status=1, access={"gateway_port": 2200})
    assert "this site has labelled port 2200 as http_port_t" in str(refused)

    deploy(node, ["gateway"])
    assert local_ports(node) == [sites, ["ssh_port_t", "tcp", "2222"]]
    # The policy itself has a label for this one.
    deploy(node, ["gateway"], access={"gateway_port": 443})
    assert local_ports(node) == [sites, ["ssh_port_t", "tcp", "443"]]
    assert deploy(node, ["gateway"], access={"gateway_port": 443})["status"] == "unchanged"

    # This is the fix that the refusal printed.
    node.run("semanage port -d -p tcp 2200")
    deploy(node, ["gateway"], access={"gateway_port": 2200})
    assert local_ports(node) == [["ssh_port_t", "tcp", "2200"]]


def test_a_written_file_gets_its_own_label_and_not_its_folders(node):
    (node.work / "files").mkdir()
    (node.work / "files/__init__.py").write_text(SITE_ROLE, encoding="utf-8")
    deploy(node, ["compute"], only="selinux,files", site_roles=["files"])
    assert label_of(node, "/etc/exports") == "exports_t"
    assert label_of(node, "/var/log/site") == "var_log_t"

    def verdict():
        report = rackwright_json("verify", node.work, "--limit", "gpu01", status=1)
        return [check["outcome"] for check in report["checks"] if check["role"] == "selinux"]

    assert verdict() == ["passed"]
    node.run("touch /etc/new; mv /etc/new /etc/exports")
    assert verdict() == ["failed"]
    node.run("restorecon /etc/exports")
    assert verdict() == ["passed"]


def test_the_installers_key_stays_readable_when_its_home_moves(node):
    node.run("useradd -m installer; install -D /root/.ssh/* /home/installer/.ssh/authorized_keys")
    move = "sh -s installer /home/installer /var/home/installer"
    deploy(node, ["compute"])
    node.run(move, stdin=role_program("accounts", "move-home.sh"))
    assert label_of(node, "/var/home/installer/.ssh/authorized_keys") == "ssh_home_t"
