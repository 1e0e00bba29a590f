"""docs/api.md is the promise: each name on it works, and it has all that our own roles use."""

import ast
import functools
import importlib
import re
from types import ModuleType

from rackwright import api
from tests.support import ROOT


def documented():
    """Names such as File and storage.place_of."""
    page = (ROOT / "docs/api.md").read_text()
    flat, modules = page.split("## Names")[1].split("## Modules")
    names = set(re.findall(r"`(\w+)`", flat))
    for module, members in re.findall(r"(?m)^\| `(\w+)` \|.*\|(.*)\|$", modules):
        names |= {module} | {f"{module}.{name}" for name in re.findall(r"`(\w+)`", members)}
    return names


def used_by_roles():
    """Each thing that a role takes from the rest of rackwright, as its module and its name."""
    for file in (ROOT / "roles").glob("*/*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        for source in (node for node in nodes if isinstance(node, ast.ImportFrom)):
            if not re.match(r"rackwright(?!\.roles)", source.module):
                continue
            for alias in source.names:
                module = importlib.import_module(source.module)
                value = getattr(module, alias.name)
                if not isinstance(value, ModuleType):
                    yield module, alias.name
                    continue
                for node in nodes:
                    owner = (
                        getattr(node, "value", None) if isinstance(node, ast.Attribute) else None
                    )
                    if getattr(owner, "id", None) == (alias.asname or alias.name):
                        yield value, node.attr


def test_the_page_lists_what_is_offered_and_each_name_is_there():
    names = documented()
    assert {name for name in names if "." not in name} == set(api.__all__)
    for name in names:
        assert functools.reduce(getattr, name.split("."), api) is not None


def test_all_that_our_roles_use_is_offered():
    names, used = documented(), set(used_by_roles())
    assert len(used) > 200

    def is_offered(module, name):
        if name in names and getattr(api, name) is getattr(module, name):
            return True
        topic = module.__name__.rpartition(".")[2]
        return f"{topic}.{name}" in names and getattr(api, topic) is module

    assert [f"{m.__name__}.{name}" for m, name in used if not is_offered(m, name)] == []
