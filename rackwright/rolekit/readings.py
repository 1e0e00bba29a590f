"""What a probe gave: its output, a refusal, or no answer. A failure never stands for "empty"."""

import signal
from dataclasses import dataclass
from typing import NoReturn

from rackwright.agent.system import COULD_NOT_RUN, TIMED_OUT
from rackwright.common.errors import RackwrightError, printable

_LOOK_FOR_LOAD = "see whether the node is overloaded or a disk hangs, and try again"


@dataclass(frozen=True)
class Failure:
    said: str
    status: int = 1

    def __bool__(self) -> NoReturn:
        """mypy rejects `reading or ""`, but would let `if not reading` pass."""
        raise TypeError("a failed reading is neither true nor false: use isinstance")


class Refused(Failure):
    """The command ran and exited with an error, or is not installed. Often it means "no"."""


class Unanswered(Failure):
    """The command timed out, was killed or could not start, so nothing is known."""


Answer = str | Refused
Reading = Answer | Unanswered


class UnreadError(RackwrightError):
    """A role cannot decide without a reading that has failed. The engine blocks on it."""

    def __init__(self, subject: str, failure: Failure, fix: str = "") -> None:
        if isinstance(failure, Unanswered):
            fix = f"{fix or _LOOK_FOR_LOAD}; to allow longer, raise ssh.timeout"
        cause = f"{subject} cannot be read: {failure.said}"
        super().__init__(cause, fix or "mend that on the node, and try again")


def failure_from(status: int, errors: str) -> Refused | Unanswered:
    last_line = errors.strip().rpartition("\n")[2][:300]
    said = printable(last_line) or f"exit status {status}"
    # A shell reports a child's death by a signal as 128 and the signal's number.
    was_killed = status < 0 or 128 < status < 128 + signal.SIGRTMIN
    is_unknown = was_killed or status in (TIMED_OUT, COULD_NOT_RUN)
    return Unanswered(said, status) if is_unknown else Refused(said, status)


def lines_in(answer: Answer) -> list[str]:
    """For a probe that is refused when there is nothing to list, as `cat` of a missing file is."""
    return [] if isinstance(answer, Refused) else answer.splitlines()
