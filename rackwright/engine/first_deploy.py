"""The first deploy to a head, whose cluster may be running already: keys and jobs are kept."""

from collections.abc import Collection, Iterator

from rackwright.engine.changes import Comparison
from rackwright.model import Cluster
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.safeguards import HeadState, RunningJobs, SharedKey

# Marks a reinstalled head that a restore has deployed in part, and has not loaded yet.
UNRESTORED = "/var/lib/rackwright/unrestored.json"


def shared_keys(cluster: Cluster) -> list[SharedKey]:
    return [key for _, key in cluster.contributions(SharedKey)]


def has_key_in_use(observed: Observed, key: SharedKey) -> bool:
    """Whether the node uses a key that no deploy has put there."""
    is_ours = f"path:{key.path}" in observed.manifest.get("managed", ())
    return not is_ours and key.path in observed.paths and key.in_use_with in observed.paths


def blockers(comparison: Comparison, cluster: Cluster) -> Iterator[Blocker]:
    """Stops plain pyinfra from replacing a key in use. It could print one that it fetched.

    `rackwright deploy` has fetched the key by now.
    """
    for key in shared_keys(cluster):
        if has_key_in_use(comparison.observed, key) and comparison.vault.get(key.secret) is None:
            yield Blocker(
                f"this node's {key.used_by} has a {key.label}, which a new one would replace",
                "adopt the cluster with `rackwright deploy`, "
                f"or `rackwright secrets set {key.secret}`",
            )


def lost_state(
    cluster: Cluster, head: Observed, jobs: RunningJobs, restorable: Collection[str]
) -> Iterator[Blocker]:
    """The blockers of a head that lacks state which running jobs depend on."""
    for _, state in cluster.contributions(HeadState):
        if state.backup_part not in restorable:
            yield from state.blockers(cluster, head, jobs)
