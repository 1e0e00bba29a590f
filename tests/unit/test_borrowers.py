"""Which borrowing jobs are moved into a guarantee, and which are ended."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rackwright.roles.policy.node.tending import borrowers, command, owners, slurm

NOW, GRACE, GUARANTEE = 1_800_000_000, 300, 4
GUARANTEES = {"": ["guaranteed", GUARANTEE], "class": ["guaranteed-class", 1]}
SETTINGS = {"guarantees": GUARANTEES, "grace": GRACE, "owners": [], "notices": None}


def job(number, state, qos, gpus, **differences):
    """A row of squeue's."""
    fields = {
        "JobArrayID": number,
        "UserID": 2001,
        "Account": "others",
        "Partition": "main",
        "admin_comment": "",
        "State": state,
        "QOS": qos,
        "tres-alloc": "cpu=2,mem=1G,node=1" + f",gres/gpu={gpus}" * bool(gpus),
        "Sharing": "OK",
        "BatchFlag": 1,
        "PreemptTime": "N/A",
        "Reason": "Resources" if state == "PENDING" else "None",
    } | differences
    return "".join(f"{fields[name]}|" for name in slurm.FIELDS.split())


def parsed(*rows):
    return [slurm.parse(row, "NO") for row in rows]


def commands(*rows, spent=()):
    jobs = parsed(*rows)
    return [*borrowers.moves(jobs, GUARANTEES, set(spent)), *command.endings(jobs, GRACE, NOW)]


def move(number, qos="guaranteed"):
    return ["scontrol", "update", f"JobId={number}", f"QOS={qos}"]


def test_an_arrays_first_tasks_fill_what_is_left_of_the_guarantee():
    tasks = [job(f"8_{index}", "PENDING", "borrowed", 1) for index in range(5)]
    assert commands(job(7, "RUNNING", "guaranteed", 2), *tasks) == [move("8_0"), move("8_1")]


def test_a_small_job_passes_one_that_does_not_fit():
    waiting = job(1, "PENDING", "borrowed", 5), job(2, "PENDING", "borrowed", 4)
    assert commands(*waiting) == [move(2)]


@pytest.mark.parametrize(
    ("other", "has_room"),
    [
        (job(9, "RUNNING", "guaranteed", 4), False),
        (job(9, "PENDING", "guaranteed", 4), False),
        (job(9, "COMPLETING", "guaranteed", 4), True),
        (job(9, "RUNNING", "borrowed", 4), True),
        (job(9, "RUNNING", "guaranteed", 4, UserID=2002), True),
    ],
)
def test_what_counts_against_a_guarantee(other, has_room):
    assert commands(job(1, "PENDING", "borrowed", 1), other) == [move(1)] * has_room


@pytest.mark.parametrize(
    "waiting",
    [
        job(1, "PENDING", "borrowed", 1, Reason="Dependency"),
        job(1, "PENDING", "borrowed", 1, Reason="JobHeldUser"),
        job(1, "PENDING", "borrowed", 1, Reason="JobArrayTaskLimit"),
        job(1, "PENDING", "borrowed", 1, Sharing="NO"),
        job(1, "PENDING", "borrowed", 0),
        job(1, "PENDING", "interactive", 1),
    ],
)
def test_a_job_that_cannot_use_the_guarantee_leaves_it_to_the_next(waiting):
    assert commands(waiting, job(2, "PENDING", "borrowed", 4)) == [move(2)]


def test_a_groups_own_guarantee_is_counted_apart():
    lessons = [job(number, "PENDING", "borrowed", 1, Account="class") for number in (1, 2)]
    assert commands(job(9, "RUNNING", "guaranteed", 4), *lessons) == [move(1, "guaranteed-class")]


@pytest.mark.parametrize("who", ["*", "2001"])
def test_with_a_spent_budget_waiting_jobs_borrow_and_running_ones_stay(who):
    queue = [job(1, "RUNNING", "guaranteed", 1), job(2, "PENDING", "guaranteed", 1)]
    queue += [job(3, "PENDING", "borrowed", 1), job(4, "PENDING", "guaranteed", 1, Account="x")]
    assert commands(*queue, spent=[("others", who)]) == [move(2, "borrowed")]


def test_a_budget_is_spent_only_until_its_period_ends(tmp_path):
    notices = tmp_path / "notices"
    notices.write_text(f"a|*|{NOW + 1}|spent|.\nb|*|{NOW}|spent|.\nc|7|{NOW + 1}|low|.\n")
    assert command.spent_budgets(notices, NOW) == {("a", "*")}


def test_owners_take_back_no_more_than_their_nodes_hold():
    lab = {"group": "lab", "partition": "lab-owned"}
    own = {"Account": "lab", "Partition": "lab-owned,main"}
    waiting = [job(1, "PENDING", "borrowed", 1, Reason="Dependency", **own)]
    waiting += [job(number, "PENDING", "borrowed", 3, **own) for number in (2, 3, 4)]
    mate, outsider = job(8, "RUNNING", "borrowed", 2, **own), job(9, "RUNNING", "guaranteed", 6)
    moves = owners.moves(parsed(*waiting), parsed(mate, outsider), 8, lab)
    assert [words[2] for words in moves] == ["JobId=2", "JobId=3"]
    assert not list(owners.moves(parsed(*waiting), parsed(mate), 8, lab))


def test_a_preempted_script_is_ended_when_its_grace_is_over():
    preempted = job("5_2", "RUNNING", "borrowed", 1, PreemptTime=NOW - GRACE)
    assert commands(preempted) == [["scancel", "--batch", "--signal=KILL", "5_2"]]


@pytest.mark.parametrize(
    "spared",
    [
        job(5, "RUNNING", "borrowed", 1),
        job(5, "RUNNING", "borrowed", 1, PreemptTime=NOW - GRACE + 1),
        job(5, "RUNNING", "borrowed", 1, PreemptTime=NOW - GRACE, BatchFlag=0),
        job(5, "COMPLETING", "borrowed", 1, PreemptTime=NOW - GRACE),
    ],
)
def test_no_other_job_is_ended(spared):
    assert commands(spared) == []


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([2001, 2002]),
            st.sampled_from(["PENDING", "RUNNING"]),
            st.sampled_from(["guaranteed", "borrowed"]),
            st.integers(0, 5),
        ),
        max_size=10,
    )
)
def test_moves_never_overfill_a_guarantee_and_leave_nothing_for_the_next_round(queue):
    def rows(moved):
        return [
            job(number, state, "guaranteed" if move(number) in moved else qos, gpus, UserID=user)
            for number, (user, state, qos, gpus) in enumerate(queue)
        ]

    moved = commands(*rows([]))
    for helped in {user for number, (user, *_) in enumerate(queue) if move(number) in moved}:
        held = sum(
            gpus
            for number, (user, _, qos, gpus) in enumerate(queue)
            if user == helped and (qos == "guaranteed" or move(number) in moved)
        )
        assert held <= GUARANTEE
    assert commands(*rows(moved)) == []


@pytest.fixture
def round_with(program, tmp_path):
    """Runs one round against a squeue that prints the rows, and returns what Slurm was told."""

    def tend(*rows, ending="true"):
        (tmp_path / "rows").write_text("".join(f"{row}\n" for row in rows))
        (tmp_path / "told").write_text("")
        version = '[ "$1" != --version ] || exec echo slurm-wlm 24.11.5'
        program("squeue", f"{version}; cat {tmp_path}/rows; {ending}")
        program("scontrol", f'echo scontrol "$@" >>{tmp_path}/told; exit 1')
        program("scancel", f'echo scancel "$@" >>{tmp_path}/told')
        command.tend(SETTINGS)
        return [line.split() for line in (tmp_path / "told").read_text().splitlines()]

    return tend


DUE = (job(1, "PENDING", "borrowed", 1), job(2, "RUNNING", "borrowed", 1, PreemptTime=1))


def test_a_move_that_fails_does_not_hold_up_the_rest(round_with):
    assert round_with(*DUE) == [move(1), ["scancel", "--batch", "--signal=KILL", "2"]]


@pytest.mark.parametrize("ending", ["exit 1", "kill -KILL $$", "exec sleep 600"])
def test_nothing_is_done_on_a_reading_that_failed(round_with, monkeypatch, ending):
    monkeypatch.setattr(slurm, "ANSWER_SECONDS", 1)
    assert round_with(*DUE, ending=ending) == []
