"""The command gpu-reset: stops the daemons that hold a card, resets it, and starts them again."""

from __future__ import annotations

import contextlib
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from . import cards, readings, signs, xids

PROCESSES = Path("/proc")
# The units that keep the cards open, in the order in which they start.
DRIVER_UNITS = (cards.FABRIC_MANAGER, "nvidia-persistenced", "rackwright-persistence")
MONITORS = (
    *("nvidia-dcgm", "dcgm", "nvidia-dcgm-exporter", "dcgm-exporter"),
    *("rackwright-gpu-metrics", "rackwright-job-agent"),
)
# A passing nvidia-smi gets this long to let go of the cards.
PATIENCE_SECONDS = 5.0
_RESET_SECONDS = 150
_STOPPED = "stopped-for-reset.json"
_ADVICE = "wait until no job runs here, or reboot the node"


class ResetError(Exception):
    pass


def reset() -> int:
    """Resets one card, with any that have to go with it, and forgets the Xids that they had."""
    buses = [card["bus"] for card in cards.offered()] + cards.retired()
    if len(sys.argv) != 2 or (bus := sys.argv[1].lower()) not in buses:
        sys.exit(f"usage: gpu-reset ADDRESS, with one of: {' '.join(buses)}")
    # The daemons have to start again also if the admin's connection drops.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit("gpu-reset was interrupted"))
    # A job that Slurm sends from now on waits in its prolog, for this lock.
    with cards.locked("gpu-reset"):
        try:
            _refuse_if_in_use()
            _reset(bus, buses)
        except (ResetError, cards.SmiError) as error:
            sys.exit(f"{error}\n{_ADVICE}")
        finally:
            failed = _start_again()
        if failed:
            sys.exit(f"the reset is done, but this did not start again: {', '.join(failed)}")
        # Without a new reading, the next job would still find the old verdict.
        signs.update()
    return 0


def _refuse_if_in_use() -> None:
    """Even a job on another card could lose its MIG slice or its links with the daemons."""
    if node := cards.settings().slurm_node:
        # Slurm also knows of a job that has yet to open its card.
        argv = ["squeue", "--all", "--noheader", f"--nodelist={node}", "--format=%i"]
        argv.append("--states=configuring,running,suspended,stopped,completing")
        jobs = subprocess.run(argv, capture_output=True, text=True, check=False)
        if jobs.returncode:
            raise ResetError(f"squeue cannot tell whether jobs run here: {jobs.stderr.strip()}")
        if jobs.stdout.split():
            raise ResetError(f"this node has jobs: {', '.join(jobs.stdout.split())}")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while holders := _other_holders():
        if time.monotonic() >= deadline:
            raise ResetError(f"a GPU is in use by {', '.join(holders)}")
        time.sleep(0.5)


def _other_holders() -> list[str]:
    """The processes that have a card open, other than those of the units that we know."""
    known = tuple(f"/{unit}.service" for unit in DRIVER_UNITS + MONITORS)
    holders = []
    for process in PROCESSES.glob("[0-9]*"):
        with contextlib.suppress(OSError):  # the process has ended
            if _has_a_card_open(process):
                cgroups = (process / "cgroup").read_text(errors="replace").splitlines()
                if not any(line.endswith(known) for line in cgroups):
                    name = (process / "comm").read_text(errors="replace").strip()
                    holders.append(f"{name!r} (process {process.name})")
    return holders


def _has_a_card_open(process: Path) -> bool:
    for descriptor in (process / "fd").iterdir():
        with contextlib.suppress(OSError):  # the file has been closed
            if re.fullmatch(r"/dev/nvidia\d+", str(descriptor.readlink())):
                return True
    return False


def _reset(bus: str, buses: list[str]) -> None:
    settings = cards.settings()
    # From Ampere on, a running Fabric Manager lets one card be reset alone. Otherwise the cards
    # and their NVSwitches are reset together, which a command that names no card does.
    is_whole_board = bool(settings.nvswitch) and (
        settings.peers_reset_together or not cards.is_running(cards.FABRIC_MANAGER)
    )
    if is_whole_board:
        group = buses
    elif settings.peers_reset_together:
        group = _with_peers(bus)
    else:
        group = [bus]
    units = [unit for unit in DRIVER_UNITS if is_whole_board or unit != cards.FABRIC_MANAGER]
    _stop([*units, *MONITORS])
    choice = () if is_whole_board else ("-i", ",".join(group))
    # The driver refuses while anything uses a card, so this ends no job.
    said = cards.smi("--gpu-reset", *choice, seconds=_RESET_SECONDS)
    xids.forget(group)
    print(said.strip())


def _with_peers(bus: str) -> list[str]:
    """The card, and all others that have NVLinks if it has any."""
    up = readings.active_links()
    linked = signs.linked_cards() | {
        card["bus"] for card in cards.offered() if up.get(card["uuid"])
    }
    return sorted(linked) if bus in linked else [bus]


def _stop(units: list[str]) -> None:
    # The list is written first, so that the next gpu-reset makes up for one that was killed.
    earlier = cards.stored(cards.STATE / _STOPPED).get("units", [])
    running = [unit for unit in units if cards.is_running(unit)]
    cards.store(cards.STATE / _STOPPED, {"units": earlier + running})
    if running and not _systemctl("stop", *running):
        raise ResetError(f"could not stop all of {', '.join(running)}")


def _start_again() -> list[str]:
    """Starts the units that were stopped, and returns those that failed."""
    note = cards.STATE / _STOPPED
    if not note.exists():
        return []
    stopped = cards.stored(note)["units"]
    steps = [("start", unit) for unit in DRIVER_UNITS if unit in stopped]
    # A card loses its MIG slices and limits in a reset, and also without the persistence daemon.
    # Slices can be made only before the monitors open the card.
    steps.append(("restart", "rackwright-gpus"))
    steps += [("start", unit) for unit in MONITORS if unit in stopped]
    failed = [unit for verb, unit in steps if not _systemctl(verb, unit)]
    note.unlink()
    return failed


def _systemctl(*arguments: str) -> bool:
    return subprocess.run(["systemctl", *arguments], check=False).returncode == 0
