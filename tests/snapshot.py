"""Writes down every resource and planned change of every example: python -m tests.snapshot FOLDER

Run it before and after a change that should alter nothing, and compare the folders with `diff -r`.
"""

import base64
import contextlib
import dataclasses
import enum
import hashlib
import re
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import yaml

from rackwright.agent.header import digest_apart_from_header
from rackwright.api import File, RackwrightError, load
from rackwright.engine import planning
from rackwright.engine.session import Session
from rackwright.rolekit.observed import Account, GroupEntry, PathState, Unit
from rackwright.rolekit.resources import Group, Service, User
from tests.support import ROOT
from tests.unit.hosts import fresh_host

INVENTORIES = [*sorted((ROOT / "inventories").iterdir()), ROOT / "tests/sites/everything"]
NOW = 1_800_000_000


class FixedVault:
    """Has every secret, with the same value each time."""

    id, rotations, file = "fixed", 0, Path("secrets.json")

    def __init__(self, names):
        self.names = sorted(names)

    def get(self, name):
        return hashlib.sha256(name.encode()).hexdigest().encode()


def planned_for(cluster, node, observed):
    session = Session(cluster, sudo_password="unused")
    run = session.run_for(node.name)
    session.vault = FixedVault(secret.name for secret in run.blueprint.secrets())
    session.observe(run, observed, look_for_blockers=True)
    return run


def bare_host(run, probes_answer):
    """The node before its first deploy. Its probes all find nothing, or all fail."""
    asked = planning.read_request(run.blueprint, 30)["probes"]
    system = run.node.system
    unknown = asked.keys() - fresh_host().probes.keys() if probes_answer else ()
    probes = {name: _nothing_found(name) for name in unknown}
    return fresh_host(os_id=system.id, os_version=system.version, probes=probes)


def _nothing_found(probe):
    if probe.startswith("task folders"):
        return "{}"
    return "0" if "retired" in probe else ""


def deployed_host(run):
    """The node once the planned files, accounts and units are in place, as the agent reads it."""
    paths, manifest = {}, {"managed": {}}
    for kind, step in (step for change in run.planned for step in change.steps):
        if kind == "write":
            paths[step["path"]] = file_state(step, base64.b64decode(step["data"]))
        elif kind == "directory":
            paths[step["path"]] = PathState("directory", *_access(step), None, None)
        elif kind == "note":
            manifest["managed"] |= step["edits"].get("managed", {})
            manifest |= {k: v for k, v in step["edits"].items() if not isinstance(v, dict)}
    for _, file in run.blueprint.of_type(File):
        if file.path in paths:
            paths[file.path] = paths[file.path]._replace(text=None)
    wanted = run.blueprint.of_type
    accounts = {
        u.name: Account(u.uid, u.uid, u.full_name, u.home, u.shell, False, u.expires)
        for _, u in wanted(User)
    }
    groups = {user.name: GroupEntry(user.uid, []) for _, user in wanted(User)}
    groups |= {group.name: GroupEntry(group.gid, [*group.members]) for _, group in wanted(Group)}
    return dataclasses.replace(
        run.observed,
        paths=paths,
        manifest=manifest,
        accounts=run.observed.accounts | accounts,
        groups=groups,
        packages=dict.fromkeys(planning.read_request(run.blueprint, 30)["packages"], "1"),
        units={service.unit: Unit(True, True) for _, service in wanted(Service)},
    )


def edited_host(deployed):
    """Somebody has overwritten every file, and a job is running."""
    paths = {
        path: file_state(state._asdict(), b"edited\n") if state.kind == "file" else state
        for path, state in deployed.paths.items()
    }
    return dataclasses.replace(deployed, paths=paths, job_ids=["7"])


def _access(step):
    return step["mode"], step["owner"], step["group"]


def file_state(step, data):
    digests = hashlib.sha256(data).hexdigest(), digest_apart_from_header(data)
    return PathState("file", *_access(step), digests[0], data.decode(), digests[1])


def _plain(value):
    """Fields go by position, so that a renamed one makes no difference."""
    if isinstance(value, enum.Enum):
        return value.name
    if dataclasses.is_dataclass(value):
        return {
            position: _plain(item)
            for position, field in enumerate(dataclasses.fields(value))
            if (item := getattr(value, field.name)) != field.default and not callable(item)
        }
    if isinstance(value, dict):
        return {key: _plain(_decoded(key, item)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, int):
        return value
    # The role's name in a header line is no difference.
    text = re.sub(r"(Managed by rackwright), role [\w-]+", r"\1", str(value))
    return text.splitlines() if "\n" in text.strip() else text


def _decoded(key, item):
    return base64.b64decode(item).decode() if key in ("data", "stdin") else item


def _plan(run):
    fields = ("phase", "role", "summary", "reason", "steps", "notifies", "needs_drain", "hint")
    changes = [{name: getattr(change, name) for name in fields} for change in run.planned]
    return {"changes": changes, "blockers": run.blockers, "effects": run.effects}


def snapshot(cluster, node):
    declared = Session(cluster, sudo_password="unused").run_for(node.name)
    found = {"resources": declared.blueprint.entries}
    for probes_answer in (True, False):
        fresh = planned_for(cluster, node, bare_host(declared, probes_answer))
        deployed = deployed_host(fresh)
        states = {"fresh": fresh.observed, "deployed": deployed, "edited": edited_host(deployed)}
        for name, observed in states.items():
            title = f"{name}, probes {'answer' if probes_answer else 'fail'}"
            try:
                found[title] = _plan(planned_for(cluster, node, observed))
            except RackwrightError as error:
                found[title] = error.cause
    return _plain(found)


def load_copy(inventory):
    """Copies the inventory to the current folder, beside the secrets.json that a backup holds."""
    folder = Path(shutil.copytree(inventory, inventory.name))
    (folder / "secrets.json").write_text('{"format": 1, "id": "", "key_id": "", "secrets": {}}')
    return load(folder)


def main(out):
    out.mkdir(parents=True, exist_ok=True)
    for inventory in INVENTORIES:
        cluster = load_copy(inventory)
        for node in cluster.group_leaders:
            found = snapshot(cluster, node)
            text = yaml.dump(found, Dumper=yaml.CSafeDumper, width=10_000)
            (out / f"{inventory.name}.{node.name}.yaml").write_text(text)


if __name__ == "__main__":
    out = Path(sys.argv[1]).absolute()
    stopped_clock = mock.patch("time.time", return_value=NOW)
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work), stopped_clock:
        main(out)
