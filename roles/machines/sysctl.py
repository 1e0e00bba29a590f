"""Kernel settings: a file for each boot, and the same values in the running kernel."""

import json
import re
from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.machines import Sysctl
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Action, Command, File, Phase, Probe, Resource, Task
from rackwright.rolekit.templates import HEADER, node_program

# systemd reads the files in the order of their names, and the last value wins.
PATH = "/etc/sysctl.d/zz-rackwright.conf"
_PROBE = "kernel settings"


def proc_path(name: str) -> str:
    """The setting's file. As in sysctl.d, a slash in the name stands for a dot."""
    return "/proc/sys/" + name.removeprefix("-").translate(str.maketrans("./", "/."))


def names_in(text: str) -> list[str]:
    """The settings that a file in sysctl.d has."""
    return re.findall(r"(?m)^\s*-?([a-z][^\s=]*)\s*=", text)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if wanted := _wanted(cluster, node):
        yield File(PATH, HEADER + "".join(f"{name} = {value}\n" for name, value in wanted.items()))
        pairs = (word for name, value in wanted.items() for word in (proc_path(name), value))
        yield Probe(_PROBE, _program("compare", *pairs))


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    actions = []
    for name, value, live in _differences(cluster, node, observed):
        if live is not None:
            summary = f"set {name.removeprefix('-')} to {value} (it is {' '.join(live.split())})"
            actions.append(Action(summary, (Command(_program("set", proc_path(name), value)),)))
    # Tasks run before the files of their phase, so a value that the kernel refuses is not stored.
    if actions:
        yield Task(_PROBE, Phase.FILES, (), lambda _: actions)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    for name, _, live in _differences(cluster, node, observed):
        if live is None and not name.startswith("-"):
            yield Blocker(
                f"this node's kernel has no setting {name}",
                f"correct it under sysctl:; if a module brings it later, write -{name}",
            )


def effects(cluster: Cluster, node: Node, observed: Observed) -> Iterator[str]:
    state = observed.paths.get(PATH)
    if state and state.text:
        wanted = {name.removeprefix("-") for name in _wanted(cluster, node)}
        if dropped := [name for name in names_in(state.text) if name not in wanted]:
            yield f"these settings keep their values until the next boot: {', '.join(dropped)}"


def _wanted(cluster: Cluster, node: Node) -> dict[str, str]:
    """The node's settings in the inventory's order. Its group's value wins over the cluster's."""
    listed = [*cluster.section(Sysctl).root.items(), *node.group.sysctl.items()]
    return dict({proc_path(name): (name, value) for name, value in listed}.values())


def _differences(
    cluster: Cluster, node: Node, observed: Observed
) -> Iterator[tuple[str, str, str | None]]:
    """Each setting that differs: its name, the wanted value, and the kernel's if it has one."""
    if wanted := _wanted(cluster, node):
        live = dict(map(json.loads, observed.output(_PROBE, "the kernel's settings").splitlines()))
        for name, value in wanted.items():
            if proc_path(name) in live:
                yield name, value, live[proc_path(name)]


def _program(*arguments: str) -> tuple[str, ...]:
    return ("python3", "-IS", "-c", node_program(__file__, "kernel_settings.py"), *arguments)
