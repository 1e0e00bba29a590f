"""Reads the benchmarks' output, and says which node lags."""

import re
import statistics

# Below this share of its peers' median, a node lags.
TOLERANCE = 0.8


def all_reduce_bandwidth(output: str) -> float | None:
    """The average bus bandwidth in GB/s, from the output of nccl-tests."""
    found = re.search(r"Avg bus bandwidth\s*:\s*([\d.]+)", output)
    return float(found[1]) if found else None


def ping_pong_bandwidth(output: str) -> float | None:
    """The bandwidth in Mbit/s for the largest message, from the output of NetPIPE."""
    found = re.findall(r"-->\s*([\d.]+) Mbps", output)
    return float(found[-1]) if found else None


def ring(names: list[str]) -> list[tuple[str, str]]:
    """Pairs each node with the next, and the last with the first. Two nodes make one pair."""
    pairs = list(zip(names, names[1:] + names[:1], strict=True))
    return pairs if len(names) > 2 else pairs[: len(names) - 1]


def best_of_each(pairs: dict[tuple[str, str], float]) -> dict[str, float]:
    """The best score of each node, among the pairs that it is in.

    A slow node drags down both of its pairs, but each of its neighbours still has one good pair.
    """
    best: dict[str, float] = {}
    for pair, score in pairs.items():
        for name in pair:
            best[name] = max(score, best.get(name, 0))
    return best


def lag(name: str, scores: dict[str, float], unit: str) -> str | None:
    """A message if the node is too far below its peers' median, or else None."""
    peers = [score for other, score in scores.items() if other != name]
    if not peers:
        return None
    median = statistics.median(peers)
    if scores[name] < TOLERANCE * median:
        return f"{name} lags its peers: {scores[name]:g} {unit} against their {median:g}"
    return None
