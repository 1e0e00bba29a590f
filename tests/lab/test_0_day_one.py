"""Python and enroot on a real Debian, with the guide's examples as they are printed.

A chroot has no Slurm, so srun runs its command in place. test_slow_day_one.py has real jobs.
"""

import shlex
import shutil
from pathlib import Path

import pytest
import testinfra

from rackwright.api import load
from rackwright.lab import machine
from rackwright.lab.scale import Guest
from rackwright.model.containers import ENROOT_PINS
from rackwright.roles.software import checks as software_checks
from tests.lab import mirrors
from tests.lab.chroot import chroot
from tests.lab.day_one import (
    GUIDE,
    PACKAGES,
    SHOW_GPUS,
    checksum,
    needs_packages,
    printed_inline,
)
from tests.lab.debs import publisher
from tests.support import eventually, role_program, save

pytestmark = pytest.mark.lab

USERS = {"ada": {"uid": 2001}, "grace": {"uid": 2002}}
SRUN = '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nexec "$@"\n'
# It does to our hooks what enroot does, and prints the variables that NVIDIA's hook would get.
STAND_IN_ENROOT = """#!/bin/sh
set -e
export ENROOT_ROOTFS=$(mktemp -d) ENROOT_ENVIRON=$(mktemp) ENROOT_MOUNTS=$(mktemp)
mkdir $ENROOT_ROOTFS/etc
printf '%s\\n' ${IMAGE_SETS:-} >$ENROOT_ROOTFS/etc/environment
printf '%s\\n' ${IMAGE_SETS:-} ${USER_SETS:-} >$ENROOT_ENVIRON
for hook in /etc/enroot/hooks.d/*.sh; do $hook; done
. $ENROOT_ENVIRON
echo ${NVIDIA_VISIBLE_DEVICES:-unset} ${NVIDIA_DRIVER_CAPABILITIES:-unset}
"""


@pytest.fixture
def web(tmp_path):
    with publisher(tmp_path) as server:
        server.served.mkdir()
        yield server


@pytest.fixture
def node(tmp_path):
    with chroot(tmp_path, "debian-13", bare=False) as node:
        node.run("rm -f /run/nologin; mkdir -m 1777 /dev/shm; mknod -m 666 /dev/fuse c 10 229")
        # The kernel is the host's, so a file stands in for the setting that a deploy would change.
        node.run(
            "echo 65536 >/run/limit; mount --bind /run/limit /proc/sys/user/max_user_namespaces"
        )
        # The role for accounts needs a real systemd.
        for name, person in USERS.items():
            node.run(f"useradd --create-home --shell /bin/bash --uid {person['uid']} {name}")
        node.run("install -m 755 /dev/fd/0 /usr/local/bin/srun", stdin=SRUN)
        yield node


def deploy(node, only, status=0, **sections):
    sections["nodes"] = [
        {
            "names": "gpu01",
            "roles": ["head", "login", "compute"],
            "cpus": 2,
            "gpus": {"model": "t4"},
        }
    ]
    node.describe([], users=USERS, **sections)
    report = node.rackwright("deploy", "--yes", only=f"guide,{only}", status=status)
    return report["hosts"]["gpu01"]


def as_ada(node, command, status=0):
    return node.run(f"runuser -l ada -c {shlex.quote(command)}", status)


def add_gpu(node):
    """The lab's stand-ins for a GPU and for NVIDIA's toolkit."""
    guest = Guest("gpu01", "", "debian-13", 2, 2048, ["t4"])
    for path, text in machine.gpu_files(guest).items():
        node.run(f"install -D -m 755 /dev/fd/0 /{path}", stdin=text)
    node.run("mknod -m 666 /dev/nvidia0 c 1 3")


def take_gpu_away(node):
    """A job's cgroup would refuse to open it."""
    node.run("chmod 600 /dev/nvidia0")


def test_the_guides_python_examples_run_and_cache_nothing_in_the_home(node, web):
    software = {"python": True, "pypi_mirror": f"{web.url}/pypi"}
    software["conda_mirror"] = f"{web.url}/conda-forge"
    failed = deploy(node, "software", status=1, software=software)
    assert "404" in failed["error"] and "software.conda_mirror" in str(failed)

    mirrors.serve_micromamba(web.served)
    mirrors.serve(web.served)
    deploy(node, "software", software=software)
    assert deploy(node, "software", software=software)["status"] == "unchanged"

    as_ada(node, f"cp {GUIDE}/examples/* .")
    assert "\nnumpy 2." in as_ada(node, "bash -e venv.sh").stdout
    assert "\nPython 3.12." in as_ada(node, "bash -e conda.sh").stdout
    assert as_ada(node, "bash -e python-job.sh").stdout.startswith("the sum is 10\nPython 3.12.")
    guide = node.run(f"cat {GUIDE}/guide.md").stdout
    as_ada(node, printed_inline(guide, "python3 -m venv ~/env && "))
    # The example takes its port from the job's number, and runs until it is ended.
    notebook = "SLURM_JOB_ID=7311 setsid bash jupyter.sh >log 2>&1 </dev/null & echo $!"
    group = as_ada(node, notebook).stdout.strip()
    link = "grep -q 'http://127.0.0.1:27311/lab?token=' ~ada/log"
    eventually("Jupyter's link", lambda: node.run(link, None).returncode == 0, 120)
    node.run(f"kill -- -{group}")

    caches = "/var/lib/user-caches/ada"
    assert as_ada(node, "env/bin/pip cache dir").stdout == f"{caches}/pip\n"
    cached = as_ada(node, f"find {caches}/conda -path '*/lib/python3.12/os.py'").stdout.strip()
    node.run(f"runuser -u grace ls {caches}", status=2)
    # `ssh NODE COMMAND` and cron have no login shell.
    bare = "cd ~ada; runuser -u ada -- env PATH=/usr/local/bin:/usr/bin"
    assert "cache is disabled" in node.run(f"{bare} env/bin/pip cache dir", status=1).stderr
    node.run(f"{bare} micromamba create --yes --name other python=3.12")
    beside_environments = "du -sk --exclude env --exclude envs ~ | cut -f1"
    assert int(as_ada(node, beside_environments).stdout) < 300, as_ada(node, "du -d3").stdout

    # Old files leave the cache one by one, which must harm neither old environments nor new ones.
    node.run(f"rm {cached}")
    as_ada(node, "micromamba create --yes --name later python=3.12")
    for name in ("work", "later"):
        as_ada(node, f"micromamba run --name {name} python -c 'import os; open(os.__file__)'")

    host = testinfra.get_host("ssh://gpu01", ssh_config=str(node.work / "ssh_config"))
    check = software_checks.test_python_environments_keep_their_caches_out_of_the_home
    check(host, load(node.work))
    node.run("rm /etc/conda/condarc.d/rackwright.yml")
    with pytest.raises(AssertionError, match="the caches are"):
        check(host, load(node.work))


def test_enroot_comes_by_url_and_checksum_and_gets_the_gpus_that_its_caller_holds(node, web):
    containers = {"enroot": True, "enroot_mirror": web.url, "toolkit": "external"}
    for pin in ENROOT_PINS:
        save(web.served, "not NVIDIA's file", pin.path)
    failed = deploy(node, "containers,enroot", status=1, containers=containers)
    assert f"not {ENROOT_PINS[0].sha256}" in failed["error"]
    node.run("test ! -e /usr/bin/enroot")

    web.add("ours", "enroot", "1", {"usr/bin/enroot": STAND_IN_ENROOT})
    web.add("ours", "enroot+caps", "1", Depends="enroot")
    containers = {"enroot": by_url(web), "toolkit": "external"}
    deploy(node, "containers,enroot", containers=containers)
    assert deploy(node, "containers,enroot", containers=containers)["status"] == "unchanged"
    node.run("command -v squashfuse && command -v fuse-overlayfs")

    def told(image="", user=""):
        return as_ada(node, f"IMAGE_SETS='{image}' USER_SETS='{user}' enroot").output.strip()

    devices, capabilities = "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"
    assert told(f"{devices}=all") == "void unset", "a login node has no GPU"
    add_gpu(node)
    assert told() == "all compute,utility"
    assert told(f"{devices}=void {capabilities}=video") == "all video,compute,utility"
    assert told(f"{devices}=3 {capabilities}=all") == "all all"
    assert told(f"{devices}=all", user=f"{devices}=0") == "0 compute,utility"
    node.run("rm /usr/local/bin/nvidia-container-cli")
    assert told().startswith("unset unset\nthis container gets no CUDA library")
    take_gpu_away(node)
    assert told(f"{devices}=all") == "void unset"


def by_url(web):
    files = sorted((web.served / "ours").iterdir())
    return [{"url": f"{web.url}/ours/{file.name}", "sha256": checksum(file)} for file in files]


@needs_packages
def test_the_real_enroot_starts_an_image_file_with_and_without_a_gpu(node, web):
    (web.served / "ours").mkdir()
    for name in ("enroot.deb", "enroot+caps.deb"):
        shutil.copy(Path(PACKAGES) / name, web.served / "ours")
    deploy(node, "containers,enroot", containers={"enroot": by_url(web), "toolkit": "external"})
    add_gpu(node)
    # The chroot has no registry to import from, so the image's one layer is packed here.
    layer = role_program("enroot", "push_check_image.py").partition("def digest")[0]
    node.run("python3 - >/tmp/layer.tar", stdin=f"{layer}sys.stdout.buffer.write(layer())")
    as_ada(node, "mkdir root; tar -C root -xf /tmp/layer.tar; touch root/etc/{fstab,passwd,group}")
    as_ada(node, "echo PATH=/usr/bin:/bin >root/etc/environment")
    as_ada(node, "mksquashfs root image.sqsh -all-root -comp lzo -noD")

    assert "GPU 0: NVIDIA" in as_ada(node, f"bash {GUIDE}/examples/container.sh").stdout
    start = f"enroot start image.sqsh {SHOW_GPUS}"
    assert as_ada(node, start).stdout.splitlines()[1:] == ["CUDA", "started"]
    scratch = printed_inline(node.run(f"cat {GUIDE}/guide.md").stdout, "--mount $SCRATCH")
    write = f"enroot start {scratch} image.sqsh sh -c 'echo kept >$SCRATCH/file'"
    assert as_ada(node, f"export SCRATCH=$(mktemp -d); {write}; cat $SCRATCH/*").stdout == "kept\n"
    round_trip = role_program("enroot", "container-round-trip.sh").replace(
        'enroot import -o imported.sqsh "$image"', 'cp "$image" imported.sqsh'
    )
    said = as_ada(node, shlex.join(["sh", "-c", round_trip, "-", "/home/ada/image.sqsh", "enroot"]))
    assert "ran in the container\ntmp holds /tmp/rackwright-check." in said.stdout
    take_gpu_away(node)
    assert as_ada(node, start).stdout == "started\n"
