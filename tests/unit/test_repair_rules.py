"""The repair's rules, on a made-up cluster that asserts them at each step; see repair_world.py."""

from collections import Counter
from dataclasses import replace

import pytest

from rackwright.roles.repair.node.repair.cases import Case, Silence, State
from rackwright.roles.repair.node.repair.deciding import Step, decide
from rackwright.roles.repair.node.repair.facts import Drain, Examination, Seen
from rackwright.roles.repair.node.repair.rounds import run_round
from tests.unit.repair_world import BOOT_TIME, FAULTS, ROUND, World

HOUR = 3600


def told(world):
    return [mail.text for mail in world.state.outbox]


def outcomes(world):
    return [case.outcome for case in world.state.closed]


@pytest.fixture
def world():
    made = World()
    made.wait(2 * ROUND)
    return made


@pytest.mark.parametrize(
    ("fault", "needs", "tried"),
    [
        ("fabric", "restart", ["restart"]),
        ("fabric", "reboot", ["restart", "reboot"]),
        ("xid", "reset", ["reset"]),
        ("xid", "power-cycle", ["reset", "reboot", "power-cycle"]),
        ("lost", "reboot", ["reboot"]),
    ],
)
def test_the_mildest_cure_that_fits_comes_first_and_after_the_jobs(world, fault, needs, tried):
    world.start_job("n2", limit=HOUR)
    world.machines["n2"].faults[fault] = needs
    world.wait(HOUR - ROUND)
    assert world.cures == []
    world.wait(HOUR)
    assert world.cures == [("n2", cure) for cure in tried]
    assert outcomes(world) == ["repaired"] and not told(world)
    assert world.machines["n2"].drain is Drain.NOBODY and not world.machines["n2"].is_reserved


@pytest.mark.parametrize(
    ("node", "fault", "needs", "strongest", "why"),
    [
        ("n2", "worn", None, "power-cycle", "it needs a part.\nTried: nothing"),
        ("n2", "xid", None, "power-cycle", "no cure has helped.\nTried: a reset on"),
        ("n2", "xid", "reboot", "reset", "it needs a reboot, which health.repair does not allow"),
        ("n1", "lost", "power-cycle", "power-cycle", "has no BMC"),
    ],
)
def test_what_cannot_be_cured_is_one_message(node, fault, needs, strongest, why):
    world = World(strongest=strongest)
    world.machines[node].faults[fault] = needs
    world.wait(4 * HOUR)
    (message,) = told(world)
    assert why in message and world.machines[node].drain is Drain.HANDED_OVER


def test_a_node_that_fails_its_job_stays_out_and_is_not_rebooted_for_that(world):
    world.machines["n2"].faults["xid"], world.machines["n2"].fails_its_job = "reset", True
    world.wait(HOUR)
    assert world.cures == [("n2", "reset")] and "its test job has failed" in told(world)[0]


@pytest.mark.parametrize(("rounds", "drain"), [(6, Drain.NOBODY), (60, Drain.HANDED_OVER)])
def test_a_job_that_slurm_has_not_started_is_tried_three_times(world, rounds, drain):
    world.machines["n2"].faults["xid"], world.starts_no_job = "reset", True
    world.wait(rounds * ROUND)
    world.starts_no_job = False
    world.wait(HOUR)
    assert world.machines["n2"].drain is drain and len(world.cures) == 1


def test_a_cured_node_waits_for_a_mount_and_is_then_tested(world):
    world.machines["n2"].faults |= {"xid": "reset", "mount": None}
    world.wait(HOUR)
    assert world.cures == [("n2", "reset")] and "so it waits" in told(world)[0]
    world.machines["n2"].faults.clear()
    world.wait(HOUR)
    assert outcomes(world) == ["repaired"]


def test_a_notice_of_silence_ends_with_the_silence(world):
    world.start_job("n2")
    world.machines["n2"].is_plugged = False
    world.wait(HOUR)
    assert world.state.open["n2"].notice
    vars(world.machines["n2"]).update(is_plugged=True, faults={"mount": None})
    world.wait(HOUR)
    assert not world.state.open["n2"].notice


def test_an_admins_drain_in_a_deploy_counts_although_slurm_replaces_its_reason(world):
    world.machines["n2"].faults["xid"] = "reset"
    world.wait(ROUND)
    world.has_deploy = True
    world.admin("n2", Drain.SOMEBODY_ELSE)
    world.wait(ROUND)
    world.machines["n2"].drain, world.has_deploy = Drain.SLURM, False
    world.wait(HOUR)
    assert world.cures == []


def test_a_relapse_is_handed_over_until_an_admin_has_seen_to_the_node(world):
    def xid():
        world.machines["n2"].faults["xid"] = "reset"
        world.wait(HOUR)

    xid(), xid()
    assert len(world.cures) == 1 and "has come back since repair 1" in told(world)[0]
    world.machines["n2"].faults.clear()
    world.admin("n2", Drain.NOBODY)
    world.wait(HOUR)
    xid()
    world.wait(7 * 24 * HOUR, with_head=False)
    xid()
    assert outcomes(world) == ["repaired", "left to an admin", "repaired", "repaired"]


def test_a_relapse_counts_although_another_repair_lies_between(world):
    for fault, cure in (("xid", "reset"), ("fabric", "restart"), ("xid", "reset")):
        world.machines["n2"].faults[fault] = cure
        world.wait(HOUR)
    assert world.cures == [("n2", "reset"), ("n2", "restart")]
    (message,) = told(world)
    assert "has come back since repair 1" in message and "restart" not in message


@pytest.mark.parametrize(
    ("trouble", "tried"),
    [
        ({"faults": {"xid": "reset"}}, ["reset"]),
        ({"faults": {"xid": "reboot"}}, ["reset", None]),
        ({"is_frozen": True}, [None]),
        ({"is_frozen": True, "shows_a_crash": True}, ["power-cycle"]),
        ({"is_on": False}, ["power-cycle"]),
    ],
)
def test_a_node_with_logins_gets_each_cure_that_ends_none(trouble, tried):
    world = World(with_logins=["n2"])
    world.wait(2 * ROUND)
    vars(world.machines["n2"]).update(trouble)
    world.wait(HOUR)
    assert [cure for _, cure in world.cures] == list(filter(None, tried))
    assert ["people's logins" in text for text in told(world)] == [True] * tried.count(None)
    assert outcomes(world) == ([] if None in tried else ["repaired"])


@pytest.mark.parametrize(("is_evicted", "steps"), [(False, [Step.HOLD]), (True, [])])
def test_no_kubelet_is_restarted_that_would_kill_an_evicted_pod(world, is_evicted, steps):
    busy = {"examination": Examination((), "boot", is_busy=True), "is_alive": True}
    seen = Seen(Drain.NOBODY, False, False, has_evicted_jobs=is_evicted, daemon="kubelet", **busy)
    state = State(open={"n2": Case("n2", 0, 0)}, last_active=BOOT_TIME)
    state.silences["n2"] = Silence(0, 0)
    _, orders = decide(state, {"n2": seen}, world.rules, BOOT_TIME + ROUND, is_deploying=False)
    assert [order.step for order in orders] == steps


def test_a_pod_without_its_kubelet_is_not_said_to_have_ended(world):
    busy = {"examination": Examination((), "boot", is_busy=True), "is_alive": True}
    seen = Seen(Drain.NOBODY, False, False, has_evicted_jobs=True, daemon="kubelet", **busy)
    state = State(open={"n2": Case("n2", 0, 0, lingers_since=1)}, last_active=HOUR)
    _, (order,) = decide(state, {"n2": seen}, world.rules, HOUR + ROUND, is_deploying=False)
    assert "may still be running without its kubelet" in order.detail


def test_no_order_is_carried_out_once_a_pod_has_been_evicted(world, monkeypatch):
    world.machines["n2"].faults["xid"] = "reset"
    glance, look_closer = world.glance, world.look_closer

    def evict_meanwhile(*arguments):
        evicted = glance() | {"n2": replace(glance()["n2"], has_evicted_jobs=True)}
        monkeypatch.setattr(world, "glance", lambda: evicted)
        return look_closer(*arguments)

    world.wait(ROUND)
    monkeypatch.setattr(world, "look_closer", evict_meanwhile)
    assert world.state.open and not run_round(world.state, world)


def test_a_job_that_never_gets_a_process_is_told_after_an_hour(world):
    said = Examination((FAULTS["xid"],), "boot", is_busy=False)
    nodes = {"n2": Seen(Drain.HEALTH_CHECK, True, has_jobs=True, examination=said, is_alive=True)}
    state, orders = State(open={"n2": Case("n2", 0, 0)}), []
    for now in range(ROUND, HOUR + 3 * ROUND, ROUND):
        assert not orders
        state, orders = decide(state, nodes, world.rules, now, is_deploying=False)
    assert [order.step for order in orders] == [Step.TELL] and "has no process" in orders[0].detail


def test_a_job_that_its_node_reports_lost_only_on_its_return_is_told(world):
    world.machines["n2"].is_plugged = False
    world.wait(6 * ROUND)
    world.machines["n2"].is_plugged, world.killed = True, {"7": "ada"}
    world.wait(ROUND)
    assert outcomes(world) == ["recovered"] and "not your code" in told(world)[0]


def test_the_owner_of_a_killed_job_is_told_once(world):
    world.killed = {"7": "ada"}
    for _ in range(2):
        world.machines["n2"].faults["xid"] = "reset"
        world.wait(HOUR)
    (mail,) = (mail for mail in world.state.outbox if mail.users == ["ada"])
    assert "Your job 7 ran on n2" in mail.text and "It was not your code" in mail.text


def test_a_fault_that_no_cure_fits_is_left_to_the_health_check(world):
    world.machines["n2"].faults["mount"] = None
    world.wait(HOUR)
    world.machines["n2"].faults.clear()
    world.wait(HOUR)
    assert not (world.cures or told(world) or world.state.closed or world.state.open)


@pytest.mark.parametrize("sign", [{"is_on": False}, {"is_frozen": True, "shows_a_crash": True}])
def test_a_node_that_is_off_or_has_crashed_is_cycled_although_it_had_a_job(world, sign):
    world.start_job("n2")
    vars(world.machines["n2"]).update(sign)
    world.wait(BOOT_TIME)
    assert world.cures == []
    world.wait(HOUR)
    assert world.cures == [("n2", "power-cycle")] and outcomes(world) == ["repaired"]


def test_a_frozen_node_with_a_job_waits_for_the_jobs_limit_and_the_admin_is_told(world):
    world.start_job("n2", limit=3 * HOUR)
    world.machines["n2"].is_frozen = True
    world.wait(3 * HOUR)
    assert world.cures == [] and "a job may still be running" in told(world)[0]
    world.wait(HOUR)
    assert world.cures == [("n2", "power-cycle")] and len(told(world)) == 1


def test_a_node_whose_cable_is_back_needs_no_cure_while_slurm_has_yet_to_notice(world):
    world.start_job("n2")
    one = world.machines["n2"]
    one.is_plugged = False
    world.wait(HOUR)
    one.is_plugged, one.slurm_notices_at = True, world.time + 5 * ROUND
    world.wait(HOUR)
    assert not world.cures and outcomes(world) == ["recovered"]


def test_many_at_once_stop_all_repairs_and_a_straggler_gets_its_time_afterwards(world):
    for name in ("n2", "n3", "n4"):
        world.machines[name].is_plugged = False
    world.wait(HOUR)
    world.machines["n5"].faults["xid"] = "reset"
    world.wait(HOUR)
    (message,) = told(world)
    assert world.cures == [] and message.startswith("n2, n3, n4 have failed together")
    world.machines["n2"].is_plugged = True
    world.wait(HOUR)
    assert world.cures == []
    world.machines["n3"].is_plugged = True
    world.wait(BOOT_TIME)
    assert world.cures == [("n5", "reset")]


def test_nodes_that_an_admin_keeps_switched_off_stop_no_repair(world):
    for name in ("n3", "n4", "n5"):
        world.admin(name, Drain.SOMEBODY_ELSE)
        world.machines[name].is_on = False
    world.machines["n2"].faults["xid"] = "reset"
    world.wait(HOUR)
    assert world.cures == [("n2", "reset")]


def test_a_node_that_an_admin_has_just_switched_on_gets_its_time_to_boot(world):
    world.admin("n2", Drain.SOMEBODY_ELSE)
    world.machines["n2"].is_on = False
    world.wait(HOUR)
    vars(world.machines["n2"]).update(is_on=True, booted_at=world.time + BOOT_TIME - ROUND)
    world.admin("n2", Drain.NOBODY)
    world.wait(HOUR)
    assert not (world.cures or told(world))


def test_having_been_idle_under_the_health_checks_drain_proves_nothing(world):
    one = world.machines["n2"]
    one.faults["mount"] = None
    world.wait(5 * ROUND)
    one.faults.clear()
    world.wait(ROUND, with_head=False)
    world.start_job("n2")
    one.is_plugged = False
    world.wait(3 * ROUND, with_head=False)
    world.wait(HOUR)
    assert one.job_until and not world.cures


def test_a_repair_goes_on_when_slurm_replaces_its_reason(world):
    one = world.machines["n2"]
    one.faults["lost"] = None
    world.wait(6 * ROUND)
    assert world.cures == [("n2", "reboot")]
    one.drain = Drain.SLURM
    world.wait(2 * HOUR)
    assert world.cures[1:] == [("n2", "power-cycle")] and "no cure has helped" in told(world)[0]


@pytest.mark.parametrize("obstacle", ["has ended but does not go", "keeps failing"])
def test_a_repair_that_cannot_go_on_is_one_message(world, obstacle):
    world.machines["n2"].faults["xid"] = "reset"
    world.machines["n2"].has_stuck_job = "has ended" in obstacle
    world.refuses_drains = "failing" in obstacle
    world.wait(3 * HOUR)
    (message,) = told(world)
    assert obstacle in message and not world.cures


def test_time_in_a_deploy_or_without_the_head_does_not_count_against_a_node(world):
    world.machines["n2"].is_frozen = True
    world.wait(BOOT_TIME - ROUND)
    world.wait(HOUR, with_head=False)
    world.wait(BOOT_TIME - ROUND)
    world.has_deploy = True
    world.wait(HOUR)
    world.has_deploy = False
    world.wait(BOOT_TIME - ROUND)
    assert world.cures == []
    world.wait(HOUR)
    assert outcomes(world) == ["repaired"]


@pytest.mark.parametrize("fault", ["xid", "worn", "frozen"])
def test_the_head_may_die_at_any_step(fault):
    for calls in range(90):
        world = World()
        one = world.machines["n2"]
        if fault == "frozen":
            one.is_frozen = True
            world.wait(BOOT_TIME)
        else:
            one.faults[fault] = "reset" if fault == "xid" else None
        world.calls_to_live = calls
        for _ in range(60):
            world.wait(ROUND)
            world.start_job("n2", limit=1)
        assert max(Counter(world.cures).values(), default=0) <= 1
        if fault == "worn":
            assert one.drain is Drain.HANDED_OVER and len(told(world)) == 1
        else:
            assert outcomes(world) == ["repaired"] and not told(world), calls
            assert one.drain is Drain.NOBODY and not one.is_reserved


def test_two_nodes_are_repaired_at_a_time(world):
    """Faults that come far apart are no crowd, but their jobs can end together."""
    for name in ("n2", "n3", "n4", "n5"):
        world.start_job(name)
        world.machines[name].faults["lost"] = "reboot"
        world.wait(HOUR)
    for one in world.machines.values():
        one.job_until = None
    world.wait(5 * ROUND)
    assert [node for node, _ in world.cures] == ["n2", "n3"]
    world.wait(HOUR)
    assert outcomes(world) == ["repaired"] * 4
