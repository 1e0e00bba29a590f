"""The one way from Slurm's files to an inventory and its report."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rackwright.adoption import document, head, nodes, partitions, records, settings
from rackwright.adoption.gres import GresConf
from rackwright.adoption.ledger import Ledger
from rackwright.adoption.syntax import Line, Reader, Setting
from rackwright.blueprints.role import builtin_roles
from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError, quoted, suggest
from rackwright.inventory.findings import Finding, InventoryError
from rackwright.inventory.load import FILE_NAME, check, inventory_model
from rackwright.model import Cluster
from rackwright.model.systems import SYSTEMS

# So that a first deploy leaves alone what slurm.conf does not describe.
_CAUTIOUS = {
    "mounts": {"/home": {"type": "local"}},
    "nvidia": {"driver": "external"},
    "scratch": {"private_tmp": False},
}


@dataclass(frozen=True)
class Imported:
    text: str
    fates: dict[Setting, str]
    notes: list[Finding]
    # What `check` says about the text.
    problems: list[Finding]

    @property
    def ok(self) -> bool:
        return all(problem.warning for problem in self.problems)


def convert(
    slurm_conf: Path,
    gres_conf: Path | None = None,
    system: str = "debian-13",
    passwd: Path | None = None,
) -> Imported:
    """Raises InventoryError, with the line, for a file that cannot be read."""
    if system not in SYSTEMS:
        cause = f"{quoted(system)} is not a known operating system"
        raise RackwrightError(cause, suggest(system, SYSTEMS))
    ledger, release = Ledger(slurm_conf), SYSTEMS[system].slurm
    lines, gres_lines = _read(slurm_conf, gres_conf, ledger)
    general = _cluster_wide(lines, ledger)
    known = nodes.by_name(lines, ledger)
    controller = head.find_head(general, set(known), ledger)
    sets = partitions.node_sets(lines, known, ledger)
    rest = [s for s in general if s.name not in (*head.KEYS, "clustername")]
    slurm, fields = settings.section(rest, _blank(controller, system), passwd, ledger)
    if (exempt := slurm["settings"].get("SuspendExcNodes")) and sets:
        items = (hostlist.compress(sets[i]) if i in sets else i for i in exempt.split(","))
        slurm["settings"]["SuspendExcNodes"] = ",".join(items)
    inventory: dict[str, Any] = {
        "name": _name(general, ledger),
        "os": system,
        "nodes": nodes.groups(known, controller, GresConf(gres_lines, ledger), release, ledger),
        "out_of_service": nodes.out_of_service(lines, known, ledger),
        "partitions": partitions.partitions(lines, known, sets, release, ledger),
        "slurm": slurm,
    }
    text = document.as_yaml({k: value for k, value in inventory.items() if value} | _CAUTIOUS)
    cluster, problems = _checked(text)
    if cluster:
        settings.report_additions(cluster, fields, ledger)
    ledger.close([*lines, *gres_lines])
    ledger.note(
        None,
        f"slurm.conf names no login nodes, so users log in to {controller.name}",
        "add yours to nodes: with `roles: [login]`, or they keep their old slurm.conf",
    )
    ledger.note(
        None,
        "cgroup.conf and slurmdbd.conf are not read, and a deploy replaces them: "
        "each job is then confined to its cores, memory and GPUs",
        "read the differences in `rackwright plan`",
    )
    text += document.as_comments("WHAT `rackwright check` SAYS", problems)
    text += document.as_comments("REPORT", ledger.notes)
    return Imported(text, ledger.fates, ledger.notes, problems)


def _read(slurm_conf: Path, gres: Path | None, ledger: Ledger) -> tuple[list[Line], list[Line]]:
    readers = [Reader(slurm_conf)]
    # Where Slurm itself looks.
    beside = slurm_conf.parent / "gres.conf"
    if gres or beside.is_file():
        readers.append(Reader(gres or beside, readers[0].cluster_name))
    for include, file in (pair for reader in readers for pair in reader.moved):
        cause = f"{include.value} is not on this machine, so {file} is read in its place"
        ledger.note(include, cause, "check that it is the same file")
    return readers[0].lines, readers[1].lines if readers[1:] else []


def _cluster_wide(lines: list[Line], ledger: Ledger) -> list[Setting]:
    for line in lines:
        if line[0].name == "frontendname":
            for setting in line:
                ledger.leave_out(setting, "rackwright runs slurmd on every compute node")
        for setting in line[1:]:
            if setting.name in records.KINDS:
                raise setting.refusal(
                    f"{setting.key} does not start its line",
                    "start a new line, or delete the \\ that ends the line before it",
                )
    return [setting for line in lines if line[0].name not in records.KINDS for setting in line]


def _name(general: list[Setting], ledger: Ledger) -> str:
    named = ledger.by_key(s for s in general if s.name == "clustername" and s.value)
    ledger.model(*named.values())
    if named:
        return named["clustername"].value.lower()  # as Slurm does
    cause = "there is no ClusterName, so the cluster is called `cluster`"
    ledger.note(None, cause, "set name: to what `scontrol show config` prints")
    return "cluster"


def _blank(controller: head.Head, system: str) -> Cluster:
    """A cluster with nothing but this head, to ask the roles which settings are theirs."""
    roles = builtin_roles()
    least = {"name": "blank", "os": system, "nodes": [{"names": controller.name, "roles": "head"}]}
    return Cluster(inventory_model(roles).model_validate(least | _CAUTIOUS), Path(), roles)


def _checked(text: str) -> tuple[Cluster | None, list[Finding]]:
    cluster = None
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / FILE_NAME).write_text(text, encoding="utf-8")
        try:
            loaded = check(folder)
            cluster, findings = loaded.cluster, loaded.warnings
        except InventoryError as error:
            findings = error.findings
    return cluster, [replace(finding, file=FILE_NAME) for finding in findings]
