"""`rackwright extend`."""

import math
from argparse import Namespace

from rackwright.cli.output import print_json
from rackwright.cli.remote import on_the_head
from rackwright.common.errors import RackwrightError, printable
from rackwright.model.units import MINUTE, UNLIMITED, parse_duration


def extend(arguments: Namespace) -> int:
    job, seconds = arguments.job, parse_duration(arguments.time)
    limit = "UNLIMITED" if seconds == UNLIMITED else f"+{math.ceil(seconds / MINUTE)}"
    with on_the_head(arguments) as (cluster, head):
        cluster.require_slurm("extend")

        def show(fields: str) -> list[str]:
            return head.run("squeue -ah -j %s -o %s", job, fields).stdout.split()

        # A waiting job with more time than its partition allows would never start.
        if show("%T") != ["RUNNING"]:
            fix = "give the id of one job that `squeue` shows as running"
            raise RackwrightError(f"job {job} is not running", fix)
        done = head.run("scontrol update JobId=%s TimeLimit=%s", job, limit)
        if not done.succeeded:
            raise RackwrightError(printable(done.stderr.strip()), "look at the job in `squeue`")
        time_limit, end = show("%l %e")
    if arguments.json:
        print_json({"ok": True, "job": job, "time_limit": time_limit, "end": end})
    else:
        print(f"job {job} now has {time_limit}, and may run until {end}")
    return 0
