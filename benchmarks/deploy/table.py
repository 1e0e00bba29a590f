"""The results, as one Markdown table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from benchmarks.deploy.stopwatch import Timing


@dataclass
class Row:
    hosts: int
    change: str
    ours: Timing
    floor: Timing | None = None
    peers: dict[str, Timing] = field(default_factory=dict)


def markdown(rows: Iterable[Row], peers: Sequence[str]) -> str:
    heading = ["hosts", "change", "rackwright", *peers, "times faster than the fastest peer"]
    heading += ["floor", "times the floor", "most commands on a host, in the columns' order"]
    lines = [heading, ["---"] * len(heading), *(_cells(row, peers) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row: Row, peers: Sequence[str]) -> list[str]:
    timings = [row.ours, *(row.peers.get(peer) for peer in peers)]
    fastest = min(row.peers.values(), key=lambda timing: timing.seconds, default=None)
    return [
        str(row.hosts),
        row.change,
        *(_seconds(timing) for timing in timings),
        _ratio(fastest, row.ours),
        _seconds(row.floor),
        _ratio(row.ours, row.floor),
        " / ".join(str(timing.commands) if timing else "-" for timing in timings),
    ]


def _seconds(timing: Timing | None) -> str:
    return f"{timing.seconds:.2f}" if timing else ""


def _ratio(slower: Timing | None, faster: Timing | None) -> str:
    return f"{slower.seconds / faster.seconds:.1f}" if slower and faster else ""
