"""The header line names the file's role, and its wording is never worth a restart."""

import base64
import dataclasses
import re

import pytest

from rackwright.engine.session import Session, visible
from rackwright.rolekit.templates import HEADER, with_role_in_header
from tests import snapshot
from tests.support import save


def headed_files(changes):
    for change in changes:
        for kind, step in change.steps:
            if kind == "write" and b"Managed by rackwright" in base64.b64decode(step["data"])[:400]:
                yield change.role, step


@pytest.mark.parametrize("inventory", snapshot.INVENTORIES, ids=lambda folder: folder.name)
def test_the_first_releases_header_is_replaced_with_no_restart_or_drain(
    inventory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    cluster = snapshot.load_copy(inventory)
    for node in cluster.group_leaders:
        declared = Session(cluster, sudo_password="unused").run_for(node.name)
        fresh = snapshot.planned_for(cluster, node, snapshot.bare_host(declared, True))
        deployed = dataclasses.replace(snapshot.deployed_host(fresh), job_ids=["7"])
        # Some files depend on what the first deploy has made, such as the accounts.
        second = snapshot.planned_for(cluster, node, deployed)
        paths, reworded = dict(deployed.paths), set()
        for role, step in headed_files([*fresh.planned, *second.planned]):
            path, data = step["path"], base64.b64decode(step["data"])
            assert f"Managed by rackwright, role {role}.".encode() in data, path
            old = data.replace(f", role {role}.".encode(), b".", 1)
            paths[path] = snapshot.file_state(step, old)._replace(text=None)
            reworded.add(f"update the header line of {path}")

        after = snapshot.planned_for(cluster, node, dataclasses.replace(deployed, paths=paths))
        news = {c.summary for c in visible(after.planned)} - {c.summary for c in second.planned}
        assert reworded and news - {"reload systemd"} == reworded
        assert set(after.blockers) <= set(second.blockers)


def test_a_private_file_gets_its_new_header_and_its_daemon_runs_on(simulation):
    head, path = simulation.world.head, "/etc/slurm/slurmdbd.conf"
    wanted, started = head.text(path), dict(head.started)
    head.write(path, re.sub("rackwright, role .*", "rackwright. Any other words.", wanted))
    simulation.wait(100)
    assert simulation.command("deploy")["changes"] == 1
    assert (head.text(path), head.started) == (wanted, started)

    head.write(path, wanted + "DebugLevel=debug\n")
    simulation.command("deploy")
    assert head.started["slurmdbd"] > started["slurmdbd"]


@pytest.mark.parametrize(
    ("text", "signed"),
    [
        (
            "#!/bin/sh\n# Managed by rackwright. Hi.\n",
            "#!/bin/sh\n# Managed by rackwright, role r. Hi.\n",
        ),
        ("Motd=Managed by rackwright.\n", None),
        ("a\nb\nc\nd\n# Managed by rackwright.\n", None),
    ],
)
def test_only_a_comment_near_the_top_is_a_header(text, signed):
    assert with_role_in_header(text, "r") == (signed or text)


def test_the_name_of_a_sites_role_stays_inside_the_comment(lab_inventory, cluster_from, tmp_path):
    code = "from rackwright.api import File\n"
    code += f"def declare(cluster, node):\n    yield File('/etc/own', {HEADER!r})\n"
    save(tmp_path / "my-own -->\\1", code, "__init__.py")
    cluster = cluster_from(lab_inventory | {"site_roles": ["my-own -->\\1"]})
    _, file = Session(cluster).run_for("head").blueprint.entries["path:/etc/own"]
    assert file.content.startswith("# Managed by rackwright, role my-own_1. ")
