"""The head's history of deploys, on the simulated cluster, with real git and SQLite."""

import json
import shutil
import sqlite3

import pytest

from rackwright.engine.vault import Vault
from rackwright.history import snapshot
from rackwright.inventory import load
from rackwright.roles.backup import protocol
from tests.support import run, save
from tests.unit.simulation import ssh
from tests.unit.simulation.cluster import INVENTORY, slurm_setting
from tests.unit.simulation.world import UNPARSABLE

FILE = "/var/lib/rackwright/history.sqlite"


def git(folder, *words):
    return run("git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@b", *words).stdout


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "edit")
    return git(folder, "rev-parse", "HEAD").strip()


class Admin:
    """Somebody with a checkout of their own."""

    def __init__(self, name, simulation, monkeypatch, capsys):
        self.name, self.simulation, self.patch, self.capsys = name, simulation, monkeypatch, capsys
        self.site = simulation.folder / name
        shutil.copytree(simulation.site, self.site)

    def set(self, **settings):
        save(self.site, INVENTORY | {"slurm": {"settings": settings}})

    def warnings(self, verb, *flags):
        self.patch.setenv("SUDO_USER", self.name)
        self.capsys.readouterr()
        assert self.simulation.command(verb, *flags, site=self.site)["ok"]
        said = self.capsys.readouterr().err
        return said[said.index("warning") :] if "warning" in said else ""


@pytest.fixture
def admin(simulation, monkeypatch, capsys):
    return lambda name: Admin(name, simulation, monkeypatch, capsys)


def test_each_deploy_is_kept_with_how_it_ended(simulation, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ada")
    simulation.command("deploy")
    simulation.edit(**slurm_setting("MaxJobCount=5000"))
    first = commit(simulation.site)
    simulation.command("deploy")
    simulation.edit(**slurm_setting(UNPARSABLE))
    simulation.command("deploy", "--limit", "head,n1")

    failed, edit, idle, _ = simulation.command("history")["deploys"]
    assert [one["outcome"] for one in (idle, edit, failed)] == ["unchanged", "changed", "failed"]
    assert edit["who"].startswith("ada@") and edit["started"] <= edit["ended"]
    assert (idle["commit"], edit["commit"], failed["commit"]) == (None, first, first)
    assert (edit["has_uncommitted_edits"], failed["has_uncommitted_edits"]) == (False, True)
    assert (edit["limit"], failed["limit"]) == (None, "head,n1")
    assert edit["files"] == ["cluster.yaml", "kernel/__init__.py"]

    shown = simulation.command("history", "--show", "3")
    assert "\n+    MaxJobCount: '5000'" in shown["diff"] and "kernel/" not in shown["diff"]
    assert {"hosts": "head,n[1-2]", "summary": "update /etc/slurm/slurm.conf"} in shown["changes"]
    assert "not a number" in simulation.command("history", "--show", "4")["problems"][0]["cause"]
    assert "no deploy 5" in simulation.command("history", "--show", "5")["error"]["cause"]


def test_a_deploy_whose_end_nobody_saw_is_unfinished(simulation):
    simulation.edit(**slurm_setting("MaxJobCount=5000"))
    fault = simulation.fault_in(["deploy"], "head", "write /etc/slurm/slurm.conf", ssh.DIES)
    assert not simulation.command("deploy", fault=fault)["ok"]
    last = simulation.command("history")["deploys"][0]
    assert (last["number"], last["outcome"], last["ended"]) == (2, "unfinished", None)


def test_a_plan_and_a_blocked_deploy_leave_no_trace(simulation):
    before = simulation.world.head.path(FILE).read_bytes()
    simulation.edit(partitions={"main": {"nodes": "n[1-2]"}})
    assert not simulation.command("plan")["ok"] and not simulation.command("deploy")["ok"]
    assert simulation.world.head.path(FILE).read_bytes() == before


@pytest.mark.parametrize("damage", ["junk", "newer"])
def test_a_history_that_cannot_be_used_is_named_and_stops_no_deploy(simulation, capsys, damage):
    file = simulation.world.head.path(FILE)
    if damage == "junk":
        file.write_text("junk" * 100)
    else:
        sqlite3.connect(file).execute("PRAGMA user_version = 2").connection.close()
    before = file.read_bytes()
    simulation.edit(**slurm_setting("MaxJobCount=5000"))
    assert simulation.command("deploy")["changes"]
    said = capsys.readouterr().err
    assert "it is not known whether" in said and "has not recorded its end" in said
    assert "history.sqlite" in simulation.command("history")["error"]["cause"]
    assert file.read_bytes() == before


def test_backups_cover_it(lab_inventory, cluster_from):
    assert FILE in protocol.request(cluster_from(lab_inventory))["records"]


@pytest.mark.parametrize("uses_git", [False, True])
def test_an_older_checkout_is_told_whose_change_it_would_revert(simulation, admin, uses_git):
    if uses_git:
        commit(simulation.site)
    ada, grace = admin("ada"), admin("grace")
    ada.set(MaxJobCount=5000)
    assert ada.warnings("deploy") == ""
    grace.set(MaxArraySize=50)
    for verb in ("plan", "deploy"):
        said = grace.warnings(verb)
        assert "deploy 2 by ada@" in said and "cluster.yaml: - MaxJobCount: 5000" in said
        assert "deploy 1" not in said
    assert "MaxJobCount" not in simulation.world.head.config

    grace.set(MaxArraySize=60)
    assert grace.warnings("plan") == ""
    assert "deploy 3 by grace@" in ada.warnings("plan")
    ada.set(MaxJobCount=5000, MaxArraySize=50)
    assert "MaxArraySize" not in ada.warnings("plan")


def test_a_folder_that_was_committed_only_after_its_deploy_is_up_to_date(simulation, admin):
    commit(simulation.site)
    ada = admin("ada")
    save(ada.site, (ada.site / "cluster.yaml").read_text().replace("memory: 2G", "memory: 3G"))
    assert ada.warnings("plan") == ""


def test_a_deploy_to_some_nodes_does_not_silence_the_warning(admin):
    ada, grace = admin("ada"), admin("grace")
    ada.set(MaxJobCount=5000)
    ada.warnings("deploy")
    assert "by ada@" in grace.warnings("deploy", "--limit", "n2")
    assert "by ada@" in grace.warnings("plan")


def test_editing_a_line_that_came_by_git_is_no_revert(simulation, admin):
    first = commit(simulation.site)
    ada, grace = admin("ada"), admin("grace")
    ada.set(MaxJobCount=5000)
    ada.warnings("deploy")
    commit(ada.site)
    git(grace.site, "pull", "-q", ada.site)
    grace.set(MaxJobCount=6000)
    commit(grace.site)
    assert grace.warnings("deploy") == ""

    git(grace.site, "checkout", "-q", first)
    assert "deploy 3 by grace@" in grace.warnings("plan")


@pytest.mark.parametrize("commits_first", [False, True])
def test_another_admins_going_back_is_not_undone_in_silence(simulation, admin, commits_first):
    commit(simulation.site)
    ada, grace = admin("ada"), admin("grace")
    ada.set(MaxJobCount=5000)
    commit(ada.site)
    ada.warnings("deploy")
    git(grace.site, "pull", "-q", ada.site)
    grace.warnings("history", "--show", "1", "--out", str(grace.site))
    if commits_first:
        commit(grace.site)
    grace.warnings("deploy")
    assert "deploy 3 by grace@" in ada.warnings("plan")


def test_a_line_that_was_moved_counts(simulation, admin):
    def limit(checkout, first, second):
        partitions = {"main": {"nodes": "n[1-2]", "default": True}, "old": {"nodes": "n1"}}
        partitions["main"]["max_time"], partitions["old"]["max_time"] = first, second
        save(checkout.site, INVENTORY | {"partitions": partitions})

    ada, grace = admin("ada"), admin("grace")
    for one in (ada, grace):
        limit(one, "2h", "3h")
    grace.warnings("deploy")
    limit(ada, "3h", "2h")
    ada.warnings("deploy")
    assert "deploy 3 by ada@" in grace.warnings("plan")


def test_an_inventory_with_a_gap_comes_back_whole_from_git(simulation):
    file = simulation.site / "cluster.yaml"
    file.write_text(first := f"{file.read_text()}# the BMC's password: hunter2\n")
    commit(simulation.site)
    simulation.command("deploy")
    file.write_text(f"{first}# more\n")
    commit(simulation.site)
    assert simulation.command("history", "--out", str(simulation.site))["gaps"] == []
    assert file.read_text() == first


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_file_in_any_encoding_has_its_diff_and_its_warning(simulation, admin, encoding):
    ada, grace = admin("ada"), admin("grace")
    ada.set(MaxJobCount=5000)
    file = ada.site / "cluster.yaml"
    file.write_bytes(f"# Adá\n{file.read_text()}".encode(encoding))
    ada.warnings("deploy")
    diff = simulation.command("history", "--show", "2")["diff"]
    assert "\n+# Adá\n" in diff and "\n+    MaxJobCount: 5000" in diff
    assert "cluster.yaml: - MaxJobCount: 5000" in grace.warnings("plan")


def test_an_earlier_inventory_comes_back_with_its_rosters_and_deploys(simulation, tmp_path):
    site, roster = simulation.site, "user,full_name\r\nada,Adá\r\n".encode("utf-16")
    (site / "staff.csv").write_bytes(roster)
    simulation.edit(roster=["staff.csv"], mounts={"/home": {"type": "local"}})
    wanted = (site / "cluster.yaml").read_bytes()
    simulation.command("deploy", "--only", "slurm")
    (site / "staff.csv").write_text("user\ngrace\n")
    simulation.edit(**slurm_setting("MaxJobCount=5000"))
    assert simulation.command("deploy")["ok"]

    copy = tmp_path / "copy"
    assert simulation.command("history", "--show", "2", "--out", str(copy))["gaps"] == []
    assert (copy / "cluster.yaml").read_bytes() == wanted
    assert (copy / "staff.csv").read_bytes() == roster
    assert (copy / "secrets.json").read_bytes() == (site / "secrets.json").read_bytes()

    in_use = (site / "cluster.yaml").read_bytes()
    refused = simulation.command("history", "--show", "2", "--out", str(site))["error"]
    assert "staff.csv is neither in the history nor in git" in refused["cause"]
    assert (site / "cluster.yaml").read_bytes() == in_use

    assert simulation.command("history", "--show", "1", "--out", str(site))["ok"]
    assert simulation.command("deploy")["changes"]
    assert "MaxJobCount" not in simulation.world.head.config and simulation.world.jobs


SECRETIVE = """\
name: lab   # the admin's password: hunter2
nodes: [{names: a, roles: [head]}]
users: {compass: {uid: 2001, full_name: Jörg}}
roster: [{file: class.csv, columns: {Password: ignore}}]
files:
  /etc/private:
    mode: 0600
    text: |
      hunter3
  /etc/licence: {from: licence, mode: 0640}
  /etc/app.conf: {from: app.conf}
  /etc/copy: {text: &stored hunter6}
  /etc/motd: {text: *stored}
  /etc/mirror: {text: "https://ada:hunter7@example.org"}
  /etc/issue: {from: ../issue}
"""


def test_no_secret_goes_in_and_a_gap_cannot_be_deployed(tmp_path, mistakes):
    site = tmp_path / "site"
    texts = {
        "licence": "hunter4",
        "app.conf": "AWS_SECRET_ACCESS_KEY=hunter5",
        "../issue": "Welcome",
    }
    for name, text in (texts | {"class.csv": "sep=;\nuser;Password\nbo;hunter8\n"}).items():
        save(site, text, name)
    taken = snapshot.take(load.load(save(site, SECRETIVE)), "deploy", ["hunter6", "head"])
    stored = b"".join(taken.contents.values()).decode()
    assert "hunter" not in stored + json.dumps(taken.deploy.facts)
    assert "roles: [head]" in stored
    assert "Welcome" in stored and "compass: {uid: 2001, full_name: Jörg}" in stored
    assert {*taken.deploy.files} == {"cluster.yaml", "class.csv", *texts}
    cut = "\n".join(taken.deploy.lines_of("cluster.yaml", taken.contents))
    (finding,) = mistakes(cut)
    assert "left-out-of-the-history" in finding.cause


def test_the_head_holds_none_of_the_clusters_secrets(simulation):
    vault = Vault(load.load(simulation.site))
    save(simulation.site / "kernel", vault.texts["munge_key"], "pasted.txt")
    save(simulation.site / "kernel", vault.key_file.read_text(), "key.txt")
    simulation.command("deploy")
    diff = simulation.command("history", "--show", "2")["diff"]
    assert diff.count(".txt has changed (not shown") == 2
    assert simulation.world.head.path(FILE).stat().st_mode & 0o777 == 0o600
