"""On the head: judges the job of `rackwright verify`, which has run on each GPU of a cured node."""

from __future__ import annotations

import json
import re
from pathlib import Path

from .rounds import JobFailedError

PROGRAM = Path(__file__).with_name("gpu_job.py")


def judge(printed: str, gpus: int, open_at_once: int) -> str:
    """Each GPU has a report. Returns a remark on what the job could not try."""
    reports = [json.loads(text) for text in re.findall(r"(?m)^rackwright-job (.*)", printed)]
    if len(reports) != max(1, gpus):
        raise JobFailedError(f"it has reported on {len(reports)} of {gpus} GPUs")
    for report in reports:
        if (opened := list(report["devices"].values()).count("open")) != open_at_once:
            raise JobFailedError(f"it could open {opened} GPUs, and was given {open_at_once}")
        if report["cuda"]:
            raise JobFailedError(report["cuda"])
    lacks_cuda = gpus and any(report["cuda"] is None for report in reports)
    return " (CUDA was skipped, since it has no libcuda.so.1)" if lacks_cuda else ""
