"""Says which nodes a check is for. A check without a scope runs on every node."""

from collections.abc import Callable
from typing import TypeVar

from rackwright.model import Cluster, Node

Check = TypeVar("Check", bound=Callable[..., None])
Scope = str | Callable[[Cluster, Node], object]
_ATTRIBUTE = "rackwright_scope"
_BURN_IN = "rackwright_burn_in"
_FOR_A_GROUP = "rackwright_for_a_group"
_WITH_A_JOB = "rackwright_with_a_job"


def on(scope: Scope) -> Callable[[Check], Check]:
    """Takes a node role, or a function of the cluster and a node."""

    def mark(check: Check) -> Check:
        setattr(check, _ATTRIBUTE, scope)
        return check

    return mark


def runs_slurm_jobs(cluster: Cluster, node: Node) -> bool:
    return node.runs_slurm_jobs


def burn_in(check: Check) -> Check:
    """Takes whole nodes for minutes, so it runs only with `verify --burn-in`."""
    setattr(check, _BURN_IN, True)
    return check


def once_for_each_group(check: Check) -> Check:
    """Runs on one node of each node group: the first that could be read."""
    setattr(check, _FOR_A_GROUP, True)
    return check


def with_a_job(check: Check) -> Check:
    """Runs a job, so it takes turns with the other checks that do."""
    setattr(check, _WITH_A_JOB, True)
    return check


def is_with_a_job(check: object) -> bool:
    return hasattr(check, _WITH_A_JOB)


def is_burn_in(check: object) -> bool:
    return hasattr(check, _BURN_IN)


def is_for_a_group(check: object) -> bool:
    return hasattr(check, _FOR_A_GROUP)


def applies(check: object, cluster: Cluster, node: Node, with_burn_in: bool) -> bool:
    if is_burn_in(check) and not with_burn_in:
        return False
    scope: Scope | None = getattr(check, _ATTRIBUTE, None)
    if isinstance(scope, str):
        return node.has_role(scope)
    return scope is None or bool(scope(cluster, node))
