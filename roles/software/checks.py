import pytest
from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.containers import serves_users
from rackwright.model.software import Software
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on

# Lmod leaves root's shells alone on some systems.
_AS_ANYONE = "runuser -u nobody -- env HOME=/nonexistent bash -lc %s"


@on(lambda cluster, node: cluster.section(Software).cuda and serves_users(node))
def test_each_cuda_module_gives_its_compiler(host: Host, cluster: Cluster) -> None:
    for version in cluster.section(Software).cuda:
        command = f"module load cuda/{version} && nvcc --version"
        said = ask(host, f"cuda/{version} gives no nvcc", _AS_ANYONE, command)
        assert f"release {version}" in said, f"cuda/{version} gives another nvcc: {said[-80:]}"


@on(lambda cluster, node: cluster.section(Software).modules and serves_users(node))
def test_lmod_searches_the_shared_tree(host: Host, cluster: Cluster) -> None:
    tree = str(cluster.section(Software).modules)
    command = f"type module >/dev/null && ls -d {tree} >/dev/null && echo $MODULEPATH"
    searched = ask(host, f"there is no module command, or no {tree}", _AS_ANYONE, command)
    assert tree in searched.split(":"), f"MODULEPATH is {searched}"


@on(lambda cluster, node: cluster.section(Software).mpi and serves_users(node) and node.has_slurm)
def test_slurm_can_start_mpi_programs(host: Host) -> None:
    listed = ask(host, "srun fails", "srun --mpi=list 2>&1")
    assert "pmix" in listed and "error" not in listed, f"Slurm has no working PMIx: {listed}"


@on(lambda cluster, node: cluster.section(Software).python and serves_users(node))
def test_python_environments_keep_their_caches_out_of_the_home(
    host: Host, cluster: Cluster
) -> None:
    ask(host, "python3 cannot make a venv", "python3 -Ic 'import ensurepip, venv'")
    if (user := next(iter(cluster.people), None)) is None:
        pytest.skip("the inventory has no user to try it as")
    caches = f"{cluster.section(Software).cache_path}/{user}"
    # An empty home keeps the user's own settings, which would win, out of this.
    as_user = "runuser -u %s -- env HOME=/nonexistent bash -lc %s"
    command = f"test -w {caches} && echo $PIP_CACHE_DIR && micromamba config list pkgs_dirs"
    said = ask(host, f"{user} has no {caches}, or micromamba fails", as_user, user, command).split()
    assert {f"{caches}/pip", f"{caches}/conda"} <= set(said), f"the caches are: {' '.join(said)}"
