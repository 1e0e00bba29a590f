"""systemd units. A restart stays noted on the host until the unit answers again."""

from collections.abc import Iterator

from rackwright.engine.changes import Change, Comparison, Step, note, run
from rackwright.engine.files import DAEMON_RELOAD
from rackwright.observed import Unit
from rackwright.resources import Phase, Service

READY_SECONDS = 90
_ABSENT = Unit(active=False, enabled=False)


def pending_after(comparison: Comparison, file_changes: list[Change]) -> dict[str, str]:
    """What earlier deploys left undone, and what these changes add."""
    units = {DAEMON_RELOAD} | {service.unit for _, service in comparison.blueprint.of_type(Service)}
    pending: dict[str, str] = {}
    earlier = comparison.observed.manifest.get("pending", {})
    for actions in [earlier, *(change.notifies or {} for change in file_changes)]:
        for unit in units & actions.keys():
            if pending.get(unit) != "restart":
                pending[unit] = actions[unit]
    return pending


def changes(comparison: Comparison, pending: dict[str, str]) -> Iterator[Change]:
    units = comparison.observed.units
    for unit, entry in comparison.dropped("service"):
        if (state := units.get(unit, _ABSENT)) != _ABSENT:
            verb = "unmount" if unit.endswith(".mount") else "stop"
            yield Change(
                Phase.RETIRE,
                entry["role"],
                f"{verb} and disable {_short(unit)}",
                f"{_short(unit)} is no longer in the inventory",
                [_set_enabled("disable", [unit])] * state.enabled
                + [run("systemctl", "stop", "--", unit, journal=unit)] * state.active,
                needs_drain=entry["needs_drain"],
            )
    disabled = {
        service.unit: role
        for role, service in comparison.wanted(Service)
        if not service.borrowed and not units.get(service.unit, _ABSENT).enabled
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
    for role, service in comparison.blueprint.of_type(Service):
        is_active = units.get(service.unit, _ABSENT).active
        action = pending.get(service.unit)
        # A role outside --only is still restarted when a role inside it changed its files.
        if action and (is_active or service.borrowed):
            yield bring_up(role, service, action, f"is waiting for a {action}")
        elif not is_active and not service.borrowed and comparison.covers(role):
            yield bring_up(role, service, "start", "is not running")


def _short(unit: str) -> str:
    return unit.removesuffix(".service")


def _set_enabled(verb: str, units: list[str]) -> Step:
    # Each reload takes a while, and the SysV helper would add one more for every unit.
    return run("systemctl", verb, "--no-reload", "--", *units, env={"SYSTEMCTL_SKIP_SYSV": "1"})


def bring_up(role: str, service: Service, action: str, state: str) -> Change:
    unit = service.unit
    verb = {"start": "restart", "reload": "try-reload-or-restart"}.get(action, action)
    steps = [note(pending={unit: "restart"})] if action == "start" else []
    argv = service.reload if action == "reload" else ()
    steps.append(run(*argv or ("systemctl", verb, "--", unit), journal=unit))
    if service.ready:
        steps.append(run(*service.ready, timeout=60, patience=READY_SECONDS, journal=unit))
    steps.append(note(pending={unit: None}))
    name = _short(unit)
    return Change(service.phase, role, f"{action} {name}", f"{name} {state}", steps)
