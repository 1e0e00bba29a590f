"""A cluster of nothing but stock machines, each with something more that a campus would add.

head    firewalld, which displaces cloud-init, and a login script that prints Latin-1
gpu01   ufw with a rule against the head, ntpsec, and a clock that is a year slow
gpu02   rules for nftables, and a dpkg that is at work when the deploy starts
"""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from rackwright.lab import lifecycle
from rackwright.model.systems import SYSTEMS
from tests.lab import packages
from tests.lab.driver import own_lab, statuses, summaries
from tests.support import eventually, example, new_key, rackwright, rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]

NODES = ("head", "gpu01", "gpu02")
INSTALL = "apt-get -qq update && DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq"
INSTALL += " -o Dpkg::Options::=--force-confold install --no-install-recommends"
CAMPUS = {
    "head": f"""{INSTALL} firewalld && systemctl start firewalld
        sed -i '1i printf "Gr\\\\374\\\\337e\\\\n" | tee /dev/stderr' ~installer/.bashrc""",
    "gpu01": f"""mkdir /etc/ntpsec && echo '# No pool.' >/etc/ntpsec/ntp.conf
        {INSTALL} ufw ntpsec && systemctl is-active ntpsec
        ufw deny from 192.0.2.1 && ufw allow 22/tcp && ufw --force enable
        date -s '-365 days'""",
    "gpu02": f"""{INSTALL} nftables
        nft 'add table inet site; add chain inet site in {{ type filter hook input priority 0; }}'
        nft 'add rule inet site in iif lo accept; add rule inet site in tcp dport 22 accept'
        nft 'add rule inet site in ct state established,related accept; add rule inet site in drop'
        """,
}
# It holds dpkg's locks, with an entry in its journal, as unattended-upgrades does.
SLOW_SCRIPT = "touch /run/held; until [ -e /run/release ]; do sleep 2; done"


def on_all(work):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, NODES))


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folder, site = tmp_path_factory.mktemp("stock"), example()
    site["nodes"][0]["roles"] += ["login", "gateway"]
    del site["nodes"][1]
    site["users"]["ada"]["ssh_keys"] = [new_key(folder / "ada")]
    for lab in own_lab(folder, site, "--bare", ",".join(NODES)):
        extras = {"firewalld", "ufw", "ntpsec", "nftables"}
        lifecycle.running().offer(SYSTEMS["debian-13"], extras, print)
        lab.as_found = on_all(lab.as_it_came)
        on_all(lambda node, lab=lab: lab.root(node, f"set -e; {CAMPUS[node]}"))
        yield lab


@pytest.fixture(scope="module")
def refusal(stock):
    """The first try, after which the admin does what it says."""
    report = stock.deploy(status=1)
    stock.touched = on_all(lambda n: stock.root(n, "ls /var/lib/rackwright", None).returncode == 0)
    for node in NODES:
        for blocker in report["hosts"][node]["blockers"]:
            for command in re.findall("`(.*?)`", blocker["fix"]):
                stock.root(node, f"echo y | {command.replace('NUMBER', '1')}")
    # A clock that is set by hand is never quite right.
    stock.root("gpu01", "date -s '-10 minutes'")
    stock.root("gpu02", "nft list ruleset >/etc/nftables.conf && systemctl enable nftables")
    return report


@pytest.fixture(scope="module")
def deployed(stock, refusal):
    packages.made_up(stock, "busy", "slow", "1", SLOW_SCRIPT)
    fetch = "/usr/lib/apt/apt-helper download-file http://192.0.2.254/busy/slow_1_all.deb"
    stock.root("gpu02", f"{fetch} /tmp/slow.deb && systemd-run dpkg -i /tmp/slow.deb")
    eventually("dpkg", lambda: stock.root("gpu02", "ls /run/held", None).returncode == 0)
    # It goes on for a minute after the deploy has begun to install.
    wait = "until [ -e /usr/sbin/policy-rc.d ]; do sleep 2; done; sleep 60; touch /run/release"
    stock.root("gpu02", f"systemd-run --unit watch sh -c {shlex.quote(wait)}")
    stock.first_deploy = stock.deploy()
    rackwright("lab", "snapshot", "stock")
    return stock


@pytest.fixture
def lab(deployed):
    deployed.hang_up(*NODES)
    rackwright("lab", "revert", "stock")
    return deployed


def connects(lab, source, target, port):
    """From gpu02, with a source address that it has."""
    connect = f"import socket; socket.create_connection(({target!r}, {port}), 10, ({source!r}, 0))"
    return lab.root("gpu02", f"python3 -c {shlex.quote(connect)}", None).returncode == 0


def test_what_cannot_work_stops_the_deploy_before_any_change(stock, refusal):
    assert not any("slurm" in found["packages"] for found in stock.as_found)
    assert statuses(refusal) == {"head": "pending", "gpu01": "blocked", "gpu02": "blocked"}
    clock, ufw = refusal["hosts"]["gpu01"]["blockers"]
    assert "8760 h behind" in clock["cause"]
    assert "a rule in ufw refuses traffic from 192.0.2.1" in ufw["cause"]
    (blocker,) = refusal["hosts"]["gpu02"]["blockers"]
    assert "chain in, of table inet site, shuts the other nodes out" in blocker["cause"]
    assert not any(stock.touched)


def test_one_deploy_leaves_a_cluster_that_verifies(lab):
    assert packages.version_on(lab, "gpu02", "slow") == "1"
    lab.root("gpu02", "test -e /run/release")
    assert "stop ntpsec, which chrony replaces" in summaries(lab.first_deploy, "gpu01")
    for node in NODES:
        lab.root(node, "! pgrep -x 'ntpd|systemd-timesyn'")
    assert set(statuses(lab.deploy()).values()) == {"unchanged"}
    assert lab.command("verify")["failed"] == 0


def test_the_firewalls_admit_the_nodes_and_stay_closed_to_others(lab):
    lab.root("gpu02", "ip address add 192.0.2.77/24 dev eth0")
    assert connects(lab, "192.0.2.77", "192.0.2.1", 2222)
    for node, target, port in (("head", "192.0.2.1", 6817), ("gpu01", "192.0.2.2", 6818)):
        assert connects(lab, "192.0.2.3", target, port)
        # The inventory's own firewall would hide a site's that was opened too wide.
        lab.root(node, "nft delete table inet rackwright")
        assert not connects(lab, "192.0.2.77", target, port)


def test_an_opening_goes_with_its_reason_and_the_sites_rules_stay(lab):
    def rules():
        ufw = lab.root("gpu01", "iptables -S ufw-user-input").stdout
        return ufw, lab.root("head", "firewall-cmd --info-policy rackwright").stdout

    def with_storage_network(inventory):
        for number, group in enumerate(inventory["nodes"]):
            group["storage_address"] = f"198.51.100.{10 * number + 1}"

    before, flags = rules(), ("--only", "firewall", "--limit", "head,gpu01")
    rackwright_json("deploy", lab.variant(with_storage_network), "--yes", *flags)
    assert all("198.51.100.21" in listing for listing in rules())
    lab.deploy(*flags)
    assert rules() == before
    assert "--dport 22" in before[0]


def test_nightly_updates_restart_nothing_that_jobs_need(lab):
    daemons = "pgrep -x 'slurmd|munged'; echo; pgrep -x chronyd"
    ours, other = lab.root("gpu01", daemons).stdout.split("\n\n")
    # As an update would: every daemon now runs on a library that is gone.
    library = "/usr/lib/x86_64-linux-gnu/libc.so.6"
    lab.root("gpu01", f"cp -a {library} {library}.new && mv {library}.new {library}")
    said = lab.root("gpu01", "needrestart -r a -l").output
    assert "slurmd.service" in said.partition("deferred")[2]
    ours_now, other_now = lab.root("gpu01", daemons).stdout.split("\n\n")
    assert ours_now == ours
    assert other_now != other


def test_a_logout_leaves_a_jobs_shared_memory(lab):
    # A login that joins a job never reaches logind, which is what would remove the segment.
    variant = lab.variant(lambda inventory: inventory["access"].update(job_logins_only=False))
    rackwright("deploy", variant, "--yes", "--limit", "gpu01")
    lab.start_job("ada", "-w gpu01", "ipcmk --shmem 4096; sleep 900", "head")
    eventually("the segment", lambda: " ada " in lab.root("gpu01", "ipcs -m").stdout)
    session = lab.ssh("gpu01", "cat /proc/self/cgroup", "-l", "ada", "-i", lab.site / "ada")
    assert "user-2001.slice/session" in session.stdout
    eventually("the logout", lambda: "ada" not in lab.root("gpu01", "loginctl list-users").stdout)
    assert " ada " in lab.root("gpu01", "ipcs -m").stdout


def test_after_a_reboot_of_all_a_job_runs_on_two_nodes_and_a_deploy_changes_nothing(lab):
    def reboot(node):
        first = lab.boot_id(node)
        lab.root(node, "systemd-run --on-active=3 systemctl reboot")
        lab.hang_up(node)
        eventually(f"{node} to return", lambda: lab.boot_id(node) not in ("", first), 900)
        lab.root(node, "systemctl is-system-running --wait", None)

    on_all(reboot)
    states = "sinfo -h -o %T"
    eventually("idle nodes", lambda: lab.root("head", states, None).stdout == "idle\n", 600)
    job = "srun -N2 --gres=gpu:1 sh -c 'echo $(hostname) $(hostname -i) $(nvidia-smi -L | wc -l)'"
    lines = lab.user("ada", job, "head").stdout.splitlines()
    assert sorted(lines) == ["gpu01 192.0.2.2 1", "gpu02 192.0.2.3 1"]

    assert set(statuses(lab.deploy()).values()) == {"unchanged"}
    assert lab.command("verify")["failed"] == 0
    lab.root("head", "systemctl is-active firewalld")
    lab.root("gpu01", "systemctl is-active cloud-init.target")
    lab.root("gpu01", "ufw status | grep 'Status: active'")
    lab.root("gpu02", "nft list chain inet site in | grep drop")
