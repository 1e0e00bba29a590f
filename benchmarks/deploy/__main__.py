"""Times the site deploy beside its peers and plain ssh: sudo python -m benchmarks.deploy

Everything runs in namespaces of its own: the hosts reach nothing, and no mount or process stays.
Each result goes to stderr as it is measured, and the table to stdout at the end.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.deploy import fleet, installation, inventory, races, table
from benchmarks.deploy.ansible_peers import Ansible, Mitogen
from benchmarks.deploy.peer import Peer
from benchmarks.deploy.salt_peer import Salt
from rackwright.api import load
from rackwright.cli.parser import EXAMPLES
from rackwright.lab import lifecycle, tools

# The most hosts that each peer gets unless a flag says otherwise. More would take too long.
PEERS: dict[type[Peer], int] = {Ansible: 4, Mitogen: 32, Salt: 32}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[4, 32, 128], help="4 to 254")
    for peer, most in PEERS.items():
        parser.add_argument(
            f"--{peer.__name__.lower()}-up-to",
            dest=peer.title,
            type=int,
            default=most,
            metavar="HOSTS",
            help=f"the most hosts for {peer.title} (default: {most}); 0 leaves it out",
        )
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not all(races.SMALLEST <= hosts <= 254 for hosts in arguments.hosts):
        parser.error("--hosts takes numbers from 4 to 254")
    if arguments.inside and os.getpid() != 1:
        parser.error("--inside is only for the benchmark's own namespaces")
    return arguments


def prepare(work: Path, disk: Path) -> None:
    tools.run("ip", "link", "set", "lo", "up")
    tools.run("ip", "address", "add", f"{inventory.SUBNET}.0/24", "dev", "lo")
    tools.run("mount", "-t", "tmpfs", "tmpfs", work)
    (work / "image").mkdir()
    tools.run("mount", "-o", "ro,loop,noload", disk, work / "image")
    tools.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", work / "key")


def measure(work: Path, sizes: list[int], peers: dict[type[Peer], int]) -> str:
    # The proofs come first, since a peer that fails one makes the long runs worthless.
    for peer in peers:
        # Mitogen proves the same playbook in a tenth of the time.
        if not (peer is Ansible and Mitogen in peers):
            races.prove_on_fresh_hosts(work, peer)
    rows: list[table.Row] = []
    for hosts in sizes:
        rows += races.race(work, hosts, [peer for peer, most in peers.items() if hosts <= most])
    rows.append(races.crowd(work))
    return table.markdown(rows, [peer.title for peer in peers])


def main() -> None:
    arguments = parse()
    peers = {peer: most for peer in PEERS if (most := getattr(arguments, peer.title)) > 0}
    # The hosts have no mirror, and the demo's image has the packages that they need.
    disk = lifecycle.prepare(load(EXAMPLES / "lab"), print).disk(bare=False)
    if work := arguments.inside:
        prepare(work, disk)
        print(measure(work, arguments.hosts, peers))
        return
    if peers:
        installation.install()
    with tempfile.TemporaryDirectory() as folder:
        argv = [*fleet.OWN_NAMESPACES, "--net", "--mount-proc", sys.executable]
        argv += ["-m", "benchmarks.deploy", *sys.argv[1:], "--inside", folder]
        sys.exit(subprocess.call(argv))


if __name__ == "__main__":
    main()
