"""A moment, given in seconds since 1970, as people and as scripts read it."""

import time
from datetime import UTC, datetime


def for_people(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(seconds))


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
