"""A cluster that already runs Slurm keeps its munge key and its jobs."""

from collections.abc import Iterator

from rackwright.common import hostlist
from rackwright.engine.changes import Comparison
from rackwright.engine.rollback import PREVIOUS, SLURM_CONF
from rackwright.model import Cluster, Node
from rackwright.model.kubernetes import ETCD_PROBE
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Refused
from rackwright.rolekit.storage import mount_point_of

SECRET = "munge_key"
KEY_FILE = "/etc/munge/munge.key"
# On a reinstalled head that a restore has deployed in part, and not loaded yet.
UNRESTORED = "/var/lib/rackwright/unrestored.json"


def has_key_in_use(observed: Observed) -> bool:
    is_ours = f"path:{KEY_FILE}" in observed.manifest.get("managed", ())
    return not is_ours and KEY_FILE in observed.paths and SLURM_CONF in observed.paths


def blockers(comparison: Comparison) -> Iterator[Blocker]:
    """`rackwright deploy` has fetched the key by now. Plain pyinfra could print it."""
    if has_key_in_use(comparison.observed) and comparison.vault.get(SECRET) is None:
        yield Blocker(
            "this node's Slurm has a munge key, which a new one would replace",
            f"adopt the cluster with `rackwright deploy`, or `rackwright secrets set {SECRET}`",
        )


def lost_queue(
    cluster: Cluster, head: Observed, others: list[Observed], unasked: list[Node]
) -> Iterator[Blocker]:
    folder, config = cluster.inventory.slurm.state_folder, head.paths.get(SLURM_CONF)
    # Under another slurm.conf, the queue may lie in a folder that is about to be copied.
    may_move = config is not None and (config.text is not None or PREVIOUS in head.paths)
    if may_move or mount_point_of(cluster, folder) or "job_state" in head.listings.get(folder, ()):
        return
    if jobs := sorted({job for observed in others for job in observed.slurm_jobs}):
        yield Blocker(
            f"a new, empty controller would end the running jobs: {', '.join(jobs[:10])}",
            "bring the old queue back with `rackwright restore`, or end the jobs first",
        )
    yield from _unknown_jobs("controller", [node for node in unasked if node.runs_slurm_jobs])


def lost_pods(
    cluster: Cluster, head: Observed, others: list[Observed], unasked: list[Node]
) -> Iterator[Blocker]:
    """A kubelet ends every pod that the API server does not know."""
    if not cluster.pod_nodes or not isinstance(head.reading("task kubeadm"), Refused):
        return
    # A restore has put the old control plane's data there, and kubeadm has yet to run on it.
    if isinstance(head.reading(ETCD_PROBE), str):
        return
    if pods := sorted({pod for observed in others for pod in observed.pods}):
        yield Blocker(
            f"a new, empty control plane would end the running pods: {', '.join(pods[:10])}",
            "bring the old one back with `rackwright restore`; or wait until they have finished, "
            "or reboot their nodes to end them",
        )
    yield from _unknown_jobs("control plane", [node for node in unasked if node.runs_pods])


def _unknown_jobs(what: str, unasked: list[Node]) -> Iterator[Blocker]:
    if names := hostlist.compress(node.name for node in unasked):
        yield Blocker(
            f"a new, empty {what} would end any job on {names}, which could not be asked",
            "deploy without --limit, and list a node that is down under out_of_service:",
        )
