"""Random sequences of faults. repair_world.py asserts the rules at each step."""

import copy
import random
from collections import Counter

from rackwright.roles.repair.node.repair.deciding import decide
from rackwright.roles.repair.node.repair.facts import CURES, Drain
from rackwright.roles.repair.node.repair.rounds import watched_cases
from tests.unit.repair_world import FAULTS, ROUND, World

HOUR = 3600
SEEDS = range(60)
TROUBLES = [*FAULTS, "xid", "lost", "freeze", "crash", "power fails", "cable", "cable"]
# Each of these comes while a repair may be under way, and lasts until the next trouble.
MISHAPS = ["drain", "resume", "window", "head is off", "bad job", "nothing", "nothing"]
MISHAPS += ["head dies", "head dies", "has_deploy", "has_mute_bmcs", "has_mute_slurm"]


def trouble(world, one, chance):
    match what := chance.choice(TROUBLES):
        case "freeze" | "crash":
            one.is_frozen, one.shows_a_crash, one.job_until = True, what == "crash", None
        case "power fails":
            one.is_on, one.job_until = False, None
        case "cable":
            one.is_plugged = False
        case _:
            one.faults[what] = chance.choice([*CURES, None])


def mishap(world, name, chance):
    match what := chance.choice(MISHAPS):
        case "drain" | "resume":
            world.admin(name, Drain.SOMEBODY_ELSE if what == "drain" else Drain.NOBODY)
        case "window":
            world.machines[name].is_in_a_window = True
        case "head is off":
            world.wait(HOUR, with_head=False)
        case "head dies":
            world.calls_to_live = chance.randrange(25)
        case "bad job":
            world.machines[name].fails_its_job = True
        case "has_deploy" | "has_mute_bmcs" | "has_mute_slurm":
            setattr(world, what, True)


def calm(world):
    world.has_deploy = world.has_mute_bmcs = world.has_mute_slurm = False
    for one in world.machines.values():
        one.is_in_a_window = False


def work(world, rounds, chance):
    """Users submit all the while, so that any node which is let in too early gets a job."""
    for _ in range(rounds):
        world.wait(ROUND)
        for name, one in world.machines.items():
            if one.is_untested or (not one.job_until and chance.random() < 0.1):
                world.start_job(name, limit=chance.choice([120, 600, 4 * HOUR]))


def mend_all(world):
    for name, one in world.machines.items():
        one.is_on = one.is_plugged = True
        one.is_frozen = one.shows_a_crash = one.fails_its_job = False
        one.faults, one.job_until = {}, None
        world.admin(name, Drain.NOBODY)
    world.wait(6 * ROUND)


def cut_all_cables(world):
    world.are_all_cut = True
    for one in world.machines.values():
        one.is_plugged = False
    world.wait(HOUR // 2)
    world.are_all_cut = False


def assert_nothing_is_left_in_silence(world):
    for one in world.machines.values():
        one.job_until = None
    world.wait(HOUR + 15 * ROUND)
    state = world.state
    for name in world.rules.repairable:
        one, case = world.machines[name], state.open.get(name)
        is_working = one.drain is Drain.NOBODY and world.answers(one) and not one.is_reserved
        is_not_ours = one.drain is Drain.SOMEBODY_ELSE or list(one.faults) == ["mount"]
        assert is_working or is_not_ours or state.halt_notice or case.notice


def assert_that_deciding_is_pure_and_yields(world):
    state = world.state
    before, nodes = copy.deepcopy(state), world.glance()
    nodes = world.look_closer(nodes, watched_cases(state, nodes, world.rules), state.is_halted)
    arguments = (state, nodes, world.rules, world.time + ROUND)
    assert decide(*arguments, False) == decide(*arguments, False) and state == before
    assert decide(*arguments, is_deploying=True)[1] == []
    assert state.open.keys() <= set(world.rules.repairable)


def live_through(chance):
    count, strongest = chance.choice([3, 6, 9]), chance.choice([*CURES, *CURES[-1:] * 4])
    world = World(count, strongest, with_logins=["n3", "n4"], runs_pods=chance.random() < 0.5)
    for _ in range(2):
        for _ in range(chance.randint(1, 5)):
            name = chance.choice(list(world.machines))
            work(world, chance.randint(1, 12), chance)
            trouble(world, world.machines[name], chance)
            work(world, chance.choice([0, 2, 3, 4, 5, 6, 19, 20]), chance)
            assert_that_deciding_is_pure_and_yields(world)
            mishap(world, name, chance)
            work(world, chance.choice([1, 4, 20]), chance)
            calm(world)
        assert_nothing_is_left_in_silence(world)
        mend_all(world)
    cut_all_cables(world)
    return world


def test_no_sequence_of_faults_breaks_a_rule():
    met = set()
    for seed in SEEDS:
        print(f"seed {seed}")
        world = live_through(random.Random(seed))
        state = world.state
        for case in [*state.closed, *state.open.values()]:
            tried = [CURES.index(attempt.cure) for attempt in case.attempts]
            assert tried == sorted(tried) and max(Counter(tried).values(), default=0) <= 2
            hand_overs = [mail for mail in state.outbox if f"--repair {case.number} " in mail.text]
            assert len(hand_overs) == case.is_handed_over
            met |= {case.outcome, *(attempt.cure for attempt in case.attempts)}
    # Sequences in which nothing is ever tried would prove nothing.
    assert met >= {*CURES, "repaired", "recovered", "left to an admin"}
