"""What the head remembers: a case for each node in trouble, and those that have ended."""

from __future__ import annotations

import dataclasses
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FOLDER = Path("/var/lib/rackwright-repair")
FORMAT = 1
# How a case has ended. Scripts read these words in the JSON of `rackwright history`.
REPAIRED, RECOVERED, LEFT_TO_AN_ADMIN = "repaired", "recovered", "left to an admin"


@dataclass
class Attempt:
    cure: str
    at: float
    # The boot in which it was tried, or "" if the node was silent.
    boot_id: str
    error: str = ""
    # Without this, the head went down meanwhile, and the cure may not have been given at all.
    is_finished: bool = False


@dataclass
class Case:
    node: str
    opened: float
    # When the node was last known to answer.
    last_heard: float
    # When nothing at all last answered at its address.
    last_missed: float = 0
    # It gets a number with its first step, so that a passing hiccup takes none.
    number: int = 0
    # Each fault's text, by its subject.
    faults: dict[str, str] = field(default_factory=dict)
    # Our own drain has replaced the health check's, which would let the node back untested.
    is_held: bool = False
    # It has had no job at some moment under our drain, so it can have none now.
    was_idle: bool = False
    # Since when only stuck jobs keep it from being idle.
    lingers_since: float | None = None
    has_evidence: bool = False
    attempts: list[Attempt] = field(default_factory=list)
    # Its test job has begun. For that, a node of Slurm's is not drained, but reserved.
    is_on_trial: bool = False
    trials: int = 0
    trial_error: str = ""
    failed_steps: int = 0
    is_handed_over: bool = False
    # What the admin has been told.
    notice: str = ""
    bundle: str = ""
    told_jobs: list[str] = field(default_factory=list)
    # Each step's time and sentence, for `history` and the portal.
    steps: list[tuple[float, str]] = field(default_factory=list)
    outcome: str = ""
    ended: float | None = None


@dataclass
class Silence:
    noticed: float
    last_heard: float


@dataclass
class Mail:
    users: list[str]
    subject: str
    text: str
    written: float


@dataclass
class State:
    open: dict[str, Case] = field(default_factory=dict)
    closed: list[Case] = field(default_factory=list)
    last_number: int = 0
    # Of every compute node that its scheduler does not hear, also those that are never repaired.
    silences: dict[str, Silence] = field(default_factory=dict)
    # When the schedulers were last asked about all nodes, and when the service last did anything.
    last_look: float = 0
    last_active: float = 0
    # Time before this does not count against a node: nobody looked, or it was not the node's fault.
    watched_since: float = 0
    is_halted: bool = False
    halt_notice: str = ""
    outbox: list[Mail] = field(default_factory=list)

    def note(self, case: Case, now: float, sentence: str) -> None:
        if not case.number:
            case.number = self.last_number = self.last_number + 1
        case.steps.append((now, sentence))

    def close(self, case: Case, now: float, outcome: str, sentence: str) -> None:
        del self.open[case.node]
        if case.number:
            self.note(case, now, sentence)
            case.outcome, case.ended = outcome, now
            self.closed = [*self.closed[-499:], case]


def to_json(state: State) -> str:
    return json.dumps({"format": FORMAT, **dataclasses.asdict(state)})


def from_json(text: str) -> State:
    def case(stored: dict[str, Any]) -> Case:
        found = Case(**stored)
        found.attempts = [Attempt(**one) for one in stored["attempts"]]
        return found

    stored = json.loads(text)
    if stored.pop("format") != FORMAT:
        raise ValueError("a newer rackwright has written it")
    state = State(**stored)
    state.open = {name: case(one) for name, one in stored["open"].items()}
    state.closed = [case(one) for one in stored["closed"]]
    state.silences = {name: Silence(**one) for name, one in stored["silences"].items()}
    state.outbox = [Mail(**one) for one in stored["outbox"]]
    return state


def load() -> State:
    file = FOLDER / "cases.json"
    return from_json(file.read_text()) if file.exists() else State()


def save(state: State) -> None:
    """It is on the disk when this returns, so that after a crash each cure is waited for."""
    unfinished = FOLDER / "cases.new"
    with unfinished.open("w") as file:
        file.write(to_json(state))
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(FOLDER / "cases.json")
    folder = os.open(FOLDER, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
