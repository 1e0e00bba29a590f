import json
import os
import shutil
import socket

import jsonschema
import pytest
import yaml

from rackwright.api import RackwrightError, load
from rackwright.engine.vault import Vault
from rackwright.inventory.schema import schema_text
from tests.support import EXAMPLES, ROOT, example, rackwright, rackwright_json, run, save


@pytest.mark.parametrize("name", EXAMPLES)
def test_init_writes_a_valid_site_once(cli, tmp_path, name):
    assert cli("init", tmp_path, "--example", name)[0] == 0
    assert cli("check", tmp_path)[0] == 0
    schema = json.loads((tmp_path / "cluster.schema.json").read_text())
    jsonschema.validate(yaml.safe_load((tmp_path / "cluster.yaml").read_text()), schema)
    workflow = yaml.safe_load((tmp_path / ".github/workflows/rehearse.yml").read_text())
    assert {"run": "sudo rackwright lab up ."} in workflow["jobs"]["rehearse"]["steps"]

    (tmp_path / "cluster.yaml").write_text("mine")
    assert cli("init", tmp_path)[0] == 1
    assert (tmp_path / "cluster.yaml").read_text() == "mine"


def test_the_schema_underlines_a_misspelt_key(lab_inventory):
    lab_inventory["nodes"][0]["adress"] = "10.0.0.1"
    with pytest.raises(jsonschema.ValidationError, match="adress"):
        jsonschema.validate(lab_inventory, json.loads(schema_text()))


def test_exit_statuses_and_json(tmp_path):
    file = save(tmp_path, "name: a\nnodes:\n  - names: n\n")
    assert f"{file}:2: error: nodes: no node has" in rackwright("check", file, status=1).stderr
    (problem,) = rackwright_json("check", file, status=1)["problems"]
    assert (problem["file"], problem["line"]) == (str(file), 2)
    assert "cannot read" in rackwright("check", tmp_path / "none", status=1).stderr
    rackwright("check", status=2)


def test_render_replaces_only_its_own_output(cli, tmp_path):
    site, out = ROOT / "inventories/lab", tmp_path / "out"
    cli("render", site, "--out", out)
    (out / "notes").write_text("mine")
    assert cli("render", site, "--out", out, "--limit", "login")[0] == 0
    assert {path.name for path in out.glob("[!.]*")} == {"login", "notes"}
    assert "did not write" in cli("render", site, "--out", tmp_path)[2]
    assert "no node gpu09" in cli("render", site, "--out", out, "--limit", "gpu09")[2]


def test_unreachable_nodes_are_named_and_no_secret_is_made(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nodes = [{"names": "solo", "roles": "head", "address": "127.0.0.1"}]
        (tmp_path / "ssh_config").touch()
        ssh = {"port": closed.getsockname()[1], "config": "ssh_config"}
        save(tmp_path, {"name": "a", "nodes": nodes, "ssh": ssh})
        assert "solo  unreachable" in rackwright("deploy", tmp_path, "-y", status=1).stdout
        checks = rackwright_json("verify", tmp_path, status=1)
    assert (checks["passed"], checks["failed"]) == (0, 1)
    assert checks["skipped"] > 5
    assert not (tmp_path / "secrets.json").exists()


def test_secrets_are_made_once_and_kept_encrypted(tmp_path):
    cluster = load(save(tmp_path, example()))
    stale, vault = Vault(cluster), Vault(cluster)
    vault.generate(["munge_key"])
    key = vault.get("munge_key")
    stale.generate(["munge_key", "database_password"])
    assert Vault(cluster).get("munge_key") == key
    assert {path.name for path in tmp_path.iterdir()} == {"cluster.yaml", "secrets.json"}
    assert key not in vault.file.read_bytes()
    assert vault.key_file.stat().st_mode & 0o777 == 0o600
    assert vault.redact(f"near '{key.decode()}'") == "near '<secret munge_key>'"


def test_a_lost_key_or_a_damaged_store_replaces_nothing(tmp_path):
    cluster = load(save(tmp_path, example()))
    vault = Vault(cluster)
    vault.generate(["munge_key"])
    stored = vault.file.read_text()
    vault.key_file.unlink()
    with pytest.raises(RackwrightError, match="is not at"):
        Vault(cluster).generate(["database_password"])
    assert vault.file.read_text() == stored
    vault.file.write_text("<<<<<<< HEAD\n" + stored)
    with pytest.raises(RackwrightError, match="damaged"):
        Vault(cluster)


def test_secrets_set(tmp_path):
    cluster = load(save(tmp_path, example("a100-cephfs")))
    done = rackwright("secrets", "set", "ceph_key_aurora", stdin="s3cret\r\n", cwd=tmp_path)
    assert Vault(cluster).get("ceph_key_aurora") == b"s3cret"
    assert "s3cret" not in done.output + rackwright("secrets", "list", tmp_path).output
    assert "did you mean" in rackwright("secrets", "set", "sudo_pasword", tmp_path, status=1).stderr
    Vault(cluster).generate(["munge_key"])
    assert "--replace" in rackwright("secrets", "set", "munge_key", tmp_path, status=1).stderr


@pytest.mark.skipif(not shutil.which("vagrant"), reason="Vagrant is not installed")
def test_the_vagrantfile_validates_and_reads_the_inventory(tmp_path):
    def validate(site, status):
        folders = {name: str(tmp_path / name) for name in ("VAGRANT_HOME", "VAGRANT_DOTFILE_PATH")}
        variables = {"RACKWRIGHT_INVENTORY": str(site), "VAGRANT_CHECKPOINT_DISABLE": "1"}
        argv = ("vagrant", "validate", "--ignore-provider")
        return run(*argv, cwd=ROOT, env=os.environ | folders | variables, status=status).output

    assert "validated successfully" in validate(ROOT / "inventories/per-gpu", 0)
    assert list(load(tmp_path / "VAGRANT_DOTFILE_PATH/rackwright").by_name) == [
        "front",
        "md1",
        "md2",
    ]
    assert "'nodes' is missing" in validate(save(tmp_path, "name: a\n"), 1)
