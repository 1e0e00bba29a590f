"""The `access:` section: who gets in where."""

import ipaddress
from typing import Annotated

from pydantic import BeforeValidator

from rackwright.common.errors import BadValueError, Problem, quoted
from rackwright.model.cluster import Cluster, Node
from rackwright.model.units import Duration, Size
from rackwright.model.values import (
    Count,
    Flag,
    HostAddress,
    Label,
    Many,
    Scalar,
    Section,
    parse_flag,
)

# Besides root and admins:, the members of these count as admins.
ADMIN_GROUPS = ("sudo", "wheel")


def _parse_network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text.partition("%")[0]))
    except ValueError:
        fix = "write it like 10.20.0.0/24, with zeros for the hosts' part"
        raise BadValueError(f"{quoted(text)} is not an address or a network", fix) from None


Network = Annotated[str, Scalar(_parse_network)]


class LoginLimits(Section):
    """For all of one user's processes on a login node."""

    cpus: Count | None = None
    memory: Size | None = None
    cpu_time: Duration | None = None
    """A busy process is ended when it has used this much."""
    spare: Many[Label] = []
    """Programs that cpu_time leaves alone, besides tmux, rsync and their like."""


class Firewall(Section):
    trusted: Many[Network] = []
    """Networks that, like the nodes, may reach every port."""
    ssh_from: Many[Network] = []
    """Who else may reach sshd. Defaults to everybody. The gateway's port is always open."""
    open_ports: Many[Count] = []
    """TCP ports that are open to everybody."""


def _switch(value: object) -> object:
    if isinstance(value, str):
        return {} if parse_flag(value.strip()) else None
    return value


class Access(Section):
    address: HostAddress | None = None
    """The name that users connect to: the gateway's, or else the first login node's."""
    gateway_port: Count = 2222
    job_logins_only: Flag = False
    """A user reaches a compute node, and its GPUs, only within a job."""
    x11: Flag = False
    login_limits: LoginLimits = LoginLimits()
    firewall: Annotated[
        Firewall | None, BeforeValidator(_switch, json_schema_input_type=Firewall | bool | None)
    ] = None
    """{} is enough. false says that the site does without one."""


def left_open(cluster: Cluster) -> Problem | None:
    """One warning for the safeguards that the inventory neither asks for nor declines."""
    access = cluster.section(Access)
    undecided = {}
    has_compute = bool(cluster.compute_nodes or cluster.pod_nodes)
    if has_compute and "job_logins_only" not in access.model_fields_set:
        undecided["job_logins_only: true"] = "any user can log in to a compute node without a job"
    if "firewall" not in access.model_fields_set:
        undecided["firewall: {}"] = "rackwright closes no port to other machines"
    if not undecided:
        return None
    fix = f"add access: {{{', '.join(undecided)}}}; write false for what you do not want"
    return Problem(("access",), ", and ".join(undecided.values()), fix, warning=True)


def admin_names(cluster: Cluster) -> list[str]:
    inventory = cluster.inventory
    return list(dict.fromkeys(filter(None, ["root", inventory.ssh.user, *inventory.admins])))


def needs_a_job(cluster: Cluster, node: Node) -> bool:
    """Whether a user can log in to this node only while having a job on it."""
    is_for_jobs = node.has_role("compute") and not node.has_role("login")
    return is_for_jobs and cluster.section(Access).job_logins_only


def first_with_role(cluster: Cluster, role: str) -> Node | None:
    return next((node for node in cluster.group_leaders if node.has_role(role)), None)


def is_for_people(cluster: Cluster, node: Node) -> bool:
    """With no login node, people use the head."""
    return node.has_role("login") if first_with_role(cluster, "login") else node is cluster.head


def ssh_config(cluster: Cluster, user: str) -> str:
    """What a user pastes into ~/.ssh/config."""
    access, gateway = cluster.section(Access), first_with_role(cluster, "gateway")
    login = first_with_role(cluster, "login") or cluster.head
    door = gateway or login
    outside = access.address or door.address or door.name
    port = cluster.inventory.ssh.port or 22
    hosts: dict[str, dict[str, object]] = {}
    if gateway:
        hosts[f"{cluster.name}-gateway"] = {"HostName": outside, "Port": access.gateway_port}
        hosts[cluster.name] = {"HostName": login.name, "ProxyJump": f"{cluster.name}-gateway"}
    else:
        hosts[cluster.name] = {"HostName": outside}
    hosts[cluster.name] |= {"Port": port} if port != 22 else {}
    names = (node.name for node in cluster.compute_nodes if not node.has_role("login"))
    if patterns := sorted({_pattern(name) for name in names}):
        hosts[" ".join(patterns)] = {"ProxyJump": cluster.name} | (
            {"Port": port} if port != 22 else {}
        )
    return "".join(
        f"Host {host}\n    User {user}\n" + "".join(f"    {k} {v}\n" for k, v in settings.items())
        for host, settings in hosts.items()
    )


def _pattern(name: str) -> str:
    stem = name.rstrip("0123456789")
    return stem + "?" * (len(name) - len(stem))
