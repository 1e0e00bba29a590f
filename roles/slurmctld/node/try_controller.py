"""Tests a new configuration by starting a throwaway slurmctld on it.

Standard input holds the files as a JSON object of texts by path. The controller has no network, no
state and no accounting, so it can touch neither a node nor a job.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The settings that the trial drops from slurm.conf. They reach outside the trial, or name things
# that only the accounting database knows.
LEFT_OUT = re.compile(
    r"(?im)^(AccountingStorage|JobComp|Slurmctld(Host|Addr|Primary|Log|Pid|Debug|Syslog)"
    r"|StateSave|SlurmSchedLog|Suspend|Resume|PriorityWeightTRES|BurstBuffer)\w*=.*\n"
    r'| (\w*QOS|\w*Accounts|TRESBillingWeights|NodeAddr|NodeHostname|BcastAddr)=("[^"]*"|\S*)'
)
MUNGE = "/run/munge"
# Two ioctls, SIOCSIFFLAGS and SIOCSIFADDR, bring loopback up and give it a second address. With
# only 127.0.0.1, glibc resolves nothing.
INTERFACE_CALLS = {
    0x8914: struct.pack("16sH22x", b"lo", 0x41),
    0x8916: struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("127.0.0.2")),
}


def prepare(folder: Path, texts: dict[str, str]) -> None:
    """Writes the trial's configuration into ``folder``, and mounts its own /etc/hosts."""
    for existing in Path("/etc/slurm").glob("*.conf"):
        if existing.name != "slurmdbd.conf" and existing.is_file():
            shutil.copy(existing, folder)
    for path, text in texts.items():
        (folder / Path(path).name).write_text(text)
    config = folder / "slurm.conf"
    config.write_text(
        f"SlurmctldHost={socket.gethostname().partition('.')[0]}(127.0.0.1)\n"
        f"StateSaveLocation={folder}\nSlurmctldPidFile={folder}/pid\n"
        f"SlurmctldLogFile={folder}/log\n" + LEFT_OUT.sub("", config.read_text())
    )
    shutil.chown(folder, "slurm")
    subprocess.run(["mount", "--bind", str(folder / "hosts"), "/etc/hosts"], check=True)


def supply_munge(folder: Path) -> None:
    """Starts a private munged, unless the real one answers.

    slurmctld does not start without munge, and this very deploy may be the one that mends it.
    """
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(f"{MUNGE}/munge.socket.2") == 0:
            return
    (folder / "key").write_bytes(os.urandom(64))
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("pid", "seed", "log")]
    for argv in (
        ["mount", "-t", "tmpfs", "-o", "mode=755,X-mount.mkdir", "tmpfs", MUNGE],
        ["munged", "--force", f"--key-file={folder}/key", *files],
    ):
        subprocess.run(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)


def complaint(folder: Path) -> str | None:
    """Runs slurmctld. Returns None if it stays up, or else the errors that it logged."""
    said = folder / "said"
    argv = ["slurmctld", "-D", "-f", str(folder / "slurm.conf")]
    with said.open("w") as log:
        daemon = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        # slurmctld logs "Running as primary" before it loads its scheduler, which can still fail.
        # So it has to stay up for one more second.
        deadline, is_up = time.monotonic() + 120, False
        while daemon.poll() is None and time.monotonic() < deadline:
            if not is_up and "Running as primary" in said.read_text(errors="replace"):
                deadline, is_up = time.monotonic() + 1, True
            time.sleep(0.05)
        if is_up and daemon.poll() is None:
            return None
    finally:
        daemon.kill()
        daemon.wait()
    lines = said.read_text(errors="replace").replace(str(folder), "/etc/slurm").splitlines()
    errors = [line for line in lines if re.search("error|fatal", line)]
    noise = r"(?i)state file|_state|recover|will be lost|Could not open"
    return "\n".join([line for line in errors if not re.search(noise, line)][-8:] or lines[-8:])


def main() -> None:
    if sys.argv[1:] != ["inside"]:
        # Run this program again in namespaces of its own. It has no file: its text is the argument
        # after `python3 -IS -c`.
        source = Path("/proc/self/cmdline").read_text().split("\0")[3]
        private = ["unshare", "--net", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
        sys.exit(subprocess.call([*private, "python3", "-IS", "-c", source, "inside"]))
    with socket.socket() as handle:
        for call, argument in INTERFACE_CALLS.items():
            fcntl.ioctl(handle, call, argument)
    with tempfile.TemporaryDirectory(prefix="rackwright-trial.", dir="/run") as name:
        prepare(Path(name), json.load(sys.stdin))
        supply_munge(Path(name))
        if (said := complaint(Path(name))) is not None:
            sys.exit(said or "it stopped without a word")


if __name__ == "__main__":
    main()
