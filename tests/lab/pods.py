"""What researchers do with `kjob`, on a head that is also the login node."""

import json
import shlex

import yaml

from tests.support import eventually

FOREVER = "trap exit TERM; sleep 9000 & wait"
MINUTES = 60


def group(name, number, model, **keys):
    hardware = {"cpus": 8, "memory": "64G", "gpus": {"model": model, "count": 2}}
    return {"names": name, "address": f"10.40.0.{number}", **hardware, **keys}


def as_user(lab, name, command, status=0):
    return lab.user(name, command, "head", status)


def submit(lab, name, *flags, status=0, **job):
    text = shlex.quote(yaml.safe_dump({"image": "busybox", "command": FOREVER, **job}))
    command = f"printf %s {text} >job.yaml && timeout 900 kjob submit job.yaml {' '.join(flags)}"
    return as_user(lab, name, command, status)


def start(lab, name, **job):
    return submit(lab, name, "--detach", **job).stdout.strip()


def jobs(lab, name):
    return {job["name"]: job for job in json.loads(as_user(lab, name, "kjob list --json").stdout)}


def once(lab, name, job, state, detail=""):
    def reached():
        found = jobs(lab, name)[job]
        return found["state"] == state and detail in found["detail"] and found

    return eventually(f"{job} to be {state} {detail}", reached, 10 * MINUTES, pause=5)
