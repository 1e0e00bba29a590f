"""The disks under scratch. Only one that is named in the inventory, and blank, is formatted."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.scratch import Scratch
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import (
    Action,
    Command,
    File,
    Package,
    Phase,
    Probe,
    Resource,
    Service,
    Task,
    health_step,
    mount_unit,
)
from rackwright.rolekit.templates import HEADER, node_program, template
from rackwright.roles.scratch.jobs import SWEEP

PROBE = "scratch disks"
LABEL = "rw-scratch"
_LOOK_AT_DISKS = "look at `dmesg` and `lsblk` there"


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not node.group.scratch_disks:
        return
    path = cluster.section(Scratch).path
    unit = mount_unit(path)
    yield Package("xfsprogs")
    yield Package("diffutils")  # cmp tells whether a disk is blank
    if len(node.group.scratch_disks) > 1:
        yield Package("mdadm")
    yield Probe(PROBE, _script(cluster, node, "read"))
    text = template(__file__, "disk.mount.j2", path=path, label=LABEL, sweep=SWEEP)
    yield File(f"/etc/systemd/system/{unit}", text, restarts=("slurmd",), needs_drain=True)
    yield Service(unit, needs_drain=True)
    step = f'mountpoint -q {path} || {{ echo "the scratch disk is not mounted"; exit 1; }}\n'
    yield health_step("20-scratch-disk", f"#!/bin/sh\n{HEADER}{step}")


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    if not node.group.scratch_disks:
        return
    found, actions = _disk_states(observed), []
    if "blank" in found or "unfinished" in found:
        summary = f"FORMAT {', '.join(node.group.scratch_disks)} for scratch"
        command = Command(_script(cluster, node, "format"), timeout=1800)
        actions.append(Action(summary, (command,), destroys=True))
    if found and "mounted" not in found:
        command = Command(_script(cluster, node, "mount"))
        actions.append(Action("mount the scratch disk", (command,), needs_drain=True))
    # This phase is early, so that the disk is mounted before any role makes a folder on it.
    yield Task(PROBE, Phase.RETIRE, (), lambda _: actions)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    if not (disks := node.group.scratch_disks):
        return
    found = _disk_states(observed)
    if not found:
        yield Blocker("the scratch disks cannot be read", _LOOK_AT_DISKS)
    for disk, _ in found.get("missing", ()):
        yield Blocker(f"there is no disk {disk}", "correct scratch_disks: to what `lsblk` shows")
    if "twice" in found:
        yield Blocker("two of the scratch_disks are the same disk", "name each once")
    for disk, what in found.get("used", ()):
        yield Blocker(
            f"{disk} is not blank: it holds {what}",
            f"if nothing on it is needed, run `wipefs --all {disk}; dd if=/dev/zero of={disk} "
            "bs=1M count=1` there; or else correct scratch_disks:",
        )
    # Each disk that already holds scratch says how many disks that file system lies on.
    counts = [count for _, count in found.get("ours", ())]
    is_other_set = bool(counts) and counts != [str(len(disks))] * len(disks)
    would_be_second = "blank" in found and "exists" in found
    if would_be_second or is_other_set:
        yield Blocker(
            "scratch already lies on other disks than these",
            "to start afresh and lose its files: drain the node, unmount scratch, stop any stripe "
            "with `mdadm --stop`, and blank each old disk with `wipefs --all` and `dd`",
        )
    for path, source in found.get("mounted", ()):
        if source.split()[0] != LABEL:
            yield Blocker(
                f"{source.split()[-1]} is already mounted at {path}",
                "delete scratch_disks: to go on using it",
            )
    for path, file in found.get("hides", ()):
        yield Blocker(
            f"mounting the scratch disk would hide {file!r}",
            f"run `mv {path} {path}.old` there; deploy; then move back what is needed",
        )


def _script(cluster: Cluster, node: Node, verb: str) -> tuple[str, ...]:
    path = cluster.section(Scratch).path
    return (
        "sh",
        "-c",
        node_program(__file__, "scratch-disks.sh"),
        "-",
        verb,
        path,
        *node.group.scratch_disks,
    )


def _disk_states(observed: Observed) -> dict[str, list[tuple[str, str]]]:
    """The lines "STATE SUBJECT DETAIL" that scratch-disks.sh printed, grouped by their state."""
    found: dict[str, list[tuple[str, str]]] = {}
    for line in observed.output(PROBE, "the scratch disks", _LOOK_AT_DISKS).splitlines():
        state, _, rest = line.partition(" ")
        subject, _, detail = rest.partition(" ")
        found.setdefault(state, []).append((subject, detail))
        if state == "hides":
            break  # the rest is a user's file name, which may look like more lines
    return found
