"""One real head, in a cluster of 200 nodes and 1,000 users in 50 groups."""

import pytest

from tests.lab.driver import own_lab
from tests.support import example, rackwright, rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture
def lab(tmp_path):
    site = example()
    machine = {"names": "head", "roles": ["head", "login", "compute"], "address": "192.0.2.1"}
    site["nodes"] = [site["nodes"][2] | machine]
    del site["partitions"], site["access"]
    yield from own_lab(tmp_path / "site", site)


def grow(inventory):
    nodes = {"names": "gpu[001-200]", "roles": ["compute"], "address": "10.0.0.[1-200]"}
    inventory["nodes"].append(inventory["nodes"][0] | nodes)
    inventory["out_of_service"] = {"gpu[001-200]": "not delivered"}
    inventory["users"] |= {
        f"user{n}": {"uid": 3000 + n, "groups": f"g{n % 50}"} for n in range(998)
    }
    limits = {"guaranteed_gpus": 1, "max_gpus": 2, "gpu_hours_each": 100}
    inventory["policy"] = {"groups": {f"g{number}": dict(limits) for number in range(50)}}


def test_the_head_is_sized_for_the_cluster_and_keeps_what_the_site_chose(lab):
    def on_head(command):
        return lab.root("head", command).stdout

    site = lab.variant(grow)
    rackwright("deploy", site, "--yes", share=2)
    on_head("echo LogLevel VERBOSE >/etc/ssh/sshd_config.d/log.conf; systemctl reload ssh")
    assert rackwright_json("deploy", site, "--yes")["changes"] == 0
    log = on_head("journalctl --sync; journalctl -q -o cat -t sshd-session")
    # One command reads the head, and one holds the lock.
    assert log.count("Starting session: command for installer") == 2
    assert "--num-threads=10" in on_head("pgrep -ax munged")
    assert "RPC rate limiting enabled" in on_head("cat /var/log/slurm/slurmctld.log")
    sshd = on_head("sshd -T").splitlines()
    assert {"maxstartups 100:30:200", "persourcepenaltyexemptlist 192.0.2.1"} <= set(sshd)
    threads = "cat /proc/fs/nfsd/threads"
    assert on_head(threads) == "256\n"
    assert on_head(f"systemctl restart nfs-server; {threads}") == "256\n"

    on_head("echo 'MaxStartups 5' >>/etc/ssh/sshd_config")
    on_head("nfsconf --set nfsd threads 300; systemctl restart nfs-server")
    rackwright("deploy", site, "--yes")
    assert "maxstartups 5:" in on_head("sshd -T")
    assert on_head(threads) == "300\n"
