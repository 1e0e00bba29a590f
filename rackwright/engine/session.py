"""One plan or deploy: what is known about each host, and what has become of it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

from rackwright.blueprints import blueprint
from rackwright.blueprints.blueprint import Blueprint
from rackwright.common.errors import RackwrightError, suggest
from rackwright.engine import access, first_deploy, manifest, package_trial, planning, rollback
from rackwright.engine.changes import Change, Comparison
from rackwright.engine.reboot import Rescue
from rackwright.engine.vault import Vault
from rackwright.inventory import uid_file
from rackwright.model import Cluster, Node
from rackwright.model.uids import UIDS_FILE
from rackwright.rolekit import drains
from rackwright.rolekit.observed import Blocker, Lockout, Observed
from rackwright.rolekit.readings import UnreadError
from rackwright.rolekit.resources import Phase, User
from rackwright.rolekit.safeguards import DrainProbe, RunningJobs


@dataclass
class HostRun:
    """One host's part in a session."""

    node: Node
    blueprint: Blueprint
    observed: Observed | None = None
    # Something was applied after the state was read.
    is_stale: bool = False
    # What the trial of the planned installation printed.
    package_findings: str = ""
    planned: list[Change] = field(default_factory=list)
    applied: list[Change] = field(default_factory=list)
    blockers: list[Blocker] = field(default_factory=list)
    # What the plan means for jobs and people.
    effects: list[str] = field(default_factory=list)
    unreachable: str | None = None
    failure: str | None = None
    was_held_for_reboot: bool = False
    # The last phase that the host has begun.
    phase: Phase = Phase.IDS
    # Why the node is left alone.
    out_of_service: str | None = None
    # It is drained while it is serviced, which is no fault.
    is_held: bool = False

    @property
    def reboot_reason(self) -> str | None:
        return next((c.reason for c in self.planned if c.phase is Phase.REBOOT), None)

    @property
    def status(self) -> str:
        """One word for reports. Scripts read it in the JSON output."""
        if self.out_of_service is not None:
            return "out-of-service"
        if self.unreachable:
            return "unreachable"
        if self.failure:
            return "failed"
        if self.blockers:
            return "blocked"
        if self.was_held_for_reboot:
            return "needs-reboot"
        if self.applied:
            return "changed"
        return "pending" if self.planned else "unchanged"

    @property
    def trouble(self) -> str | None:
        """Why the host is not sound."""
        blocked = self.blockers[0].cause if self.blockers else None
        waiting = f"needs a reboot: {self.reboot_reason}" if self.was_held_for_reboot else None
        return self.unreachable or self.failure or blocked or waiting

    @property
    def is_sound(self) -> bool:
        return not (self.unreachable or self.failure or self.blockers or self.was_held_for_reboot)


def visible(changes: list[Change]) -> list[Change]:
    """The changes to show. Bookkeeping is shown only if there is nothing else."""
    return [change for change in changes if not change.bookkeeping] or changes[:1]


class Session:
    def __init__(
        self, cluster: Cluster, only: Iterable[str] | None = None, sudo_password: str | None = None
    ) -> None:
        self.cluster = cluster
        self.only = None if only is None else frozenset(only)
        known = [role.name for role in cluster.roles]
        if unknown := sorted((self.only or set()) - set(known)):
            raise RackwrightError(f"there is no role {unknown[0]}", suggest(unknown[0], known))
        self.vault = Vault(cluster)
        self.sudo_password = access.sudo_password(self.vault, sudo_password)
        self.runs: dict[str, HostRun] = {}
        self.may_reboot = False
        # How many people the admin has agreed to lock out.
        self.may_lock = 0
        # A role whose changes the admin wants even under running jobs.
        self.may_disturb: str | None = None
        # The parts of the head's state that a restore has at hand, so that they are not lost.
        self.restorable: Collection[str] = ()
        self.last_phase = max(Phase)
        # Where the scheduler's new configuration failed: TRIAL or CONTROLLER.
        self.rejected_in: Phase | None = None
        # The scheduler's new configuration has yet to pass its trial.
        self.is_trial_due = False
        # The head's controller has yet to run on a new configuration when the deploy begins.
        self.awaits_controller = False
        # Why no host may go on.
        self.halted_by: RackwrightError | None = None
        self.progress: Callable[[str], None] = lambda _: None
        self.renew_lock: Callable[[], None] = lambda: None
        self.rescue_for: Callable[[Node], Rescue | None] = lambda _: None
        self._is_concluded = False
        # Decided once, when the first phase starts.
        self._may_apply: bool | None = None

    def run_for(self, name: str) -> HostRun:
        if name not in self.runs:
            node = self.cluster.by_name[name]
            self.runs[name] = HostRun(node, blueprint.build(self.cluster, node))
            self.runs[name].out_of_service = self.cluster.out_of_service.get(name)
        return self.runs[name]

    @property
    def phases(self) -> list[Phase]:
        unused = [] if self.cluster.pod_nodes else [Phase.CONTROL_PLANE, Phase.KUBELET]
        unused += [] if self.cluster.controllers[1:] else [Phase.STANDBY]
        return [phase for phase in Phase if phase <= self.last_phase and phase not in unused]

    @property
    def readings(self) -> dict[Node, Observed]:
        """The last reading of each host that could be read."""
        return {run.node: run.observed for run in self.runs.values() if run.observed}

    @property
    def running_jobs(self) -> RunningJobs:
        return RunningJobs.gather(self.readings, self._unread_nodes())

    @property
    def is_blocked(self) -> bool:
        return any(run.blockers for run in self.runs.values())

    def observe(self, run: HostRun, observed: Observed, look_for_blockers: bool) -> None:
        """Takes a new reading of a host, and works out its plan and its blockers."""
        if observed.manifest.get("format", manifest.FORMAT) != manifest.FORMAT:
            raise RackwrightError("a newer rackwright deployed this node", "upgrade rackwright")
        run.observed, run.is_stale = observed, False
        comparison = self._plan(run, observed)
        if self._may_apply is None:
            run.effects = list(planning.effects(comparison, self.cluster))
            run.effects += package_trial.doubts(run.blueprint, run.package_findings, run.planned)
        found = list(planning.unread_roles(comparison))
        if look_for_blockers:
            # A restore stops short of the daemons, one of which may hang and be the reason for it.
            due = [c for c in run.planned if not (c.unread and c.phase > self.last_phase)]
            found += planning.blockers(comparison, self.cluster, due)
            found += package_trial.blockers(run.blueprint, run.package_findings, run.planned)
        run.blockers = [
            blocker
            for blocker in dict.fromkeys(found)
            if not (isinstance(blocker, Lockout) and blocker.people <= self.may_lock)
        ]

    def compare_again(self) -> None:
        """Plans every host anew from its last reading, after a change to the secrets."""
        for run in self.runs.values():
            if run.observed:
                self.observe(run, run.observed, look_for_blockers=True)
        self._is_concluded = False

    def conclude_survey(self) -> None:
        """Adds the findings that need the readings of several hosts."""
        head = self.runs.get(self.cluster.head.name)
        if head is None or self._is_concluded:
            return
        self._is_concluded = True
        if head.observed is None:
            if head.unreachable:
                self._block_changes_that_need_a_trial()
            return
        self._excuse_drained_nodes(head.observed)
        jobs = self.running_jobs
        if not self._is_reinstalled(head.blueprint, head.observed):
            # No job of ours can run before the first deploy, and after it the head has its state.
            jobs = replace(jobs, unasked=[])
        head.blockers += first_deploy.lost_state(self.cluster, head.observed, jobs, self.restorable)

    def begin_applying(self) -> bool:
        """Whether changes may be made, as no host is blocked. If so, stores secrets and uids."""
        if self._may_apply is None:
            self.conclude_survey()
            if not self.is_blocked:
                self.keep_uids()
            self._may_apply = not self.is_blocked
            used = {secret for run in self.runs.values() for secret in run.blueprint.secrets()}
            missing = {secret.name for secret in used if secret.generated} - {*self.vault.names}
            if self._may_apply and missing:
                self.vault.generate(missing)
                for run in self.runs.values():
                    if run.observed:
                        self._plan(run, run.observed)
            self._note_what_is_unproved()
        return self._may_apply

    def keep_uids(self) -> None:
        """Stores the uids that are new, unless --only leaves out the accounts and their guards."""
        users = (pair for run in self.runs.values() for pair in run.blueprint.of_type(User))
        roles = (role for role, user in users if not user.system)
        if any(self.only is None or role in self.only for role in roles) and uid_file.keep(
            self.cluster
        ):
            self.progress(f"new uids are in {self.cluster.local_path(UIDS_FILE)}; commit it")

    def _block_changes_that_need_a_trial(self) -> None:
        for run in self.runs.values():
            if rollback.replaces_config(run.planned):
                owner, head = rollback.config_of(self.cluster).owner, self.cluster.head.name
                cause = f"{owner}'s new configuration cannot be tried while {head} is down"
                run.blockers.append(Blocker(cause, "bring the head back first"))

    def _excuse_drained_nodes(self, head: Observed) -> None:
        """A node that `rackwright drain` has drained is out of service if it does not answer."""
        for _, probe in self.cluster.contributions(DrainProbe):
            listing = head.reading(probe.name)
            if not isinstance(listing, str):
                continue  # Its silent nodes stay unreachable, and so count as failures.
            for name, reason in drains.reasons(listing).items():
                run = self.runs.get(name)
                if run and run.unreachable and reason.startswith(drains.BY_HAND):
                    run.unreachable = None
                    run.out_of_service = reason.removeprefix(drains.BY_HAND)

    def _unread_nodes(self) -> list[Node]:
        """The nodes in service that take jobs and were not read, so that nobody knows which."""
        accounted_for = set(self.cluster.out_of_service)
        accounted_for |= {
            name for name, run in self.runs.items() if run.observed or run.out_of_service
        }
        return [
            node
            for node in self.cluster.by_name.values()
            if node in self.cluster.scheduled_nodes and node.name not in accounted_for
        ]

    def _is_reinstalled(self, declared: Blueprint, head: Observed) -> bool:
        """Whether the head is new, although an earlier deploy has made its secrets."""
        generated = {secret.name for secret in declared.secrets() if secret.generated}
        is_new = not head.manifest or first_deploy.UNRESTORED in head.paths
        return is_new and not generated.isdisjoint(self.vault.names)

    def _note_what_is_unproved(self) -> None:
        """Decides once what needs a trial. A sample file that a package brings later needs none."""
        head = self.runs.get(self.cluster.head.name)
        self.is_trial_due = any(rollback.replaces_config(run.planned) for run in self.runs.values())
        if self.is_trial_due and head and head.observed:
            self.is_trial_due = not rollback.is_in_use(self.cluster, head.observed, head.planned)
        self.awaits_controller = head is not None and rollback.can_undo(head.planned)

    def _plan(self, run: HostRun, observed: Observed) -> Comparison:
        adapted = run.blueprint.settled(observed)
        for role in self.cluster.roles:
            try:
                adapted.add(role.name, role.adapt(self.cluster, run.node, observed))
            except UnreadError as error:
                adapted.unread.setdefault(role.name, error)
        comparison = Comparison(adapted, observed, self.vault, self.only, self.may_disturb)
        run.planned = planning.changes(comparison, self.cluster)
        return comparison
