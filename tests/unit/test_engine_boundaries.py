"""What the source of the engine may mention. import-linter cannot see attributes or words."""

import ast
import re

from rackwright.deploys import SITE
from tests.support import ROOT

ENGINE = ROOT / "rackwright/engine"
DOCUMENTED_IMPORTS = {
    "pyinfra": {"context"},
    "pyinfra.api.command": {"PyinfraCommand", "StringCommand"},
    "pyinfra.api.config": {"Config"},
    "pyinfra.api.exceptions": {"ConnectError", "PyinfraError"},
    "pyinfra.api.facts": {"FactBase"},
    "pyinfra.api.host": {"Host"},
    "pyinfra.api.inventory": {"Inventory"},
    "pyinfra.api.operation": {"add_op", "operation"},
    "pyinfra.api.operations": {"run_ops"},
    "pyinfra.api.state": {"BaseStateCallback", "State"},
}
DOCUMENTED_ATTRIBUTES = {
    "host": {"connect", "data", "get_fact", "log", "name", "run_shell_command", "state"},
    "state": {"add_callback_handler", "inventory"},
}


def uses_of_pyinfras_internals(source):
    nodes = list(ast.walk(ast.parse(source)))
    uses_pyinfra = False
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name.startswith("pyinfra"))
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("pyinfra"):
            uses_pyinfra = True
            yield from {a.name for a in node.names} - DOCUMENTED_IMPORTS.get(node.module, set())
    for node in nodes:
        if uses_pyinfra and isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value).rpartition(".")[2]
            if owner in DOCUMENTED_ATTRIBUTES and node.attr not in DOCUMENTED_ATTRIBUTES[owner]:
                yield f"{owner}.{node.attr}"


def test_one_module_touches_pyinfras_internals():
    files = [file for top in ("rackwright", "roles") for file in (ROOT / top).rglob("*.py")]
    found = {
        file: uses for file in files if (uses := [*uses_of_pyinfras_internals(file.read_text())])
    }
    assert found.pop(ENGINE / "pyinfra_internals.py")
    assert found == {}


# Many roles have a plain word for a name, such as base or logs. Those may appear in prose.
PRODUCTS = re.compile(
    r"(?i)slurm|munge|kube|etcd|containerd|nvidia|infiniband|selinux|ldap|enroot|prometheus"
    r"|grafana|mariadb|\bnfs|\b(gres|sinfo|squeue|scontrol)\b"
)


def test_the_engine_names_no_role():
    for file in ENGINE.glob("*.py"):
        source = re.sub(r"Phase\.[A-Z_]+", "Phase", file.read_text())
        assert [line for line in source.splitlines() if PRODUCTS.search(line)] == [], file
        constants = [n.value for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Constant)]
        assert [value for value in constants if value in SITE] == [], file
