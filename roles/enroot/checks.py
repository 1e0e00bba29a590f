import shlex

import pytest
from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.containers import LOGINS, Containers, registry_address, serves_users
from rackwright.rolekit.asking import BUSY, ask
from rackwright.rolekit.check_scopes import on, with_a_job
from rackwright.rolekit.templates import node_program


def _node_to_try_on(cluster: Cluster) -> Node:
    """The first login node, or else the first compute node, or else the head."""
    logins = [node for node in cluster.group_leaders if node.has_role("login")]
    candidates = logins or cluster.compute_nodes
    return candidates[0] if candidates else cluster.head


@on(lambda cluster, node: cluster.section(Containers).pyxis and serves_users(node))
def test_srun_loads_pyxis(host: Host) -> None:
    assert "--container-image" in ask(host, "srun fails", "srun --help"), "srun has no pyxis"


@on(lambda cluster, node: cluster.section(Containers).enroot and node.runs_slurm_jobs and node.gpus)
def test_the_toolkit_that_gives_containers_gpus_is_there(host: Host) -> None:
    ask(
        host,
        "containers get no GPUs without nvidia-container-cli",
        "command -v nvidia-container-cli",
    )


@with_a_job
@on(lambda cluster, node: node is _node_to_try_on(cluster))
def test_two_users_import_create_start_export_and_run(host: Host, cluster: Cluster) -> None:
    containers, users = cluster.section(Containers), list(cluster.inventory.users)[:2]
    if not containers.enroot:
        pytest.skip("no enroot packages are supplied")
    if not users:
        pytest.skip("the inventory has no user to try it as")
    image = containers.check_image
    if registry := registry_address(cluster):
        program = node_program(__file__, "push_check_image.py")
        logins = f"{LOGINS}/{users[0]}/.credentials"
        ask(host, "cannot push an image", "python3 -I -c %s %s %s", program, registry, logins)
        image = f"docker://{registry}#rackwright/check"

    in_a_job = ""
    if any(node.runs_slurm_jobs for node in cluster.group_leaders):
        in_a_job = "pyxis" if containers.pyxis else "enroot"
    script = shlex.join(
        ["sh", "-c", node_program(__file__, "container-round-trip.sh"), "-", image, in_a_job]
    )
    for user in users:
        done = host.run("runuser -l %s -s /bin/sh -c %s", user, script, seconds=900)
        if BUSY in done.stderr:
            pytest.skip("enroot works, but no node was free to run a job")
        assert done.succeeded, f"as {user}: {' '.join(done.stderr.splitlines()[-3:])}"
        if in_a_job:
            assert "ran in the container" in done.stdout, f"{user}'s job printed {done.stdout!r}"
            assert "/tmp/mine" in done.stdout, f"{user}'s container has no /tmp to write to"
