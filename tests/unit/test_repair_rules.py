"""The repair's rules, on a made-up cluster that asserts them at each step; see repair_world.py."""

import copy
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rackwright.roles.repair.node.repair.deciding import decide
from rackwright.roles.repair.node.repair.facts import CURES, Drain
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


def test_many_at_once_stop_all_repairs_and_a_straggler_gets_its_time_afterwards(world):
    for name in ("n2", "n3", "n4"):
        world.machines[name].is_plugged = False
    world.wait(HOUR)
    world.machines["n5"].faults["xid"] = "reset"
    world.wait(HOUR)
    (message,) = told(world)
    assert world.cures == [] and message.startswith("n2, n3, n4 have failed together")
    world.machines["n2"].is_plugged = world.machines["n3"].is_plugged = True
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


@pytest.mark.parametrize("obstacle", ["still has a process", "keeps failing"])
def test_a_repair_that_cannot_go_on_is_one_message(world, obstacle):
    world.machines["n2"].faults["xid"] = "reset"
    world.machines["n2"].has_stuck_job = "process" in obstacle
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


def happen(world, what, name, number):
    one = world.machines[name]
    match what:
        case "job":
            world.start_job(name, limit=600 * (number + 1))
        case "job ends":
            one.job_until = None
        case "freeze" | "crash":
            one.is_frozen, one.shows_a_crash, one.job_until = True, what == "crash", None
        case "power fails":
            one.is_on, one.job_until = False, None
        case "cable":
            world.are_all_cut = False
            one.is_plugged = bool(number % 2)
        case "all cables":
            # Only nodes that were sound fail together. One that was silent before is on its own.
            is_sound = all(map(world.answers, world.machines.values()))
            world.are_all_cut = bool(number % 2) and is_sound
            for each in world.machines.values():
                each.is_plugged = not number % 2
        case "drain":
            world.admin(name, Drain.SOMEBODY_ELSE)
        case "resume":
            world.admin(name, Drain.NOBODY)
        case "head dies":
            world.calls_to_live = number
        case "head is off":
            world.wait(HOUR, with_head=False)
        case "has_deploy" | "has_mute_bmcs" | "has_mute_slurm":
            setattr(world, what, bool(number % 2))
        case "window":
            one.is_in_a_window = bool(number % 2)
        case "bad job":
            one.fails_its_job = True
        case _:
            one.faults[what] = [*CURES, None][number % 5]


KINDS = [*FAULTS, "xid", "job", "job", "job", "job ends", "freeze", "crash", "power fails", "cable"]
KINDS += ["all cables", "drain", "resume", "head dies", "head is off", "bad job", "window"]
KINDS += ["has_deploy", "has_mute_bmcs", "has_mute_slurm"]
PAUSES = st.sampled_from([0, 1, 2, 3, 4, 5, 18, 25])
EVENTS = st.tuples(st.sampled_from(KINDS), st.integers(0, 5), st.integers(0, 20), PAUSES)


@settings(max_examples=150)
@given(st.sampled_from([3, 6]), st.sampled_from([*CURES, CURES[-1]]), st.lists(EVENTS, min_size=8))
def test_no_sequence_of_faults_breaks_a_rule_or_is_left_in_silence(count, strongest, events):
    world = World(count, strongest)
    for what, node, number, rounds in events:
        happen(world, what, f"n{node % count}", number)
        world.wait(rounds * ROUND)

    world.has_deploy = world.has_mute_slurm = False
    for one in world.machines.values():
        one.job_until, one.is_in_a_window = None, False
    world.wait(3 * HOUR)
    state = world.state
    for case in [*state.closed, *state.open.values()]:
        tried = [CURES.index(attempt.cure) for attempt in case.attempts]
        assert tried == sorted(tried) and max(Counter(tried).values(), default=0) <= 2
        hand_overs = [text for text in told(world) if f"--repair {case.number} " in text]
        assert len(hand_overs) == case.is_handed_over
    for name in world.rules.repairable:
        one, case = world.machines[name], state.open.get(name)
        is_working = one.drain is Drain.NOBODY and world.answers(one) and not one.is_reserved
        is_not_ours = one.drain is Drain.SOMEBODY_ELSE or list(one.faults) == ["mount"]
        assert is_working or is_not_ours or state.halt_notice or case.notice

    before, nodes = copy.deepcopy(state), world.look_closer(world.glance(), state)
    arguments = (nodes, world.rules, world.time + ROUND, False)
    assert decide(state, *arguments) == decide(state, *arguments) and state == before
