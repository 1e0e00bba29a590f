"""systemd units. A restart stays noted on the host until the unit answers again."""

from collections.abc import Iterator

from rackwright.engine.changes import Change, Comparison, Kind, Step, note, run
from rackwright.engine.files import DAEMON_RELOAD
from rackwright.rolekit.observed import Unit
from rackwright.rolekit.resources import Phase, Service

READY_SECONDS = 90
LAST_LOOK_SECONDS = 2
_KINDS = {"start": Kind.STARTS, "restart": Kind.RESTARTS, "reload": Kind.RELOADS}
_ABSENT = Unit(active=False, enabled=False)


def pending_after(comparison: Comparison, file_changes: list[Change]) -> dict[str, str]:
    """The restarts and reloads that are due, by unit: from earlier deploys and these changes."""
    units = {DAEMON_RELOAD} | {service.unit for _, service in comparison.blueprint.of_type(Service)}
    pending: dict[str, str] = {}
    earlier = comparison.observed.manifest.get("pending", {})
    for actions in [earlier, *(change.notifies or {} for change in file_changes)]:
        for unit in units & actions.keys():
            if pending.get(unit) != "restart":
                pending[unit] = actions[unit]
    return pending


def changes(comparison: Comparison, pending: dict[str, str]) -> Iterator[Change]:
    yield from _retire(comparison)
    yield from _enable(comparison, pending)
    yield from _start_or_restart(comparison, pending)


def _retire(comparison: Comparison) -> Iterator[Change]:
    units = comparison.observed.units
    for unit, entry in comparison.dropped("service"):
        if (state := units.get(unit, _ABSENT)) != _ABSENT:
            verb = "unmount" if unit.endswith(".mount") else "stop"
            steps = []
            if state.enabled:
                steps.append(_set_enabled("disable", [unit]))
            if state.active:
                steps.append(run("systemctl", "stop", "--", unit, journal=unit))
            yield Change(
                Phase.RETIRE,
                entry["role"],
                f"{verb} and disable {_short(unit)}",
                f"{_short(unit)} is no longer in the inventory",
                steps,
                needs_drain=entry["needs_drain"],
                kind=Kind.DISRUPTS,
            )


def _enable(comparison: Comparison, pending: dict[str, str]) -> Iterator[Change]:
    """Enables the units that need it, and makes systemd read its units again if that is due."""
    units = comparison.observed.units
    disabled = {
        service.unit: role
        for role, service in comparison.wanted(Service)
        if not service.site_owned and not units.get(service.unit, _ABSENT).enabled
    }
    reload = [run("systemctl", "daemon-reload"), note(pending={DAEMON_RELOAD: None})]
    if disabled:
        listed = ", ".join(map(_short, disabled))
        yield Change(
            Phase.FILES,
            ",".join(sorted(set(disabled.values()))),
            f"enable {listed}",
            f"not enabled at boot: {listed}",
            [note(pending={DAEMON_RELOAD: "reload"}), _set_enabled("enable", [*disabled]), *reload],
        )
    elif DAEMON_RELOAD in pending:
        yield Change(Phase.FILES, "", "reload systemd", "systemd has yet to reload", reload)


def _start_or_restart(comparison: Comparison, pending: dict[str, str]) -> Iterator[Change]:
    units = comparison.observed.units
    for role, service in comparison.blueprint.of_type(Service):
        state = units.get(service.unit, _ABSENT)
        is_active = state.active
        action = pending.get(service.unit)
        # A role outside --only is still restarted when a role inside it changed its files.
        if action and (is_active or service.site_owned):
            yield bring_up(role, service, action, f"is waiting for a {action}")
        elif not is_active and not service.site_owned and comparison.covers(role):
            yield bring_up(role, service, "start", "is not running")
        elif state.keeps_crashing and service.settle_seconds and comparison.covers(role):
            yield bring_up(role, service, "start", "keeps crashing")


def last_look(applied: list[Change]) -> list[Change]:
    """Checks that the daemons which this deploy has started are still up, and still answer."""
    started: dict[str, Service] = {}
    for change in applied:
        if change.phase is Phase.REBOOT:
            started.clear()
        elif change.starts and change.starts.ready and not change.starts.site_owned:
            started[change.starts.unit] = change.starts
    if not started:
        return []
    looks = []
    for position, (unit, service) in enumerate(started.items()):
        # The host notes the restart as due again, so a failure here is not forgotten.
        steps = [
            note(pending={unit: "restart"}),
            # One wait serves all, since systemd counts the restarts of the others meanwhile.
            _stay_up(unit, LAST_LOOK_SECONDS if position == 0 else 0),
            _wait_until_ready(service),
            note(pending={unit: None}),
        ]
        summary = f"keep {_short(unit)} running"
        looks.append(
            Change(Phase.WATCH, "", summary, "", steps, bookkeeping=True, hint=service.hint)
        )
    return looks


def _short(unit: str) -> str:
    return unit.removesuffix(".service")


def _set_enabled(verb: str, units: list[str]) -> Step:
    # Each reload takes a while, and the SysV helper would add one more for every unit.
    return run("systemctl", verb, "--no-reload", "--", *units, env={"SYSTEMCTL_SKIP_SYSV": "1"})


def bring_up(role: str, service: Service, action: str, state: str) -> Change:
    """Starts, restarts or reloads a service, and waits until it answers. ``state`` says why."""
    unit = service.unit
    steps = []
    if action == "start":
        # Noted like a restart, so that the next deploy tries again if it never answers.
        steps.append(note(pending={unit: "restart"}))
    if action != "reload":
        argv: tuple[str, ...] = ("systemctl", "restart", "--", unit)
    else:
        argv = service.reload or ("systemctl", "try-reload-or-restart", "--", unit)
    steps.append(run(*argv, journal=unit))
    if service.ready and service.site_owned:
        steps.append(_wait_until_ready(service))
    elif service.ready:
        # reset-failed zeroes systemd's count of restarts, so any later one shows a crash.
        steps += [_wait_until_ready(service), run("systemctl", "reset-failed", "--", unit)]
        if service.settle_seconds:
            steps.append(_stay_up(unit, service.settle_seconds))
    steps.append(note(pending={unit: None}))
    name = _short(unit)
    summary, reason = f"{action} {name}", f"{name} {state}"
    return Change(
        service.phase,
        role,
        summary,
        reason,
        steps,
        hint=service.hint,
        starts=service,
        kind=_KINDS[action],
        subjects=(name,),
    )


def _wait_until_ready(service: Service) -> Step:
    return run(*service.ready, timeout=60, patience=READY_SECONDS, journal=service.unit)


def _stay_up(unit: str, seconds: int) -> Step:
    return "stay_up", {"unit": unit, "seconds": seconds}
