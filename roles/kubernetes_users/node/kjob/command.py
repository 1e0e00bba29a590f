"""Runs jobs on Kubernetes. A job is a small YAML file, in which only the image is required:

  image: pytorch/pytorch
  command: cd ~/code && python train.py
  mounts: [/nas]      # beside your home; /nas:/data:ro works too
  gpus: 1
  gpu_type: a6000
  cpus: 8             # these three default to the share of your GPUs
  memory: 32G
  scratch: 100G
  ports: [8888]

The other keys are name, env, time and borrow.
"""

from __future__ import annotations

import argparse
import functools
import json
import os
import zlib
from pathlib import Path
from typing import Any

from . import disks, jobfile, kubectl, manifest
from .following import among, follow, jobs, say
from .kubectl import KubectlError
from .progress import Progress
from .values import MistakeError


@functools.cache
def _offer() -> Any:
    """What the cluster offers to jobs: its kinds of node, the GPU quota and each user's volumes."""
    offer = json.loads((kubectl.FOLDER / "offer.json").read_text())
    return offer | offer["own_limits"].get(kubectl.account().pw_name, {})


def _read(file: Path) -> jobfile.Job:
    return jobfile.read(file, _offer(), kubectl.account().pw_name, disks.sizes)


def check(arguments: argparse.Namespace) -> int:
    """name the mistakes in a job file"""
    job = _read(arguments.file)
    sizes = f"{job.gpus} GPUs, {job.cpus:g} CPUs, {job.memory} MiB, {job.scratch} MiB of scratch"
    print(f"{arguments.file} is fine: {sizes}")
    return 0


def submit(arguments: argparse.Namespace) -> int:
    """submit a job file, print the job's name, and follow its log"""
    job, offer = _read(arguments.file), _offer()
    borrows = False
    if job.gpus and offer["lends"] and job.borrow and offer["quota"] is not None:
        held = sum(other.gpus for other in jobs() if not other.is_over and not other.borrows)
        borrows = held + job.gpus > offer["quota"]
    made = manifest.build(job, offer, kubectl.account(), borrows)
    words = ("create", "--validate=false", "--output=json", "--filename=-")
    name = kubectl.run(*words, stdin=made)["metadata"]["name"]
    print(name, flush=True)
    if borrows:
        say(f"Beyond your {offer['quota']} GPU(s), it borrows: it may be ended and started again.")
    if job.ports:
        say(_tunnel_instructions(name, job.ports))
    return 0 if arguments.detach else follow(name)


def logs(arguments: argparse.Namespace) -> int:
    """print a job's log, and follow it until the job ends"""
    return follow(arguments.job)


def list_jobs(arguments: argparse.Namespace) -> int:
    """list your jobs, and say why they wait"""
    listed = jobs()
    if arguments.json:
        print(json.dumps([job._asdict() for job in listed], indent=1))
        return 0
    rows = [("JOB", "STATE", "GPUS", "NODE", "")]
    for job in listed:
        gpus = f"{job.gpus} borrowed" if job.borrows else str(job.gpus)
        rows.append((job.name, job.state, gpus, job.node, job.detail))
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())
    return 0


def cancel(arguments: argparse.Namespace) -> int:
    """end jobs, and delete them with their logs"""
    listed = jobs()
    names = [among(listed, name).name for name in dict.fromkeys(arguments.jobs)]
    kubectl.run("delete", "jobs", "--wait=false", *names)
    print(f"cancelled {', '.join(names)}")
    return 0


def ports(arguments: argparse.Namespace) -> int:
    """say how to reach a job's ports from your own computer"""
    print(_tunnel_instructions(arguments.job, _ports_of(among(jobs(), arguments.job))))
    return 0


def forward(arguments: argparse.Namespace) -> int:
    """connect a job's ports to this machine, until Ctrl-C"""
    job = among(jobs(), arguments.job)
    pairs = [f"{_login_port(job.name, port)}:{port}" for port in _ports_of(job)]
    if job.state != "running":
        raise MistakeError(f"{job.name} is not running", "see `kjob list`")
    os.execvp("kubectl", kubectl.argv("port-forward", "--address=127.0.0.1", job.pod, *pairs))


def _ports_of(job: Progress) -> list[int]:
    if not job.ports:
        raise MistakeError(f"{job.name} has no ports", "list them under ports: in its file")
    return job.ports


def _login_port(name: str, port: int) -> int:
    """The port on the login node that is forwarded to a job's port.

    Everybody shares the login node's ports, so the number depends on the user and the job.
    """
    return 20_000 + (zlib.crc32(f"{os.getuid()} {name}".encode()) + port) % 12_000


def _tunnel_instructions(name: str, numbers: list[int]) -> str:
    tunnels = " ".join(f"-L {port}:127.0.0.1:{_login_port(name, port)}" for port in numbers)
    return (
        f"Once it runs, on your own computer:\n  ssh -t {tunnels} {_offer()['cluster']} "
        f"kjob forward {name}\nThen open {', '.join(f'http://localhost:{n}' for n in numbers)}"
    )


def _parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(prog="kjob", description=__doc__, formatter_class=raw)
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")
    # Each function's docstring is the help text of its command.
    for verb in (submit, check, list_jobs, logs, cancel, ports, forward):
        one = verbs.add_parser(verb.__name__.removesuffix("_jobs"), help=verb.__doc__)
        one.set_defaults(run=verb)
        if verb in (submit, check):
            one.add_argument("file", type=Path)
        elif verb in (logs, ports, forward):
            one.add_argument("job")
    verbs.choices["submit"].add_argument(
        "-d", "--detach", action="store_true", help="do not follow"
    )
    verbs.choices["list"].add_argument("--json", action="store_true")
    verbs.choices["cancel"].add_argument("jobs", nargs="+")
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    try:
        if not kubectl.config().exists():
            cause = f"{kubectl.account().pw_name} has no namespace in Kubernetes"
            raise MistakeError(cause, "ask the admins to list you in the inventory")
        return int(arguments.run(arguments))
    except (MistakeError, jobfile.JobFileError) as error:
        say(f"error: {error}")
        return 2
    except KubectlError as error:
        say(f"error: {error}\n  fix: try again, or tell the admins")
        return 1
    except (KeyboardInterrupt, BrokenPipeError):
        return 130
