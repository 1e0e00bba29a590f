"""How every contestant logs in, and the floor that plain ssh sets."""

import os
from pathlib import Path

from benchmarks.deploy.stopwatch import Stopwatch, Timing


def write_config(site: Path) -> None:
    (site / "ssh_config").write_text(
        "".join(f"{key} {value}\n" for key, value in _login(site).items())
    )


def reusing_options(site: Path) -> list[str]:
    """The values for ssh's -o with which a peer uses the connections that are already open."""
    reuse = {"ControlMaster": "auto", "ControlPersist": "1h", "ControlPath": f"{site}/control-%h"}
    return [f"{key}={value}" for key, value in (_login(site) | reuse).items()]


def reusing_flags(site: Path) -> list[str]:
    return [word for option in reusing_options(site) for word in ("-o", option)]


def open_connections(watch: Stopwatch) -> None:
    _true_everywhere(watch, reusing_flags(watch.site))


def floor(watch: Stopwatch) -> Timing:
    return _true_everywhere(watch, [])


def _true_everywhere(watch: Stopwatch, flags: list[str]) -> Timing:
    argvs = [["ssh", "-F", "ssh_config", *flags, host, "true"] for host in watch.fleet.addresses]
    return watch.run(os.environ, *argvs)[0]


def _login(site: Path) -> dict[str, str]:
    return {
        "User": "root",
        "IdentityFile": f"{site}/key",
        "UserKnownHostsFile": f"{site}/known_hosts",
        "StrictHostKeyChecking": "accept-new",
        # The key exchange and cipher are those that paramiko picks.
        "KexAlgorithms": "curve25519-sha256@libssh.org",
        "Ciphers": "aes128-ctr",
    }
