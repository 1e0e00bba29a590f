"""A deploy file of the site's own meets the blockers that only the hosts together show."""

import pytest
from pyinfra.context import ctx_host, ctx_state

from rackwright import api
from rackwright.engine import access, connecting, operations
from rackwright.engine.vault import Vault
from tests.support import example
from tests.unit.hosts import fresh_host
from tests.unit.test_kubernetes import PROBES


@pytest.mark.parametrize("pods", [[], ["user-ada/a"]])
def test_no_empty_control_plane_starts_under_a_pod(cluster_from, monkeypatch, pods):
    def read_state(session, host):
        running = pods if host.name == "train1" else []
        found = fresh_host(probes=PROBES, job_ids=running)
        session.observe(session.run_for(host.name), found, look_for_blockers=True)

    sessions = []
    monkeypatch.setattr(operations, "read_state", read_state)
    monkeypatch.setattr(operations, "apply_phase", lambda session, **_: sessions.append(session))
    cluster = cluster_from(example("kubernetes-nas"))
    nodes = [cluster.head, cluster.by_name["train1"]]
    state = connecting.new_state(cluster, nodes, Vault(cluster), access.Credentials())
    for host in state.inventory:
        state.activate_host(host)
    with ctx_state.use(state):
        for host in state.inventory:
            with ctx_host.use(host):
                api.deploy()

    causes = [blocker.cause for blocker in sessions[-1].runs[cluster.head.name].blockers]
    assert [cause for cause in causes if "the running pods" in cause] == [
        f"a new, empty control plane would end the running pods: {pod}" for pod in pods
    ]
