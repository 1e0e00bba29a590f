"""The prolog, the epilog and the task prolog, each of which runs the steps in a folder."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster
from rackwright.model.containers import allows_task_prolog
from rackwright.model.slurm import HOOKS, is_taken_by_hook
from rackwright.rolekit.contributions import SlurmSetting
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Directory, File, Probe, Resource
from rackwright.rolekit.templates import node_program, template

PROBE = "the site's steps"


def contribute(cluster: Cluster) -> Iterator[SlurmSetting]:
    for name, _, hook in _in_use(cluster):
        yield SlurmSetting(name, f"/etc/slurm/{hook}", fixed=True)


def declare(cluster: Cluster) -> Iterator[Resource]:
    """Any role, or the site, adds a step by putting a program into /etc/slurm/HOOK.d."""
    arguments = []
    for name, key, hook in _in_use(cluster):
        yield Directory(f"/etc/slurm/{hook}.d")
        yield File(f"/etc/slurm/{hook}", node_program(__file__, "run-hooks.sh"), 0o755)
        if programs := getattr(cluster.inventory.slurm, key):
            steps = template(__file__, "site-step.sh.j2", programs=programs, hook=hook)
            yield File(f"/etc/slurm/{hook}.d/90-site", steps, 0o755)
        arguments += [name, hook, " ".join(programs)]
    script = node_program(__file__, "find-site-steps.sh")
    yield Probe(PROBE, ("sh", "-c", script, "-", "/etc/slurm", *arguments))


def validate(cluster: Cluster) -> Iterator[Problem]:
    for name, key, hook in HOOKS:
        for program in getattr(cluster.inventory.slurm, key):
            place = ("slurm", key)
            if is_taken_by_hook(program):
                cause = f"the deploy replaces {program} with a program of its own"
                yield Problem(place, cause, "move yours to another path, and name that")
            elif program.startswith(f"/etc/slurm/{hook}.d/"):
                yield Problem(place, f"every program in {hook}.d runs already", "delete it")
            elif (name, key, hook) not in _in_use(cluster):
                yield Problem(place, f"{name} cannot run beside pyxis", "delete one of the two")


def blockers(observed: Observed) -> Iterator[Blocker]:
    """Stops a deploy that would run a site's steps differently from the site's own dispatcher."""
    lines = observed.output(PROBE, "the site's prolog and epilog steps").splitlines()
    for _, key, hook in HOOKS:
        folder, elsewhere = f"/etc/slurm/{hook}.d", f"/etc/slurm/site-{hook}.d"
        dispatchers, steps = (
            [line.split(" ", 2)[2] for line in lines if line.startswith(f"{kind} {hook} ")]
            for kind in ("loop", "unasked")
        )
        if dispatchers:
            yield Blocker(
                f"{dispatchers[0]} uses {folder}, from which rackwright would run it in turn",
                f"move the site's steps to {elsewhere}, and change that path in {dispatchers[0]}",
            )
        elif steps:
            more = f" and {len(steps) - 1} more" if steps[1:] else ""
            yield Blocker(
                f"rackwright would run {steps[0]}{more} for every job, which slurm.conf does not "
                "ask for now",
                f"move the site's steps to {elsewhere}; then list under slurm.{key} those that "
                "every job needs, or the program that chooses among them",
            )


def _in_use(cluster: Cluster) -> list[tuple[str, str, str]]:
    """The rows of HOOKS that this cluster can have."""
    return [row for row in HOOKS if row[0] != "TaskProlog" or allows_task_prolog(cluster)]
