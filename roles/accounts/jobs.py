"""Holds the pending jobs of people who have lost their access. No job is cancelled."""

import time
from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.rolekit import job_queue
from rackwright.rolekit.in_words import first_ten
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Failure
from rackwright.rolekit.resources import Action, Command, Phase, Task

# The script lists the queue again, because it may have changed since the plan. scontrol fails for
# an array with a finished task, so a second listing decides whether the hold has worked.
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


def hold_task(cluster: Cluster, observed: Observed) -> Task:
    """The task that holds the pending jobs of locked and expired accounts.

    If the queue cannot be read, the accounts are still locked, and the next deploy holds the jobs.
    """
    queue, locked = job_queue.read(observed), _locked_after_deploy(cluster, observed)
    jobs = [] if isinstance(queue, Failure) else [job for job in queue if job.user in locked]
    actions = []
    if to_hold := [job for job in jobs if job.is_waiting and not job.is_held]:
        command = Command(("sh", "-c", _HOLD, ",".join(sorted({job.user for job in to_hold}))))
        summary = f"hold the waiting job(s) {job_queue.listed(to_hold)}"
        actions.append(Action(summary, (command,), disrupts=True))
    return Task("jobs of locked users", Phase.IDS, (), lambda _: actions)


def effects(cluster: Cluster, observed: Observed) -> Iterator[str]:
    """Tells the admin what happens to the jobs of people who lose or regain their access."""
    locked, today = _locked_after_deploy(cluster, observed), _today()
    locked_before = {
        name
        for name, account in observed.accounts.items()
        if account.locked or (account.expires is not None and 0 < account.expires <= today)
    }
    leaving = locked - locked_before
    returning = (locked_before & cluster.people.keys()) - locked
    if isinstance(queue := job_queue.read(observed), Failure):
        if leaving:
            yield (
                f"the jobs of {first_ten(sorted(leaving))} are unknown and none is held, "
                f"because the queue cannot be read: {queue.said}; "
                "deploy again once `squeue` answers"
            )
        return
    if running := [job for job in queue if job.user in leaving and not job.is_waiting]:
        yield f"the lock ends no job, so these run on: {job_queue.listed(running)}"
    if held := [job for job in queue if job.user in returning and job.is_held]:
        yield f"these jobs stay held until `scontrol release`: {job_queue.listed(held)}"


def _locked_after_deploy(cluster: Cluster, observed: Observed) -> set[str]:
    """The accounts that are locked or expired once this deploy is done."""
    managed, today = observed.manifest.get("managed", {}), _today()
    # An account that another role declares is a service's, and was never among the people.
    listed_before = {key for key, entry in managed.items() if entry["role"] == "accounts"}
    removed = {
        name
        for name, account in observed.accounts.items()
        if name not in cluster.people and (account.locked or f"user:{name}" in listed_before)
    }
    expired = {
        name
        for name, person in cluster.people.items()
        if person.expiry_day and person.expiry_day <= today
    }
    return removed | expired


def _today() -> int:
    """Today as days since 1970, which is how /etc/shadow counts expiry dates."""
    return int(time.time() // 86_400)
