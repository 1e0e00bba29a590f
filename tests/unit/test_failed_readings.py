"""A reading that failed is never taken for an empty one, and never stops a repair."""

import ast

import pytest

from rackwright.api import load
from rackwright.blueprints import blueprint
from rackwright.engine import planning
from rackwright.engine.session import Session
from rackwright.rolekit.readings import Refused, Unanswered
from rackwright.rolekit.resources import Task
from rackwright.roles.slurm.conf import slurm_conf
from tests.support import EXAMPLES, ROOT, example, save
from tests.unit.hosts import fresh_host, summaries

SILENCE = Unanswered("no answer in 30 s", 124)
NO_MUNGE = Refused("squeue: error: Munge encode failed")
QUERIES = ("jobs", "nodes", "settings", "drains")


def failing(names, failure, **probes):
    return {"probes": dict.fromkeys(names) | probes, "failures": dict.fromkeys(names, failure)}


def planned(cluster, name, host, only=None):
    session = Session(cluster, only)
    session.observe(session.run_for(name), host, look_for_blockers=True)
    return session.run_for(name)


def actions(run):
    """One change installs the packages of several roles, and one enables their units."""
    found = set()
    for change in (change for change in run.planned if not change.unread):
        verb, _, rest = change.summary.partition(" ")
        if verb in ("install", "enable"):
            found |= {f"{verb} {name}" for name in rest.split(", ")}
        else:
            found.add(change.summary)
    return found


def test_only_site_roles_see_a_failure_as_none():
    files = [file for top in ("rackwright", "roles") for file in (ROOT / top).rglob("*.py")]
    users = {
        file.name
        for file in files
        for item in ast.walk(ast.parse(file.read_text()))
        if isinstance(item, ast.Attribute) and item.attr == "probes"
        if not (isinstance(item.value, ast.Name) and item.value.id in ("ports", "tasks"))
    }
    assert users == {"observed.py"}, "use Observed.output, .answer or .reading"


def test_a_failure_cannot_pass_for_false():
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(SILENCE)


@pytest.mark.parametrize("name", EXAMPLES)
def test_no_change_follows_from_a_probe_that_did_not_answer(name):
    """Each probe of each kind of node times out in turn."""
    cluster = load(ROOT / "inventories" / name / "cluster.yaml")
    tried = set()
    for node in blueprint.distinct_nodes(cluster):
        wanted = blueprint.build(cluster, node)
        assert not [task.name for _, task in wanted.of_type(Task) if task.probe], "use ProbedTask"
        probes = planning.read_request(wanted, 30)["probes"]
        usual = planned(cluster, node.name, fresh_host())
        for probe in probes.keys() - tried:
            run = planned(cluster, node.name, fresh_host(**failing([probe], SILENCE)))
            assert actions(run) <= actions(usual), probe
            if probe.startswith("task "):
                said = [c.reason for c in run.planned] + [b.cause for b in run.blockers]
                assert any("cannot be read: no answer in 30 s" in line for line in said), probe
        tried |= probes.keys()


def test_a_timeout_is_not_worded_as_drift(plan):
    assert "give slurmdbd its database" in summaries(plan("head"))
    run = plan("head", **failing(["task database"], SILENCE))
    (reason,) = [change.reason for change in run.planned if change.unread]
    assert reason == "the state of 'database' cannot be read: no answer in 30 s"
    assert "give slurmdbd its database" not in summaries(run)
    # The deploy starts MariaDB first, which may be all that is wrong.
    assert run.blockers == []


def test_a_task_that_does_not_answer_blocks_if_no_earlier_change_could_mend_it(plan):
    silent = failing(["task host name"], SILENCE)
    (blocker,) = plan("gpu01", ["base"], packages={"chrony": "4"}, **silent).blockers
    assert "'host name' cannot be read" in blocker.cause
    assert "ssh.timeout" in blocker.fix


def test_a_role_outside_only_does_not_block(plan):
    assert plan("gpu01", **failing(["driver"], SILENCE)).blockers
    assert plan("gpu01", ["munge"], **failing(["driver"], SILENCE)).blockers == []


def test_kubeadm_never_runs_on_a_timeout(cluster_from):
    inventory = next(site for site in map(example, EXAMPLES) if "kubernetes" in site)
    cluster = cluster_from(inventory)
    head = cluster.head.name
    assert "run kubeadm init" in summaries(planned(cluster, head, fresh_host()))
    run = planned(cluster, head, fresh_host(**failing(["task kubeadm"], SILENCE)))
    assert "run kubeadm init" not in summaries(run)
    assert "the state of 'kubeadm' cannot be read: no answer in 30 s" in [
        blocker.cause for blocker in run.blockers
    ]


@pytest.fixture
def head_with(lab_inventory, cluster_from):
    """The head's blockers, if its controller last ran on an edit of the inventory's slurm.conf."""

    def blockers(edit, failure, only=None):
        cluster = cluster_from(lab_inventory)
        last = {"last slurm.conf": edit(slurm_conf(cluster))}
        return planned(
            cluster, "head", fresh_host(**failing(QUERIES, failure, **last)), only
        ).blockers

    return blockers


@pytest.mark.parametrize("failure", [SILENCE, NO_MUNGE])
@pytest.mark.parametrize(
    ("line", "change"),
    [
        ("PartitionName=old Nodes=gpu01", "removing partition old"),
        ("NodeName=gpu03\nPartitionName=gpu Nodes=gpu[01-03]", "taking gpu03 out of partition gpu"),
        ("NodeName=gpu02 Sockets=4 Gres=gpu:8", "changing the CPUs or GPUs of gpu02"),
        ("SlurmdPort=7000", "changing SlurmdPort"),
    ],
)
def test_an_unread_queue_blocks_a_change_that_could_end_jobs(head_with, failure, line, change):
    (blocker,) = head_with(lambda text: f"{text}{line}\n", failure)
    assert blocker.cause == f"{change} may end jobs, and the queue cannot be read: {failure.said}"


def test_only_slurm_is_guarded_too(head_with):
    assert head_with(lambda text: f"{text}PartitionName=old\n", SILENCE, only=["slurm"])


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: "",
        lambda text: text[: text.index("NodeName=")],
        lambda text: f"{text}MaxJobCount=20.000\nthis is no setting\nNodeName=gpu[\n",
    ],
    ids=["as deployed", "missing", "cut short", "broken"],
)
def test_an_unread_queue_does_not_block_a_repair(head_with, edit):
    assert head_with(edit, NO_MUNGE) == []


SITE_ROLE = """
from rackwright.api import Action, Blocker, Phase, Probe, Task

def declare(cluster, node):
    yield Probe("mine", ("true",))
    yield Task("own", Phase.DATA, ("true",), lambda output: [Action(f"act on {output!r}", ())])

def blockers(cluster, node, observed):
    yield Blocker(repr(observed.probes["mine"]), "none")
"""


def test_a_site_role_gets_text_or_none(lab_inventory, cluster_from, tmp_path):
    save(tmp_path / "own", SITE_ROLE, "__init__.py")
    cluster = cluster_from(lab_inventory | {"site_roles": ["own"]})

    def seen(**differences):
        run = planned(cluster, "login", fresh_host(**differences), ["own"])
        return summaries(run), run.blockers[-1].cause

    names = ["mine", "task own"]
    assert seen(probes=dict.fromkeys(names, "yes")) == (["act on 'yes'"], "'yes'")
    assert seen(**failing(names, NO_MUNGE)) == (["act on None"], "None")
    withheld = "read again, since the state of 'own' cannot be read: no answer in 30 s"
    assert seen(**failing(names, SILENCE)) == ([withheld], "None")
