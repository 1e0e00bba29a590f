"""Prints the GPUs' readings, and the job that holds each, for the node exporter."""

from __future__ import annotations

import re
import sys

from . import cards

READINGS = {
    "utilization.gpu": "gpu_utilization_percent",
    "memory.used": "gpu_memory_used_mebibytes",
    "temperature.gpu": "gpu_temperature_celsius",
    "power.draw": "gpu_power_watts",
}


def report() -> int:
    try:
        rows = cards.query(f"--query-gpu=uuid,{','.join(READINGS)}")
    except cards.SmiError:
        rows = []
    print("gpu_expected", len(cards.listed(cards.CONFIG / "gpus.json")))
    print("gpu_found", len(rows))
    for number, card in enumerate(cards.offered()):
        print(f'gpu_card{{uuid="{card["uuid"]}",bus="{card["bus"]}",gpu="{number}"}} 1')
    if "--no-readings" not in sys.argv:
        for uuid, *values in rows:
            for name, value in zip(READINGS.values(), values):
                if re.fullmatch(r"[0-9.]+", value):
                    print(f'{name}{{uuid="{uuid}"}} {value}')
    for record in cards.STATE.glob("jobs/*"):
        if job := cards.job(record.name):
            user = re.sub(r'(["\\])', r"\\\1", job.user)
            for uuid in job.uuids:
                print(f'gpu_job{{uuid="{uuid}",job_id="{record.name}",user="{user}"}} 1')
    return 0
