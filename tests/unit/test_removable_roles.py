"""A role's folder and its name in deploys/ are all that there is of it."""

import json
import os
import re
import shutil
import sys

import pytest
import yaml

from tests.support import ROOT, run, save

# The role, the keys that go with it, and a word that only it puts on a node.
ROLES = [
    ("grafana", ("monitoring", "grafana"), "grafana"),
    ("registry", ("registry",), "head:5000"),
    ("file_browser", ("access", "file_browser_port"), "9443"),
]


@pytest.mark.parametrize(("role", "key", "word"), ROLES, ids=[row[0] for row in ROLES])
def test_the_product_works_without_the_role(tmp_path, role, key, word):
    code = shutil.copytree(ROOT / "rackwright", tmp_path / "code/rackwright")
    shutil.rmtree(code / "roles" / role)
    order = code / "deploys/__init__.py"
    order.write_text(re.sub(f'"{role}",? ?', "", order.read_text()))

    def python(*argv, status=0):
        there = {"cwd": code.parent, "env": os.environ | {"PYTHONPATH": str(code.parent)}}
        return run(sys.executable, *argv, status=status, **there)

    site = yaml.safe_load((ROOT / "tests/sites/everything/cluster.yaml").read_text())
    refusal = python("-m", "rackwright", "check", save(tmp_path, site), status=1).stderr
    assert f"unknown key '{key[-1]}'" in refusal

    del (site[key[0]] if key[1:] else site)[key[-1]]
    python("-m", "rackwright", "render", save(tmp_path, site), "--out", tmp_path / "out")
    written = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(written) > 500
    assert [path for path in written if word in path.read_text()] == []

    # Every command's code still loads, and the lab can still make a rehearsal of the cluster.
    loaded = json.loads(python("-c", LOAD_THE_REST, tmp_path).stdout)
    assert role not in loaded["roles"] and "head" in loaded["guests"]


LOAD_THE_REST = """
import importlib, json, pkgutil, sys
from rackwright import cli
from rackwright.inventory.load import check
from rackwright.inventory.schema import schema_text
from rackwright.lab.scale import scale_down

for module in pkgutil.iter_modules(cli.__path__, "rackwright.cli."):
    importlib.import_module(module.name)
schema_text()
loaded = check(sys.argv[1])
roles = [role.name for role in loaded.cluster.roles]
print(json.dumps({"roles": roles, "guests": [g.name for g in scale_down(loaded, 1).guests]}))
"""
