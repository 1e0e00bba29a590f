"""On the head: runs the commands of the schedulers and of the BMCs."""

from __future__ import annotations

import os
import subprocess

from .rounds import StepError


def run(*argv: str, seconds: int = 60, stdin: str = "") -> str:
    """Returns what it has printed. Slurm's commands print their times as seconds."""
    try:
        done = subprocess.run(
            argv,
            input=stdin,
            capture_output=True,
            errors="replace",
            env=os.environ | {"SLURM_TIME_FORMAT": "%s"},
            timeout=seconds,
            check=False,
        )
    except OSError as error:
        raise StepError(f"{argv[0]} does not start: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise StepError(f"{argv[0]} has not ended within {seconds} s") from None
    if done.returncode:
        said = "; ".join((done.stderr or done.stdout).strip().splitlines()[-2:])
        raise StepError(said or f"{argv[0]} has failed")
    return done.stdout
