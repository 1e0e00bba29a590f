"""The measurements, and the proofs that every peer reaches the same end state as rackwright."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.deploy import fleet, inventory, ssh
from benchmarks.deploy.ours import Rackwright
from benchmarks.deploy.peer import Peer
from benchmarks.deploy.stopwatch import Stopwatch, Timing, median
from benchmarks.deploy.table import Row
from rackwright.model import Cluster

SMALLEST = 4
MOST_RUNS = 5
# A measurement is repeated as often as its first run fits into this time.
BUDGET_SECONDS = 35
# The one line that changes: it rewrites slurm.conf on every host, and the users' guide.
MAX_TIMES = ("72h", "48h")


class Site:
    """An inventory and its running hosts."""

    def __init__(self, watch: Stopwatch, cluster: Cluster) -> None:
        self.watch, self.cluster, self.edits = watch, cluster, 0
        self.ours = Rackwright(watch)

    def edit_one_line(self) -> None:
        self.edits += 1
        max_time = MAX_TIMES[self.edits % len(MAX_TIMES)]
        self.cluster = inventory.write(self.watch.site, len(self.cluster.nodes), max_time)


@contextmanager
def fresh_site(
    work: Path, hosts: int, users: int = inventory.USERS, mounts: int = 1
) -> Iterator[Site]:
    folder = work / "site"
    folder.mkdir()
    for name in ("key", "key.pub"):
        shutil.copy(work / name, folder)
    ssh.write_config(folder)
    cluster = inventory.write(folder, hosts, MAX_TIMES[0], users, mounts)
    public_key = (folder / "key.pub").read_text()
    with fleet.running(cluster.nodes, work / "image", work / "hosts", public_key) as running:
        yield Site(Stopwatch(folder, running), cluster)
    shutil.rmtree(work / "hosts")
    shutil.rmtree(folder)


def race(work: Path, hosts: int, peers: Iterable[type[Peer]]) -> tuple[Row, Row]:
    with fresh_site(work, hosts) as site:

        def deploy_an_edit() -> Timing:
            site.edit_one_line()
            return site.ours.deploy(changes=True)

        site.ours.deploy(changes=True)
        # They take turns, so that a disturbance hits both.
        pairs = [(ssh.floor(site.watch), site.ours.deploy(changes=False)) for _ in range(MOST_RUNS)]
        floors, idles = zip(*pairs, strict=True)
        floor = _summed_up(hosts, "the floor", list(floors))
        idle = Row(hosts, "none", _summed_up(hosts, "rackwright, no change", list(idles)), floor)
        edit = Row(hosts, "one line", _measure(hosts, "rackwright, one line", deploy_an_edit))
        for kind in peers:
            idle.peers[kind.title], edit.peers[kind.title] = _race_peer(site, kind(site.watch))
        return idle, edit


def _race_peer(site: Site, peer: Peer) -> tuple[Timing, Timing]:
    """The peer must change nothing after our deploy, and its own edit must leave us nothing."""
    hosts = len(site.cluster.nodes)

    def deploy_an_edit() -> Timing:
        site.edit_one_line()
        peer.prepare(site.cluster)
        timing = peer.deploy(changes=True)
        site.ours.require_empty_plan()
        return timing

    peer.prepare(site.cluster)
    peer.warm_up()
    idle = _measure(hosts, f"{peer.title}, no change", lambda: peer.deploy(changes=False))
    return idle, _measure(hosts, f"{peer.title}, one line", deploy_an_edit)


def crowd(work: Path) -> Row:
    change = "none, with 1,000 users and keys and 20 mounts"
    with fresh_site(work, SMALLEST, users=1000, mounts=20) as site:
        site.ours.deploy(changes=True)
        idle = _measure(SMALLEST, f"rackwright, {change}", lambda: site.ours.deploy(changes=False))
        return Row(SMALLEST, change, idle)


def prove_on_fresh_hosts(work: Path, kind: type[Peer]) -> None:
    """Alone, the peer must leave rackwright nothing to do but write its manifest."""
    with fresh_site(work, SMALLEST) as site:
        peer = kind(site.watch)
        peer.prepare(site.cluster)
        timing = peer.deploy(changes=True)
        if left := [summary for summary in site.ours.planned() if "manifest.json" not in summary]:
            sys.exit(f"{peer.title} left this undone: {left}")
        _summed_up(SMALLEST, f"{peer.title}, fresh hosts, leaves only our manifest", [timing])


def _measure(hosts: int, what: str, run: Callable[[], Timing]) -> Timing:
    first = run()
    runs = min(MOST_RUNS, int(BUDGET_SECONDS / first.seconds))
    return _summed_up(hosts, what, [first, *(run() for _ in range(runs - 1))])


def _summed_up(hosts: int, what: str, timings: list[Timing]) -> Timing:
    """Prints the result at once, so that a later failure does not lose it."""
    result, each = median(timings), " ".join(f"{timing.seconds:.2f}" for timing in timings)
    figures = f"{result.seconds:.2f} s (runs: {each}), most commands on a host: {result.commands}"
    print(f"{hosts} hosts, {what}: {figures}", file=sys.stderr, flush=True)
    return result
