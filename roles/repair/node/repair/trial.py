"""On the head: runs the job of `rackwright verify` on each GPU of a node that has been cured."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from . import slurm
from .rounds import JobFailedError

PROGRAM = Path(__file__).with_name("gpu_job.py")
# The program tests the one GPU that CUDA sees.
_ON_EACH_GPU = """
[ -n "${CUDA_VISIBLE_DEVICES:-}" ] || exec python3 -IS -c "$0"
for gpu in $(echo "$CUDA_VISIBLE_DEVICES" | tr , ' '); do
    CUDA_VISIBLE_DEVICES=$gpu python3 -IS -c "$0" || exit
done
"""


def run_job(node: str, facts: dict[str, Any]) -> str:
    """Returns a remark on what it could not try. It runs as root, who has no limit or budget."""
    options = [f"--reservation={slurm.RESERVATION}{node}", f"--nodelist={node}", "--immediate=120"]
    options += [f"--partition={facts['partition']}", "--job-name=rackwright-repair", "--time=5"]
    options += ["--ntasks=1", "--cpus-per-task=1", f"--mem={facts['memory']}M", "--chdir=/"]
    options += [f"--gres=gpu:{facts['gpus']}"] if facts["gpus"] else []
    printed = slurm.run(
        "srun", *options, "sh", "-c", _ON_EACH_GPU, PROGRAM.read_text(), seconds=480
    )
    return judge(printed, facts["gpus"], facts["cards"])


def judge(printed: str, gpus: int, cards: int) -> str:
    reports = [json.loads(text) for text in re.findall(r"(?m)^rackwright-job (.*)", printed)]
    if len(reports) != max(1, gpus):
        raise JobFailedError(f"it has reported on {len(reports)} of {gpus} GPUs")
    for report in reports:
        if (opened := list(report["devices"].values()).count("open")) != cards:
            raise JobFailedError(f"it could open {opened} of {cards} GPUs")
        if report["cuda"]:
            raise JobFailedError(report["cuda"])
    lacks_cuda = gpus and any(report["cuda"] is None for report in reports)
    return " (CUDA was skipped, since it has no libcuda.so.1)" if lacks_cuda else ""
