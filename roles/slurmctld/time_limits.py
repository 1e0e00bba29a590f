"""The waiting jobs that a lower max_time would leave waiting for ever."""

from collections.abc import Iterator

from rackwright.model.units import UNLIMITED
from rackwright.rolekit import job_queue
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Failure
from rackwright.roles.slurmctld.layout import Layout


def effects(last: Layout, wanted: Layout, observed: Observed) -> Iterator[str]:
    old, new = _limits(last), _limits(wanted)
    if not (lowered := ", ".join(name for name in new if new[name] < old.get(name, 0))):
        return
    change = f"the lower max_time of {lowered}"
    if isinstance(queue := job_queue.read(observed), Failure):
        yield f"{change} may strand waiting jobs, and the queue cannot be read: {queue.said}"
        return
    waiting = (job for job in queue if job.is_waiting)
    if stranded := [job for job in waiting if _fits(job, old) and not _fits(job, new)]:
        yield (
            f"{change} strands the waiting job(s) {job_queue.listed(stranded)}; "
            "each starts only after `scontrol update JobId=JOB TimeLimit=TIME`"
        )


def _limits(layout: Layout) -> dict[str, int]:
    return {
        name: job_queue.seconds_in(fields.get("maxtime", "")) or UNLIMITED
        for name, fields in layout.partitions.items()
    }


def _fits(job: job_queue.Job, limits: dict[str, int]) -> bool:
    """Whether any of its partitions takes the job. One with no limit of its own always fits."""
    asked = job_queue.seconds_in(job.time_limit) or 0
    return any(asked <= limits.get(name, 0) for name in job.partitions.split(","))
