"""Cores= in a site's own gres.conf, which has to name whole sockets from Slurm 24.11 on."""

import re

FIRST_STRICT_RELEASE = "24.11"


def sockets_of(listed: str, sockets: int, cores_per_socket: int) -> list[int] | None:
    """The sockets that a list such as 0-7,16 touches, or None if it is no list of these cores."""
    ranges = _ranges(listed)
    if not ranges or any(last >= sockets * cores_per_socket for _, last in ranges):
        return None
    spans = {(first // cores_per_socket, last // cores_per_socket) for first, last in ranges}
    return sorted({socket for first, last in spans for socket in range(first, last + 1)})


def is_whole_sockets(listed: str, sockets: int, cores_per_socket: int) -> bool:
    touched = sockets_of(listed, sockets, cores_per_socket)
    if touched is None:
        return False
    named = {core for first, last in set(_ranges(listed)) for core in range(first, last + 1)}
    return len(named) == len(touched) * cores_per_socket


def cores_of(sockets: list[int], cores_per_socket: int) -> str:
    """The value of Cores= for these sockets."""
    return ",".join(f"{n * cores_per_socket}-{(n + 1) * cores_per_socket - 1}" for n in sockets)


def _ranges(listed: str) -> list[tuple[int, int]]:
    """The first and last number of each item, or nothing if any item is malformed."""
    ranges = []
    for item in listed.strip("[]").split(","):
        match = re.fullmatch("([0-9]{1,4})(?:-([0-9]{1,4}))?", item)
        if not match or int(match[1]) > int(match[2] or match[1]):
            return []
        ranges.append((int(match[1]), int(match[2] or match[1])))
    return ranges
