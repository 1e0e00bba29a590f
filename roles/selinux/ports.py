"""Labels the ports of confined daemons, which may listen only on a port with their label."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.rolekit.contributions import Port
from rackwright.rolekit.installing import install
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Answer, Refused, lines_in
from rackwright.rolekit.resources import Action, Command, Phase, Probe, Task
from rackwright.rolekit.templates import node_program
from rackwright.roles.selinux.state import COMPILE_SECONDS, RECORDS, recorded

_ALL = Probe("selinux: ports", ("semanage", "port", "--list", "--noheading"))
_LOCAL = Probe("selinux: local ports", (*_ALL.argv, "--locallist"))
_SEMANAGE_PACKAGE = "policycoreutils-python-utils"


def probes(cluster: Cluster, node: Node) -> list[Probe]:
    return [_ALL, _LOCAL] if _wanted(cluster, node) else []


def tasks(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Task]:
    wanted, local = _wanted(cluster, node), _labels(observed, _LOCAL)
    # A port that was given another label is listed under both, and the local one holds.
    present = _labels(observed, _ALL) | local
    adding = []
    if wanted and isinstance(_listed(observed, _ALL), Refused):
        command = install(node.system, *node.system.package_names(_SEMANAGE_PACKAGE))
        adding.append(Action(f"install {_SEMANAGE_PACKAGE}, for semanage", (command,)))
    adding += [
        Action(f"label port {port} as {label} for SELinux", (_script("add", port, label),))
        for port, label in wanted.items()
        if present.get(port) != label or isinstance(_listed(observed, _LOCAL), Refused)
    ]
    removing = [
        Action(f"take the SELinux label {label} off port {port}", (_script("drop", port, label),))
        for port, label in _ours(observed)
        if port not in wanted
    ]
    yield Task("selinux: ports", Phase.RETIRE, (), lambda _: adding)
    # This comes last: a change of sshd's port that is undone needs the old label again.
    yield Task("selinux: former ports", Phase.NOTICES, (), lambda _: removing)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    local = _labels(observed, _LOCAL)
    for port, label in _wanted(cluster, node).items():
        if local.get(port, label) != label and (port, local[port]) not in _ours(observed):
            yield Blocker(
                f"this site has labelled port {port} as {local[port]}, and we need {label}",
                f"choose another port under access:, or run `semanage port -d -p tcp {port}`",
            )


def _wanted(cluster: Cluster, node: Node) -> dict[str, str]:
    """The label of each TCP port."""
    ports = cluster.contributions_on(node, Port)
    return {str(port.number): port.selinux_type for _, port in ports if port.selinux_type}


def _labels(observed: Observed, probe: Probe) -> dict[str, str]:
    """The label of each TCP port or range. A line reads `http_port_t  tcp  80, 8008-8009`."""
    rows = [line.replace(",", " ").split() for line in lines_in(_listed(observed, probe))]
    return {port: row[0] for row in rows if row[1:2] == ["tcp"] for port in row[2:]}


def _listed(observed: Observed, probe: Probe) -> Answer:
    """What semanage printed, or a refusal for as long as it is not installed."""
    return observed.answer(probe.name, "the SELinux labels of ports")


def _ours(observed: Observed) -> list[tuple[str, str]]:
    """The ports that a deploy has labelled, each with its label."""
    names = (name.partition("-") for name in recorded(observed, "port"))
    return [(port, label) for port, _, label in names]


def _script(verb: str, port: str, label: str) -> Command:
    argv = ("sh", "-c", node_program(__file__, "label-port.sh"), "-", verb, port, label, RECORDS)
    return Command(argv, timeout=COMPILE_SECONDS)
