"""Commands that connect to the nodes."""

import getpass
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gevent.socket import wait_read

from rackwright.cli import reports
from rackwright.cli.output import print_json, print_warnings, progress
from rackwright.common.errors import RackwrightError
from rackwright.engine.access import Credentials
from rackwright.engine.deployer import Deployer
from rackwright.engine.session import Session
from rackwright.engine.site import Site
from rackwright.history.reverts import Revert
from rackwright.inventory import accepting, load
from rackwright.model import Cluster

if TYPE_CHECKING:
    from testinfra.host import Host

    from rackwright.verify.runner import Result

# The exit status of `plan --check` when there are changes to make.
DRIFT = 3


def plan(arguments: Namespace) -> int:
    site = site_of(arguments)
    with _surveyed(site, arguments) as deployer:
        session = deployer.session
    reverts = _warn_of_reverts(site) if _has_changes(session) else []
    if arguments.json:
        print_json(reports.as_json(session, applied=False))
    else:
        diffs = reports.ALL_DIFFS if arguments.diff else reports.DIFFS_OF_EDITS
        reports.print_plan(session, diffs, reverts)
    if not all(run.is_sound for run in session.runs.values()):
        return 1
    return DRIFT if arguments.check and _has_changes(session) else 0


def deploy(arguments: Namespace) -> int:
    site = site_of(arguments)
    with _surveyed(site, arguments, lock=True) as deployer:
        session = deployer.session
        reverts = _warn_of_reverts(site) if _has_changes(session) else []
        if session.is_blocked:
            progress(
                "nothing was changed: mend the blockers, or leave those hosts out with --limit"
            )
        elif _has_changes(session):
            if not arguments.yes:
                _require_terminal(arguments.json)
                reports.print_plan(session, reports.NO_DIFFS, reverts)
                confirm(arguments, "Make these changes?")
            session.may_reboot = arguments.reboot
            secrets_before = session.vault.names
            site.apply(deployer)
            if session.vault.names != secrets_before and not arguments.lab:
                progress(
                    f"new secrets are in {session.vault.file}; back up {session.vault.key_file}"
                )
        elif session.readings:
            with site.history.recording(site.checkout, session):
                session.keep_uids()
    if arguments.json:
        print_json(reports.as_json(session, applied=True))
    else:
        reports.print_summary(session)
    return 0 if all(run.is_sound for run in session.runs.values()) else 1


def verify(arguments: Namespace) -> int:
    from rackwright.verify import runner

    if arguments.junit:
        arguments.junit.parent.mkdir(parents=True, exist_ok=True)
        arguments.junit.touch()  # a path that cannot be written fails now, not after every check
    started: set[str] = set()

    def report(result: "Result") -> None:
        if result.host not in started:
            started.add(result.host)
            progress(f"checking {result.host}")
        if result.outcome != "passed" and not arguments.json:
            print(reports.check_line(result))

    with _surveyed(site_of(arguments), arguments) as deployer:
        results = runner.verify(deployer, arguments.junit, arguments.burn_in, report)
    counted = Counter(result.outcome for result in results)
    totals = {outcome: counted[outcome] for outcome in ("passed", "failed", "skipped")}
    is_sound = totals["passed"] > 0 and not totals["failed"]
    left_out = _left_out_by_the_lab(arguments) if arguments.lab else []
    if arguments.json:
        checks = [vars(result) for result in results]
        print_json({"ok": is_sound, **totals, "checks": checks, "left_out": left_out})
    else:
        print("checks: " + ", ".join(f"{count} {outcome}" for outcome, count in totals.items()))
        if left_out:
            print("What the lab left out:", *left_out, sep="\n  ")
    return 0 if is_sound else 1


def credentials_from(arguments: Namespace) -> Credentials:
    return Credentials(
        arguments.ssh_user,
        arguments.ssh_key,
        _prompt("SSH password", "ssh_password") if arguments.ask_password else None,
        _prompt("sudo password", "sudo_password") if arguments.ask_sudo_password else None,
    )


def target_words(arguments: Namespace) -> list[str]:
    """The flags and the inventory with which another command reaches the same machines."""
    words = []
    for name in ("lab", "ssh_user", "ssh_key", "ask_password", "ask_sudo_password"):
        if value := getattr(arguments, name):
            flag = f"--{name.replace('_', '-')}"
            words.append(flag if value is True else f"{flag}={value}")
    return [*words, arguments.inventory]


def site_of(arguments: Namespace) -> Site:
    """The cluster that the command line names, or with --lab its rehearsal."""
    loaded = load.check(arguments.inventory)
    cluster = loaded.cluster
    print_warnings(cluster.file, accepting.still_open(cluster, loaded.warnings))
    if arguments.lab:
        from rackwright.lab import lifecycle

        cluster = lifecycle.rehearse(loaded, progress)
    return Site(
        cluster,
        credentials_from(arguments),
        progress,
        may_skip_lock=getattr(arguments, "no_lock", False),
        command=arguments.name_of_command,
        rehearsed=loaded.cluster if arguments.lab else None,
    )


def _warn_of_reverts(site: Site) -> list[Revert]:
    try:
        reverts = site.history.reverts(site.checkout)
    except RackwrightError as error:
        progress(f"warning: it is not known whether this checkout is up to date: {error.cause}")
        return []
    reports.print_reverts(reverts)
    return reverts


def _left_out_by_the_lab(arguments: Namespace) -> list[str]:
    from rackwright.lab import lifecycle, scale

    return scale.left_out(load.check(arguments.inventory), lifecycle.running().per_group)


@contextmanager
def _surveyed(site: Site, arguments: Namespace, lock: bool = False) -> Iterator[Deployer]:
    """Connects to the nodes that the command line selects, reads them, and plans their changes."""
    nodes = site.cluster.select(arguments.limit)
    session = site.session(getattr(arguments, "only", None))
    session.may_lock = getattr(arguments, "lock_users", 0)
    with site.surveyed(session, nodes, lock) as deployer:
        yield deployer


@contextmanager
def on_the_head(arguments: Namespace) -> Iterator[tuple[Cluster, "Host"]]:
    """A root shell on the head, or on the backup while the head is down."""
    from rackwright.verify import backend

    site = site_of(arguments)
    with site.controller() as channel:
        yield site.cluster, backend.host_on(channel)


def confirm(arguments: Namespace, question: str) -> None:
    """Raises unless the admin has given --yes, or answers yes."""
    if arguments.yes:
        return
    _require_terminal(arguments.json)
    print(f"{question} [y/N] ", end="", flush=True)
    wait_read(sys.stdin.fileno())  # unlike a blocking read, this lets the deploy lock be renewed
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise RackwrightError("nothing was changed", "answer y; `rackwright plan` shows the diffs")


def _has_changes(session: Session) -> bool:
    return any(run.planned for run in session.runs.values())


def _prompt(what: str, secret: str) -> str:
    """Asks for a password. ``secret`` names the stored secret that would do instead."""
    if not sys.stdin.isatty():
        raise RackwrightError(
            f"there is no terminal to ask for the {what}", f"run `rackwright secrets set {secret}`"
        )
    return getpass.getpass(f"{what}: ")


def _require_terminal(as_json: bool) -> None:
    if as_json or not sys.stdin.isatty():
        raise RackwrightError("there are changes, and nobody to ask; none was made", "add --yes")
