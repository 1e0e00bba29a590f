"""`software.python`, `containers.enroot: true`, and what the lab and the guide make of them."""

import hashlib
import json
import sys

import pytest

from rackwright.blueprints.render import render
from rackwright.common.errors import RackwrightError
from rackwright.inventory.load import check
from rackwright.lab import downloads, places
from rackwright.lab.lifecycle import write_inventory
from rackwright.lab.scale import scale_down
from rackwright.model.containers import ENROOT_PINS, Containers
from rackwright.model.software import MICROMAMBA
from rackwright.roles.guide.pages import pages
from tests.support import ROOT, example, run, save
from tests.unit.hosts import hardware, summaries

MIRROR = "https://mirror.example.org/files/"
RELEASE = "https://github.com/NVIDIA/enroot/releases/download/v4.2.1/"


def fetched(planned, label):
    """The checksums and URLs that a planned change hands to the node."""
    (change,) = (change for change in planned if change.summary.startswith(f"install {label} "))
    return repr(change.steps)


@pytest.mark.parametrize("mirror", [None, MIRROR])
def test_enroot_true_installs_nvidias_release(lab_inventory, plan, mirror):
    lab_inventory["containers"] = {"enroot": True} | ({"enroot_mirror": mirror} if mirror else {})
    steps = fetched(plan("gpu01").planned, "enroot")
    for pin in ENROOT_PINS:
        assert f"{mirror or RELEASE}{pin.path}" in steps and pin.sha256 in steps


def test_enroot_false_is_no_enroot(lab_inventory, cluster_from):
    cluster = cluster_from(lab_inventory | {"containers": {"enroot": False}})
    assert not cluster.section(Containers).is_used


@pytest.mark.parametrize("machine", MICROMAMBA)
def test_micromamba_is_the_one_for_the_nodes_processor(lab_inventory, plan, machine):
    lab_inventory["software"] = {"python": True}
    steps = fetched(
        plan("gpu01", hardware=hardware("20b2", "20b2", machine=machine)).planned, "micromamba"
    )
    assert [name for name, pin in MICROMAMBA.items() if pin.sha256 in steps] == [machine]


@pytest.mark.parametrize(
    ("section", "machine"),
    [({"containers": {"enroot": True}}, "aarch64"), ({"software": {"python": True}}, "ppc64le")],
)
def test_a_processor_without_a_pin_stops_the_deploy(lab_inventory, plan, section, machine):
    lab_inventory |= section
    (blocker,) = plan("login", hardware=hardware("20b2", "20b2", machine=machine)).blockers
    assert machine in blocker.cause


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"containers": {"enroot": "ture"}}, "neither true, false nor a list"),
        (
            {"containers": {"enroot": [{"nam": "enroot"}, {"name": "enroot+caps"}]}},
            "unknown key 'nam'",
        ),
        ({"containers": {"enroot": True}, "os": "rocky-10"}, "no checksum is known"),
        ({"software": {"python": True, "cache_path": "/home/caches"}}, "cannot be kept in"),
        ({"software": {"python": True, "pypi_mirror": "https://a:b@c.org"}}, "without a password"),
    ],
)
def test_mistakes(lab_inventory, mistakes, edit, cause):
    assert cause in mistakes(lab_inventory | edit)[0].cause


def test_pip_and_conda_use_the_proxy_unless_their_mirror_is_direct(
    lab_inventory, cluster_from, tmp_path
):
    lab_inventory["packages"] = {"proxy": "http://proxy:3128", "no_proxy": "mirror.example.org"}
    cluster = cluster_from(lab_inventory | {"software": {"python": True, "pypi_mirror": MIRROR}})
    render(cluster, cluster.nodes, tmp_path / "out")
    pip = (tmp_path / "out/gpu01/etc/xdg/pip/pip.conf").read_text()
    assert f"index-url = {MIRROR}\n" in pip and "proxy" not in pip and "trusted-host" not in pip
    assert "proxy:3128" in (tmp_path / "out/login/etc/conda/condarc.d/rackwright.yml").read_text()
    assert not (tmp_path / "out/head/etc/conda").exists()


def test_only_a_site_with_a_directory_makes_caches_between_deploys(lab_inventory, plan):
    step = "write /etc/rackwright/members.d/20-caches"
    lab_inventory["software"] = {"python": True}
    assert step not in summaries(plan("gpu01", only=["software"]))
    lab_inventory["ldap"] = {"servers": "ldaps://a.org", "base": "dc=a,dc=org", "groups": "hpc"}
    assert step in summaries(plan("gpu01", only=["software"]))


def test_the_directorys_members_get_private_caches(tmp_path):
    members = [{"name": "noor", "account": {"uid": 5001, "gid": 5002}}]
    members.append({"name": "gone", "account": None})
    for _ in range(2):
        program = ROOT / "roles/software/node/member_caches.py"
        run(sys.executable, program, tmp_path, stdin=json.dumps(members))
    ((name, status),) = ((path.name, path.stat()) for path in tmp_path.iterdir())
    assert (name, status.st_uid, status.st_gid, status.st_mode & 0o777) == (
        "noor",
        5001,
        5002,
        0o700,
    )


def test_the_guide_shows_only_what_the_site_has(lab_inventory, cluster_from):
    def examples(**sections):
        files = pages(cluster_from(lab_inventory | sections))
        return {name.removeprefix("examples/"): text for name, text in files.items()}

    bare = examples()
    assert "array.sh" in bare
    assert "enroot" not in bare["guide.md"] and "micromamba" not in bare["guide.md"]
    full = examples(containers={"enroot": True}, software={"python": True})
    new = {"import-image.sh", "container.sh", "venv.sh", "conda.sh", "python-job.sh"}
    assert full.keys() - bare.keys() == new
    assert "enroot start ~/image.sqsh nvidia-smi" in full["container.sh"]
    assert "--container-image" not in full["guide.md"]
    with_pyxis = pages(cluster_from(example("a100-cephfs")))["examples/container.sh"]
    assert "--container-image ~/image.sqsh nvidia-smi" in with_pyxis


def test_the_examples_fit_the_group_with_the_shortest_time_limit(lab_inventory, cluster_from):
    lab_inventory["policy"] = {"groups": {"vision": {"max_time": "20m"}}}
    assert "--time=00:20:00\n" in pages(cluster_from(lab_inventory))["examples/array.sh"]


def test_the_guide_keeps_quiet_about_the_backups_mount(lab_inventory, cluster_from):
    for point in ("/vault", "/data"):
        lab_inventory["mounts"][point] = {"type": "nfs", "server": "nas.example.org"}
    guide = pages(cluster_from(lab_inventory | {"backup": {"to": "/vault/backups"}}))["guide.md"]
    assert "`/data`" in guide and "/vault" not in guide


def test_the_guide_says_which_nodes_have_a_mount(lab_inventory, cluster_from):
    for point, nodes in (("/lustre", "gpu02"), ("/admins", "head")):
        lab_inventory["mounts"][point] = {"type": "external", "nodes": nodes}
    guide = pages(cluster_from(lab_inventory))["guide.md"]
    assert "| `/lustre` | Shared storage, only on `gpu02` |" in guide
    assert "| `/admins` |" not in guide


def test_the_labs_guests_get_the_pinned_files_from_its_host(lab_inventory, tmp_path):
    lab_inventory["containers"] = {"enroot": True, "enroot_mirror": MIRROR}
    lab_inventory["software"] = {"python": True, "conda_mirror": MIRROR}
    loaded = check(save(tmp_path, lab_inventory))
    rehearsal, pins = scale_down(loaded), (*ENROOT_PINS, MICROMAMBA["x86_64"])
    wanted = [(download.url, download.sha256) for download in rehearsal.downloads]
    assert wanted == [(MIRROR + pin.path, pin.sha256) for pin in pins]

    small = write_inventory(rehearsal, tmp_path)
    urls = [source.url for source in small.section(Containers).enroot_packages]
    urls.append(pins[-1].url_at(small.inventory.software.conda_forge))
    assert urls == [f"http://{places.HOST_ADDRESS}/{one.served_as}" for one in rehearsal.downloads]
    assert scale_down(loaded, any_system=True).downloads == []


def test_the_lab_fetches_a_file_once_and_says_how_to_supply_one_by_hand(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    origin, checksum = tmp_path / "a.deb", hashlib.sha256(b"package").hexdigest()
    cached = places.download_cache() / checksum

    def serve():
        downloads.serve([downloads.Download(origin.as_uri(), checksum, "b/a.deb")], tmp_path, print)
        return (tmp_path / "b/a.deb").read_text()

    with pytest.raises(RackwrightError, match="cannot fetch") as caught:
        serve()
    assert f"save it as {cached}" in caught.value.fix
    origin.write_text("another")
    with pytest.raises(RackwrightError, match="has the checksum"):
        serve()
    cached.write_text("damaged")
    origin.write_text("package")
    assert serve() == "package"
    origin.unlink()
    assert serve() == "package"
