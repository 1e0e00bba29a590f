"""The jobs of people who have lost their access. Waiting ones are held, and none is ended."""

import time
from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.rolekit import job_queue
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Failure
from rackwright.rolekit.resources import Action, Command, Phase, Task
from rackwright.rolekit.storage import some

# The queue is listed anew, since it has moved on. scontrol fails for an array with a finished
# task, so the second listing decides whether the hold has worked.
_HOLD = """
unheld() {
    waiting=$(squeue -ah -t PENDING -u "$0" -o '%Q %A') || return
    printf '%s\\n' "$waiting" | awk '$1 > 0 { print $2 }'
}
jobs=$(unheld) || exit
for job in $jobs; do scontrol hold "$job"; done
jobs=$(unheld) || exit
[ -z "$jobs" ] || { echo "not held:" $jobs; exit 1; }
"""


def holding(cluster: Cluster, observed: Observed) -> Task:
    """A queue that cannot be read does not delay the lock: the next deploy holds the jobs."""
    queue, shut_out = job_queue.read(observed), _shut_out(cluster, observed)
    jobs = [] if isinstance(queue, Failure) else [job for job in queue if job.user in shut_out]
    actions = []
    if due := [job for job in jobs if job.is_waiting and not job.is_held]:
        command = Command(("sh", "-c", _HOLD, ",".join(sorted({job.user for job in due}))))
        actions.append(Action(f"hold the waiting job(s) {job_queue.listed(due)}", (command,)))
    return Task("jobs of locked users", Phase.IDS, (), lambda _: actions)


def effects(cluster: Cluster, observed: Observed) -> Iterator[str]:
    shut_out, today = _shut_out(cluster, observed), _today()
    expired = {name for name, own in observed.accounts.items() if 0 < (own.expires or 0) <= today}
    expired |= {name for name, own in observed.accounts.items() if own.locked}
    leaving, returning = shut_out - expired, (expired & cluster.people.keys()) - shut_out
    if isinstance(queue := job_queue.read(observed), Failure):
        if leaving:
            yield (
                f"the jobs of {some(sorted(leaving))} are unknown and none is held, because the "
                f"queue cannot be read: {queue.said}; deploy again once `squeue` answers"
            )
        return
    if running := [job for job in queue if job.user in leaving and not job.is_waiting]:
        yield f"the lock ends no job, so these run on: {job_queue.listed(running)}"
    if held := [job for job in queue if job.user in returning and job.is_held]:
        yield f"these jobs stay held until `scontrol release`: {job_queue.listed(held)}"


def _shut_out(cluster: Cluster, observed: Observed) -> set[str]:
    """The accounts that are locked or expired once this deploy is done."""
    managed, today = observed.manifest.get("managed", {}), _today()
    # An account that another role declares is a service's, and was never among the people.
    listed_before = {key for key, entry in managed.items() if entry["role"] == "accounts"}
    removed = {
        name
        for name, account in observed.accounts.items()
        if name not in cluster.people and (account.locked or f"user:{name}" in listed_before)
    }
    days = {name: person.expiry_day for name, person in cluster.people.items()}
    return removed | {name for name, day in days.items() if day and day <= today}


def _today() -> int:
    return int(time.time() // 86_400)
