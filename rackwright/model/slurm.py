"""The `slurm:` section, and which Slurm releases can talk to each other."""

import re
from pathlib import PurePosixPath
from typing import Annotated

from rackwright.errors import BadValueError, quoted
from rackwright.model.values import (
    AbsolutePath,
    Flag,
    Label,
    Line,
    Many,
    Scalar,
    Section,
    matching,
    whole_number,
)

# Written YY.MM, so text order is release order.
RELEASES = ("22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11", "26.05", "26.11")


def oldest_peer(controller: str) -> str:
    """The oldest slurmd or client that a controller of this release accepts."""
    span = 3 if controller >= "24.11" else 2
    return RELEASES[max(0, RELEASES.index(controller) - span)]


def parse_gpus(gres: str) -> dict[str, int]:
    """Counts by type, from Slurm's `gpu:a100:8(S:0-1),gpu:t4:1`. `gpu:8` has the type ''."""
    return {kind: int(count) for kind, count in re.findall(r"\bgpu:(?:([\w.+-]+):)?(\d+)", gres)}


def _parse_release(text: str) -> str:
    release = re.sub(r"^([0-9]+\.[0-9]+)\.[0-9]+$", r"\1", text)
    if release not in RELEASES:
        raise BadValueError(
            f"{quoted(text)} is not a supported Slurm release", "use one of: " + ", ".join(RELEASES)
        )
    return release


Release = Annotated[str, Scalar(_parse_release, type=["string", "number"], examples=[*RELEASES])]
Program = Annotated[
    str,
    matching(
        r"(/[A-Za-z0-9_.+*?-]+)+",
        "a program's absolute path",
        "start with /, and use only letters, digits, _ . + - and the wildcards * ?",
    ),
]
# slurm.conf's key, the inventory's key, and the program in /etc/slurm that runs the steps.
HOOKS = (
    ("Prolog", "prolog", "prolog"),
    ("Epilog", "epilog", "epilog"),
    ("TaskProlog", "task_prolog", "task-prolog"),
)


def is_taken_by_hook(program: str) -> bool:
    """Whether the deploy puts a program of its own there, which would then run itself."""
    return any(PurePosixPath(f"/etc/slurm/{hook}").match(program) for _, _, hook in HOOKS)


class SlurmSection(Section):
    version: Release | None = None
    """The release that the nodes' repositories supply. Defaults to the distribution's."""
    uid: Annotated[int, whole_number(1, 2**31 - 1)] = 64030
    """The uid and gid of the slurm account, the same on every node."""
    state_folder: AbsolutePath = "/var/lib/slurm/slurmctld"
    """Where the controller keeps the queue. With a backup-head, on shared storage."""
    torque: Flag = False
    """Installs qsub, qstat and qdel on the login nodes."""
    as_written: Flag = False
    """Slurm is told what the inventory says and no more: no margins, features or defaults."""
    prolog: Many[Program] = []
    """The site's own programs, which run on a job's nodes before it, after rackwright's steps."""
    epilog: Many[Program] = []
    """The same, after a job."""
    task_prolog: Many[Program] = []
    """The same, as the user, before each task."""
    settings: dict[Label, Line] = {}
    """Raw slurm.conf settings."""
