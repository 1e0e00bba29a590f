"""`rackwright demo`: the same commands that an admin would type, one after the other."""

import subprocess
import sys
from argparse import Namespace

from rackwright.cli.output import progress
from rackwright.cli.parser import EXAMPLES
from rackwright.inventory import load
from rackwright.lab import lifecycle, places, processes, tools

# This node boots with no package preinstalled, so the demo shows a deploy from nothing.
BARE_NODE = "gpu02"
JOB = (
    f"srun --nodelist={BARE_NODE} --gres=gpu:1 sh -c '"
    'echo "job $SLURM_JOB_ID of $(id -un) on $(hostname), scratch $SCRATCH"; nvidia-smi -L; '
    'for gpu in /dev/nvidia[0-9]; do head -c0 $gpu && echo "$gpu opens"; done 2>&1; true'
    "'"
)


def demo(arguments: Namespace) -> int:
    inventory = str(EXAMPLES / "lab")
    loaded = load.check(inventory)
    tools.require()
    was_running = bool(processes.find(places.lab_folder()))
    lab = lifecycle.up(loaded, None, [BARE_NODE], progress)
    try:
        for command in (["deploy", "--yes"], ["verify"]):
            progress(f"$ rackwright {command[0]}")
            argv = [sys.executable, "-P", "-m", "rackwright", *command, "--lab", inventory]
            if subprocess.run(argv, check=False).returncode:
                return 1
        user = next(iter(loaded.cluster.inventory.users))
        progress(f"{user}@login$ srun -w {BARE_NODE} --gres=gpu:1 ...   (the GPUs are simulated)")
        job = lab.ssh_command("login", JOB, user)
        return 1 if subprocess.run(job, stdin=subprocess.DEVNULL, check=False).returncode else 0
    finally:
        if arguments.keep or was_running:
            progress("the lab stays up: try `rackwright lab ssh login`, then `rackwright lab down`")
        else:
            lifecycle.down()
            progress("the lab is removed; `rackwright demo --keep` leaves it up")
