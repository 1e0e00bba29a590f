"""The example role of docs/roles.md, with the real memcached and Prometheus."""

import json
import shlex

import pytest

from tests.lab.driver import deployed_lab, statuses
from tests.support import ROOT, eventually, example

pytestmark = [pytest.mark.lab, pytest.mark.slow]
# This stores 180 MB in a cache of 16 MiB.
OVERFILL = """
import socket
with socket.create_connection(("127.0.0.1", 11300)) as cache:
    for number in range(600):
        cache.sendall(b"set %d 0 0 300000\\r\\n%s\\r\\n" % (number, bytes(300000)))
        cache.recv(100)
"""


@pytest.fixture
def lab(tmp_path):
    site = example()
    site["nodes"][:2] = [{"names": "head", "roles": ["head", "login"], "address": "192.0.2.1"}]
    site["nodes"][1] |= {"names": "gpu01", "address": "192.0.2.3"}
    site |= {
        "partitions": {"gpu": {}},
        "monitoring": {"alerts": {"delay": "15s"}},
        "site_roles": [str(ROOT / "docs/example-role/memcached")],
        "memcached": {"port": 11300, "memory": "16 MiB"},
    }
    yield from deployed_lab(tmp_path / "site", site)


def test_the_example_role_serves_alerts_drains_and_is_in_the_guide(lab):
    def found(query):
        return json.loads(lab.root("head", shlex.join(["ask-prometheus", query])).stdout)

    def outcomes(status):
        checks = lab.command("verify", status=status)["checks"]
        return [(c["host"], c["outcome"]) for c in checks if c["role"] == "memcached"]

    assert set(statuses(lab.deploy()).values()) == {"unchanged"}
    assert outcomes(status=0) == [("gpu01", "passed")]
    assert (
        "127.0.0.1:11300" in lab.user("ada", "cat /usr/local/share/cluster-guide/guide.md").stdout
    )

    eventually("the first reading", lambda: found('memcached_evictions_total{node="gpu01"}'))
    lab.user("ada", shlex.join(["srun", "python3", "-c", OVERFILL]))
    firing = 'ALERTS{alertstate="firing",node="gpu01",alertname="%s"}'
    eventually("the role's own alert", lambda: found(firing % "CacheTooSmall"), 400)

    lab.root("gpu01", "systemctl stop memcached; node-health --watch gpu01")
    assert lab.drain_reason("gpu01") == "rackwright health: memcached does not answer"
    stopped = 'node_systemd_unit_state{name="memcached.service",state="active"} == 0'
    eventually("Prometheus to see the daemon stop", lambda: found(stopped))
    assert outcomes(status=1) == [("gpu01", "failed")]
    lab.deploy()
    eventually("the return", lambda: lab.drain_reason("gpu01") == "none")
