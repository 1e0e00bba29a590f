"""On the head: the service, which runs one round after another."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

from . import bundles, cases, messages
from .facts import Drain
from .head import Head
from .rounds import StepError, run_round

SETTINGS = Path("/etc/rackwright/repair.json")
ROUND_SECONDS = 20


def main() -> None:
    settings = json.loads(SETTINGS.read_text())
    head = Head(settings)
    alerts = messages.Alerts(settings["alertmanager"]) if settings["alertmanager"] else None
    last_trouble = ""
    while True:
        has_acted = False
        try:
            has_acted = run_round(_load(), head)
            last_trouble = ""
        except StepError as error:
            if str(error) != last_trouble:
                print(last_trouble := str(error), file=sys.stderr)
        # What a failed round has not saved has not happened, just as after a crash.
        state = _load()
        if alerts:
            alerts.update(state)
        if state.outbox:
            messages.send_mail(state, settings)
            cases.save(state)
        if has_acted:
            bundles.prune(state)
        time.sleep(2 if has_acted else ROUND_SECONDS)


def end_trials() -> None:
    """Runs when the service stops. If repairs are switched off, nobody else would end a trial."""
    head = Head(json.loads(SETTINGS.read_text()))
    if on_trial := [case for case in _load().open.values() if case.is_on_trial]:
        for case in on_trial:
            head.drain(case.node, Drain.REPAIR, "its test job was cut short")
        head.unreserve_all_but([])


def _load() -> cases.State:
    try:
        return cases.load()
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(f"{cases.FOLDER}/cases.json cannot be used ({error}); move it away")
