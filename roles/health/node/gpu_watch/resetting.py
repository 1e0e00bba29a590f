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
MODULES = Path("/sys/module")
# This module for displays is a client of every card, also on a node without a screen.
_DRM = "nvidia_drm"
# The units that keep the cards open, in the order in which they start.
DRIVER_UNITS = (cards.FABRIC_MANAGER, "nvidia-persistenced", "rackwright-persistence")
MONITORS = (
    *("nvidia-dcgm", "dcgm", "nvidia-dcgm-exporter", "dcgm-exporter"),
    *("rackwright-gpu-metrics", "rackwright-job-agent"),
)
KUBELET = "kubelet"
KUBE_TOOL = "/usr/local/sbin/rackwright-kube"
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
    if jobs := _jobs():
        raise ResetError(f"this node has jobs: {', '.join(jobs)}")
    # A kubelet that has just started fails any pod that comes before the device plugin does.
    if (node := cards.settings().pod_node) and "|drained|" not in _ask(KUBE_TOOL, "drains", node):
        raise ResetError("this node still takes pods; run `rackwright drain` on it first")
    units = [*(f"{unit}.service" for unit in DRIVER_UNITS + MONITORS), *_device_plugin()]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while holders := _holders_outside(units):
        if time.monotonic() >= deadline:
            raise ResetError(f"a GPU is in use by {', '.join(holders)}")
        time.sleep(0.5)


def _jobs() -> list[str]:
    """The scheduler also knows of a job that has yet to open its card."""
    settings = cards.settings()
    if settings.pod_node:
        return _ask(KUBE_TOOL, "jobs-here", "--with-sandboxes").split()
    argv = ["squeue", "--all", "--noheader", f"--nodelist={settings.slurm_node}", "--format=%i"]
    argv.append("--states=configuring,running,suspended,stopped,completing")
    return _ask(*argv).split() if settings.slurm_node else []


def _device_plugin() -> list[str]:
    """Its units. It keeps every card open, to watch for Xids."""
    return _ask(KUBE_TOOL, "plugin-units").split() if cards.settings().pod_node else []


def _ask(*argv: str) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ResetError(f"{argv[0]} cannot tell whether jobs run here: {done.stderr.strip()}")
    return done.stdout


def _holders_outside(units: list[str]) -> list[str]:
    """The processes that have a card open, other than those of these units."""
    known = tuple(f"/{unit}" for unit in units)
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
    if settings.pod_node:
        # Only the kubelet starts the plugin again, which then also offers a card that had an Xid.
        _stop([KUBELET])
        _stop(_device_plugin())
    _stop([*units, *MONITORS])
    choice = () if is_whole_board else ("-i", ",".join(group))
    _end_persistence(group)
    # The module does not hold the cards in every set-up, so the reset is worth a try anyway.
    drm_error = _unload_drm()
    try:
        # The driver refuses while anything uses a card, so this ends no job.
        said = cards.smi("--gpu-reset", *choice, seconds=_RESET_SECONDS)
    except cards.SmiError as error:
        if drm_error:
            raise ResetError(f"{error}\n{_DRM} could not be unloaded: {drm_error}") from None
        raise
    xids.forget(group)
    print(said.strip())


def _with_peers(bus: str) -> list[str]:
    """The card, and all others that have NVLinks if it has any."""
    up = readings.active_links()
    linked = signs.linked_cards() | {
        card["bus"] for card in cards.offered() if up.get(card["uuid"])
    }
    return sorted(linked) if bus in linked else [bus]


def _note(kind: str, names: list[str]) -> None:
    """Notes what is about to be stopped, so that the next gpu-reset makes up for a killed one."""
    note = cards.stored(cards.STATE / _STOPPED)
    cards.store(cards.STATE / _STOPPED, {**note, kind: sorted({*note.get(kind, []), *names})})


def _stop(units: list[str]) -> None:
    running = [unit for unit in units if cards.is_running(unit)]
    _note("units", running)
    if running and not _systemctl("stop", *running):
        raise ResetError(f"could not stop all of {', '.join(running)}")


def _end_persistence(group: list[str]) -> None:
    """Persistence mode that was turned on without the daemon outlasts it, and holds the card."""
    # A broken card may not answer, and then the reset itself says what is in the way.
    for bus in group:
        with contextlib.suppress(cards.SmiError):
            mode = cards.smi("-i", bus, "--query-gpu=persistence_mode", "--format=csv,noheader")
            if mode.strip() == "Enabled":
                _note("persistent", [bus])
                cards.smi("-i", bus, "-pm", "0")


def _unload_drm() -> str:
    """Unloads the module if it is loaded. Returns why it could not, as when it is in use."""
    if not (MODULES / _DRM).exists():
        return ""
    _note("modules", [_DRM])
    # modprobe -r would take the driver itself along, once nothing else uses that.
    done = subprocess.run(["rmmod", _DRM], capture_output=True, text=True, check=False)
    return (done.stderr.strip() or "rmmod failed") if done.returncode else ""


def _start_again() -> list[str]:
    """Brings back all that was stopped, and names what failed."""
    file = cards.STATE / _STOPPED
    if not file.exists():
        return []
    note = cards.stored(file)
    stopped = note["units"]
    failed = [unit for unit in DRIVER_UNITS if unit in stopped and not _systemctl("start", unit)]
    for bus in note.get("persistent", []):
        try:
            cards.smi("-i", bus, "-pm", "1")
        except cards.SmiError:
            failed.append(f"persistence mode of {bus}")
    # A card loses its MIG slices and limits in a reset, and also without the persistence daemon.
    # Slices can be made only before the module and the monitors open the card.
    if not _systemctl("restart", "rackwright-gpus"):
        failed.append("rackwright-gpus")
    failed += [name for name in note.get("modules", []) if not _succeeds("modprobe", name)]
    clients = (*MONITORS, KUBELET)
    failed += [unit for unit in clients if unit in stopped and not _systemctl("start", unit)]
    file.unlink()
    return failed


def _systemctl(*arguments: str) -> bool:
    return _succeeds("systemctl", *arguments)


def _succeeds(*argv: str) -> bool:
    return subprocess.run(argv, check=False).returncode == 0
