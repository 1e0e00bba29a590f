"""Converts slurm.conf and gres.conf into an inventory, with a report on what did not fit."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rackwright.adoption import document, head, nodes, partitions, records, renaming, settings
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

# These sections make a first deploy leave alone what slurm.conf does not describe.
_CAUTIOUS = {
    "mounts": {"/home": {"type": "local"}},
    "nvidia": {"driver": "external"},
    "scratch": {"private_tmp": False},
}


@dataclass(frozen=True)
class Imported:
    """The result of an import."""

    # The inventory, with the report as comments at its end.
    text: str
    # For each setting, whether it was modelled, passed through or reported.
    fates: dict[Setting, str]
    # The notes that need a decision come first.
    notes: list[Finding]
    decision_count: int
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
    """Converts Slurm's files. Raises InventoryError, with the line, if one cannot be read."""
    if system not in SYSTEMS:
        cause = f"{quoted(system)} is not a known operating system"
        raise RackwrightError(cause, suggest(system, SYSTEMS))
    ledger = Ledger(slurm_conf)
    release = SYSTEMS[system].slurm
    lines, gres_lines = _read(slurm_conf, gres_conf, ledger)
    # Renaming replaces some settings, so this first look at the nodes stays out of the ledger.
    as_written = nodes.by_name(lines, Ledger(slurm_conf))
    controller = head.find_head(_cluster_wide_settings(lines, ledger), list(as_written), ledger)
    new_names = renaming.short_names(as_written, controller, ledger)
    lines, gres_lines = renaming.renamed(lines, new_names), renaming.renamed(gres_lines, new_names)
    known_nodes = nodes.by_name(lines, ledger)
    sets = partitions.node_sets(lines, known_nodes, ledger)
    general = _cluster_wide_settings(lines, ledger)
    rest = [s for s in general if s.name not in (*head.KEYS, "clustername")]
    slurm, fields = settings.section(rest, _blank_cluster(controller, system), passwd, ledger)
    # The inventory has no NodeSets, so their names are replaced by their nodes.
    if (exempt := slurm["settings"].get("SuspendExcNodes")) and sets:
        items = (hostlist.compress(sets[i]) if i in sets else i for i in exempt.split(","))
        slurm["settings"]["SuspendExcNodes"] = ",".join(items)
    groups = nodes.groups(known_nodes, controller, GresConf(gres_lines, ledger), release, ledger)
    outages = nodes.outages(lines, known_nodes, ledger)
    inventory: dict[str, Any] = {
        "name": _cluster_name(general, ledger),
        "os": system,
        "nodes": groups,
        "out_of_service": nodes.out_of_service(outages, groups, controller, ledger),
        "partitions": partitions.partitions(lines, known_nodes, sets, release, ledger),
        "slurm": slurm,
    }
    text = document.as_yaml({k: value for k, value in inventory.items() if value} | _CAUTIOUS)
    cluster, problems = _check_text(text)
    if cluster:
        settings.report_additions(cluster, fields, ledger)
    ledger.report_unused([*lines, *gres_lines])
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
    text += document.as_comments("REPORT: TO DECIDE BEFORE A DEPLOY", ledger.decisions)
    text += document.as_comments("REPORT: WHAT `rackwright check` SAYS", problems)
    text += document.as_comments("REPORT: FOR YOUR INFORMATION", ledger.remarks)
    return Imported(text, ledger.fates, ledger.notes, len(ledger.decisions), problems)


def _read(slurm_conf: Path, gres: Path | None, ledger: Ledger) -> tuple[list[Line], list[Line]]:
    """The lines of slurm.conf and those of gres.conf, with their includes read in."""
    main = Reader(slurm_conf)
    moved, gres_lines = list(main.moved), []
    # Slurm itself looks for gres.conf beside slurm.conf.
    beside = slurm_conf.parent / "gres.conf"
    if gres or beside.is_file():
        gres_reader = Reader(gres or beside, main.cluster_name)
        moved += gres_reader.moved
        gres_lines = gres_reader.lines
    for include, file in moved:
        cause = f"{include.value} is not on this machine, so {file} is read in its place"
        ledger.note(include, cause, "check that it is the same file")
    return main.lines, gres_lines


def _cluster_wide_settings(lines: list[Line], ledger: Ledger) -> list[Setting]:
    """The settings that are not on a line about nodes or a partition."""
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


def _cluster_name(general: list[Setting], ledger: Ledger) -> str:
    named = ledger.by_key(s for s in general if s.name == "clustername" and s.value)
    ledger.model(*named.values())
    if named:
        return named["clustername"].value.lower()  # as Slurm does
    cause = "there is no ClusterName, so the cluster is called `cluster`"
    ledger.note(None, cause, "set name: to what `scontrol show config` prints")
    return "cluster"


def _blank_cluster(controller: head.Head, system: str) -> Cluster:
    """A cluster with nothing but this head. It shows which settings the roles make anyway."""
    roles = builtin_roles()
    minimal: dict[str, Any] = {
        "name": "blank",
        "os": system,
        "nodes": [{"names": controller.name, "roles": "head"}],
    }
    if controller.address:
        minimal["nodes"][0]["address"] = controller.address
    return Cluster(inventory_model(roles).model_validate(minimal | _CAUTIOUS), Path(), roles)


def _check_text(text: str) -> tuple[Cluster | None, list[Finding]]:
    """Runs `check` on an inventory's text. Returns its cluster, if valid, and the findings."""
    cluster = None
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / FILE_NAME).write_text(text, encoding="utf-8")
        try:
            loaded = check(folder)
            cluster, findings = loaded.cluster, loaded.warnings
        except InventoryError as error:
            findings = error.findings
    return cluster, [replace(finding, file=FILE_NAME) for finding in findings]
