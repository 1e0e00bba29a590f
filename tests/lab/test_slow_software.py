"""Containers, software and GPU sharing. day_one.py says how to include enroot and pyxis."""

import os
import re

import pytest

from tests.lab.day_one import GUIDE, PACKAGES, SHOW_GPUS, needs_packages, package
from tests.lab.driver import deployed_lab, statuses
from tests.support import eventually, rackwright, rackwright_json, save

pytestmark = [pytest.mark.lab, pytest.mark.slow]


def inventory():
    compute = {"cpus": 2, "memory": "2G"}
    mixed = [{"model": "a10", "power_limit": "120 W"}, {"model": "t4", "max_clock": "900 MHz"}]
    shared = {"model": "rtx-4090", "count": 2, "shards": 2}
    containers = {"build": True, "docker": True}
    if PACKAGES:
        containers["enroot"] = [package("enroot.deb"), package("enroot+caps.deb")]
        containers["pyxis"] = [package("pyxis-24.11.deb", slurm="24.11")]
    return {
        "name": "software",
        "nodes": [
            {"names": "head", "roles": ["head"]},
            {"names": "gpu01", "roles": ["login", "compute"], "gpus": mixed, "switch": "a"}
            | compute,
            {"names": "gpu02", "gpus": shared, "switch": "b"} | compute,
        ],
        "users": {"ada": {"uid": 2001}, "grace": {"uid": 2002}},
        "containers": containers,
        "registry": {"node": "head"},
        "software": {"modules": "/home/.modules", "cuda": {"12.4": "/home/.cuda"}, "mpi": True},
    }


@pytest.fixture
def lab(tmp_path):
    # The lab leaves InfiniBand out, so a role of the site's gets its packages into the image.
    role = "from rackwright.api import Package\ndef declare(cluster, node): yield Package('rdma')"
    save(tmp_path / "rdma", role, "__init__.py")
    yield from deployed_lab(tmp_path, inventory() | {"site_roles": ["rdma"]})


@pytest.fixture
def pushed(lab):
    """ada has built head:5000/ada/hello in her home, which is on NFS, and pushed it."""
    steps = """set -e
mkdir -p image/root && cd image
cp -L --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') root/
mkdir -p root/etc root/tmp root/root
printf 'FROM scratch\\nCOPY root /\\nRUN echo echo built >/hello\\n' >Dockerfile
registry-login
buildah build -t head:5000/ada/hello .
buildah push head:5000/ada/hello
findmnt -no FSTYPE -T ."""
    assert as_ada(lab, steps).stdout.endswith("nfs4\n")


def as_ada(lab, command, **options):
    return lab.user("ada", command, "gpu01", **options)


def outcomes(report, check):
    return [(c["outcome"], c["message"]) for c in report["checks"] if check in c["check"]]


def test_the_second_deploy_changes_nothing_and_verify_passes(lab):
    assert set(statuses(lab.deploy()).values()) == {"unchanged"}
    nvcc = "mkdir -p /home/.cuda/bin; cd /home/.cuda/bin; echo 'echo release 12.4' >nvcc"
    lab.root("head", f"{nvcc}; chmod +x nvcc")  # stands in for a toolkit
    report = lab.command("verify", status=None)
    assert [check for check in report["checks"] if check["outcome"] == "failed"] == []
    # enroot import, create, start and export, then srun --container-image, for two users in turn.
    ((outcome, _),) = outcomes(report, "two users import")
    assert outcome == ("passed" if PACKAGES else "skipped")
    assert outcomes(report, "cuda module") == [("passed", "")] * 2


def test_a_module_from_the_shared_tree_loads_in_a_job(lab):
    lab.root("head", """cd /home/.modules; mkdir -p tool; echo 'setenv("T", "on")' >tool/1.lua""")
    assert as_ada(lab, "module load tool; srun -w gpu02 printenv T").stdout == "on\n"


def test_an_mpi_program_runs_on_two_nodes(lab):
    program = r"""
#include <mpi.h>
#include <stdio.h>
int main(void) {
    int rank, sum;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    rank++;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d of %d\n", rank, sum);
    return MPI_Finalize();
}"""
    as_ada(lab, f"cat >sum.c <<'END'{program}\nEND\nmpicc -o sum sum.c")
    assert sorted(as_ada(lab, "srun -N2 ./sum").stdout.splitlines()) == ["1 of 3", "2 of 3"]
    assert as_ada(lab, "ulimit -l 64; srun sh -c 'ulimit -l'").stdout == "unlimited\n"


def test_burn_in_runs_what_is_installed_and_names_the_laggard(lab):
    # MPI spins while it waits, so two guests fill two cores. As batch work, the thread of QEMU that
    # carries packets then waits 100 ms for each turn, and NetPIPE gives up on so slow a link.
    for pid in lab.qemu_ids():
        os.sched_setscheduler(pid, os.SCHED_OTHER, os.sched_param(0))
    for node, speed in (("gpu01", 200), ("gpu02", 90)):
        stand_in = "/usr/local/bin/dcgmi"
        script = f"echo Memory Fail; exit {int(speed < 100)}"
        lab.root(node, f"printf '#!/bin/sh\\n{script}\\n' >{stand_in}; chmod +x {stand_in}")
    report = lab.command("verify", "--burn-in", "--limit", "head,gpu[01-02]", status=1)
    assert [outcome for outcome, _ in outcomes(report, "dcgm")] == ["passed", "failed"]
    assert outcomes(report, "all reduce") == [("skipped", "all_reduce_perf is not installed")] * 2
    pairs = outcomes(report, "ping pong")
    assert [outcome for outcome, _ in pairs] == ["skipped"] * 2, pairs
    assert all(re.match(r"it ran at [\d.]+ Mbit/s", message) for _, message in pairs), pairs


def test_a_user_builds_pushes_and_runs_an_image(lab, pushed):
    refused = lab.user("grace", "buildah pull head:5000/ada/hello", "gpu01", status=None)
    assert "authentication required" in refused.stderr
    lab.user("grace", "cat /etc/rackwright/registry-logins/ada/.credentials", "gpu01", status=1)
    if PACKAGES:
        job = "srun -w gpu02 --container-image head:5000#ada/hello sh -c"
        done = as_ada(lab, f"{job} 'sh /hello && echo >$SCRATCH/file && echo $SCRATCH/*'")
        assert done.stdout == "built\n/scratch/job/file\n"
        assert as_ada(lab, "srun -w gpu02 ls -A $SCRATCH").stdout == ""


def test_docker_in_a_job_reaches_only_the_jobs_gpu(lab, pushed):
    inside = "for d in /host/nvidia0 /host/nvidia1; do (: <$d) && echo opened; done; true"
    script = f"""registry-login docker >&2
docker info --format '{{{{.Runtimes}}}} {{{{.SecurityOptions}}}}' | grep -o -e nvidia: -e rootless
docker run --rm --privileged -v /dev:/host head:5000/ada/hello sh -c '{inside}'"""
    as_ada(lab, f"cat >docker.sh <<'END'\n{script}\nEND")
    done = as_ada(lab, "srun -w gpu02 --gres=gpu:1 --mem=1G with-docker sh docker.sh")
    assert done.stdout.split() == ["nvidia:", "rootless", "opened"]
    assert "Operation not permitted" in done.stderr
    lab.user("ada", "docker ps", "gpu02", status=1)


@needs_packages
def test_a_container_has_its_jobs_own_tmp(lab, pushed):
    lab.root("gpu02", "touch /tmp/of-the-host")
    container = "--container-image head:5000#ada/hello --container-mounts /tmp:/tmp"
    as_ada(lab, f"echo \"touch /tmp/of-the-job; srun {container} sh -c 'echo /tmp/of-*'\" >tmp.sh")
    as_ada(lab, "sbatch --wait -w gpu02 -o tmp.out --wrap 'sh tmp.sh'")
    assert lab.root("head", "tail -n 1 /home/ada/tmp.out").stdout == "/tmp/of-the-job\n"


@needs_packages
def test_with_pyxis_a_job_gets_its_gpus_in_an_image_that_asks_for_none(lab, pushed):
    as_ada(lab, "enroot import -o ~/image.sqsh docker://head:5000#ada/hello")
    assert as_ada(lab, f"bash {GUIDE}/examples/container.sh").stdout.count("(UUID: GPU-") == 1
    job = f"-w gpu02 --container-image ~/image.sqsh {SHOW_GPUS}"
    assert as_ada(lab, f"srun --gres=gpu:1 {job}").stdout.splitlines()[1:] == ["CUDA", "started"]
    assert as_ada(lab, f"srun {job}").stdout == "started\n"


@needs_packages
def test_only_a_pytorch_image_is_told_its_rank_and_its_master(lab, pushed):
    steps = """set -e
mkdir -p torch && cd torch
printf 'FROM head:5000/ada/hello\\nENV PYTORCH_VERSION=2.5.0\\n' >Dockerfile
buildah build -t head:5000/ada/torch .
buildah push head:5000/ada/torch"""
    as_ada(lab, steps)

    def told(image, settings=""):
        show = "echo $RANK,$LOCAL_RANK,$WORLD_SIZE,$MASTER_ADDR,$MASTER_PORT"
        job = f"{settings} srun -N2 -n2 --container-image head:5000#ada/{image} sh -c '{show}'"
        return sorted(as_ada(lab, job).stdout.split())

    first, second = told("torch")
    assert re.fullmatch(r"0,0,2,gpu0[12],6\d{4}", first) and second == f"1{first[1:]}"
    own = told("torch", "MASTER_ADDR=mine MASTER_PORT=29500")
    assert own == ["0,0,2,mine,29500", "1,0,2,mine,29500"]
    assert told("hello") == [",,,,"] * 2


@needs_packages
def test_a_pyxis_for_another_slurm_is_caught_and_srun_still_works(lab):
    lab.inventory["containers"]["pyxis"] = [package("pyxis-other.deb", slurm="24.11")]
    error = lab.deploy("--limit", "gpu01", status=1)["hosts"]["gpu01"]["error"]
    assert "could not prove that pyxis loads" in error
    assert "Incompatible" in error
    assert "--container-image" in as_ada(lab, "srun --help").stdout


def test_the_cache_serves_its_upstream_and_takes_no_push(lab, pushed):
    upstream = "/srv/upstream.yml"
    config = "storage: {filesystem: {rootdirectory: /srv/registry/images}}"
    lab.root(
        "head", f"printf 'version: 0.1\\n{config}\\nhttp: {{addr: 127.0.0.1:5099}}' >{upstream}"
    )
    lab.root("head", f"systemd-run --collect -u upstream docker-registry serve {upstream}")

    def edit(inventory):
        inventory["registry"]["cache"] = {"upstream": "http://127.0.0.1:5099"}

    rackwright("deploy", lab.variant(edit), "--yes", "--only", "registry")
    as_ada(lab, "buildah pull head:5001/ada/hello")
    lab.root("head", "ls /srv/registry/cache/docker/registry/v2/repositories/ada/hello")
    push = as_ada(lab, "buildah push --retry 0 head:5001/ada/hello head:5001/ada/new", status=None)
    assert push.returncode != 0


def test_shards_share_one_gpu(lab):
    script = "nvidia-smi -L >shard-$SLURM_JOB_ID; sleep 600"
    for _ in range(2):
        lab.start_job("ada", "-w gpu02 --gres=shard:1", script, "gpu01")
    read = "cat /home/ada/shard-* | grep GPU-"
    eventually("both", lambda: lab.root("head", read, None).stdout.count("\n") == 2)
    assert len(set(lab.root("head", read).stdout.splitlines())) == 1


def test_mixed_cards_keep_their_types_when_device_numbers_change(lab):
    def t4():
        return as_ada(lab, "srun --gres=gpu:t4:1 nvidia-smi -L").stdout

    assert "Tesla T4" in t4()
    assert lab.root("gpu01", "cat /run/lab-power-* /run/lab-clock-*").stdout == "120\n0,900\n"
    lab.root("gpu01", "tac /etc/lab/gpus >/run/swapped; cp /run/swapped /etc/lab/gpus")
    lab.root("gpu01", "systemctl restart rackwright-gpus slurmd")
    assert "Type=t4 Flags=nvidia_gpu_env File=/dev/nvidia0" in (
        lab.root("gpu01", "cat /run/rackwright/gres.conf").stdout
    )
    assert "Tesla T4" in t4()


def test_a_node_behind_a_proxy_uses_only_the_site_mirror_and_ipoib(lab):
    proxy = """import http.server, urllib.request
class Proxy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            url = self.path.replace("mirror.example.org", "192.0.2.254")
            data = urllib.request.urlopen(url).read()
        except OSError:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)
http.server.ThreadingHTTPServer(("", 3128), Proxy).serve_forever()"""
    lab.root("head", f"cat >/srv/proxy.py <<'END'\n{proxy}\nEND\nsystemd-run python3 /srv/proxy.py")
    # A dummy interface stands in for the adapter.
    lab.root("gpu02", "dpkg --remove netpipe-openmpi; ip link add ib0 type dummy")
    lab.root("gpu02", "echo deb http://dead.example.org/ ./ >/etc/apt/sources.list")

    def edit(inventory):
        mirror = {"url": "http://mirror.example.org/debian-13", "unsigned": True}
        inventory["packages"] = {"proxy": "http://head:3128", "replace_sources": True}
        inventory["packages"]["repositories"] = {"debian": mirror}
        inventory["nodes"][2]["infiniband"] = {"address": "198.51.100.2"}
        inventory["health"] = {"skip": "infiniband"}

    report = rackwright_json("deploy", lab.variant(edit), "--yes", "--limit", "gpu02")
    assert statuses(report) == {"gpu02": "changed"}
    lab.root(
        "gpu02", "command -v NPopenmpi ibv_devinfo && ip address show ib0 | grep 198.51.100.2/24"
    )
    # The guest has neither way to GPUDirect RDMA, and its GeForce cards could use none.
    (note,) = (note for note in report["hosts"]["gpu02"]["notes"] if "GPUDirect RDMA" in note)
    assert "GeForce" in note
    assert "dead.example.org" not in lab.root("head", "journalctl -q -o cat").stdout
