"""Reads the benchmarks' output, and says which node lags."""

import re
import statistics

# Below this share of its peers' median, a node lags.
TOLERANCE = 0.8


def all_reduce_bandwidth(output: str) -> float | None:
    """GB/s, from nccl-tests."""
    found = re.search(r"Avg bus bandwidth\s*:\s*([\d.]+)", output)
    return float(found[1]) if found else None


def ping_pong_bandwidth(output: str) -> float | None:
    """Mbit/s for the largest message, from NetPIPE."""
    found = re.findall(r"-->\s*([\d.]+) Mbps", output)
    return float(found[-1]) if found else None


def ring(names: list[str]) -> list[tuple[str, str]]:
    """Each node with its next neighbour."""
    pairs = list(zip(names, names[1:] + names[:1], strict=True))
    return pairs if len(names) > 2 else pairs[: len(names) - 1]


def best_of_each(pairs: dict[tuple[str, str], float]) -> dict[str, float]:
    """A slow node drags down both of its pairs, and each neighbour only one."""
    best: dict[str, float] = {}
    for pair, score in pairs.items():
        for name in pair:
            best[name] = max(score, best.get(name, 0))
    return best


def lag(name: str, scores: dict[str, float], unit: str) -> str | None:
    peers = [score for other, score in scores.items() if other != name]
    if peers and scores[name] < TOLERANCE * (usual := statistics.median(peers)):
        return f"{name} lags its peers: {scores[name]:g} {unit} against their {usual:g}"
    return None
