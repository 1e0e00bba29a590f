"""Mistakes in a term's groups, budgets and reservations, and what follows from the right values."""

import json
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rackwright.inventory import load
from rackwright.model.reservations import Reservation
from rackwright.roles.kubernetes_users import offer
from rackwright.roles.reservations.node.slurm_reservations import users_of
from rackwright.roles.reservations.placement import Part, placed
from tests.support import ROOT, example, save

EXAM = {
    "groups": "cs5xx",
    "nodes": "rtx01",
    "from": "2090-02-10 09:00",
    "until": "2090-02-10 13:00",
}
BY_GPUS = {"users": "ada", "from": "2090-02-10", "until": "2090-02-10"}


@pytest.fixture
def site():
    inventory = example("teaching")
    inventory["groups"]["cs5xx"]["expires"] = "2090-06-30"
    return inventory | {"reservations": {"exam": dict(EXAM)}}


def edited(site, path, value):
    *parents, key = path.split("/")
    place = site
    for parent in parents:
        place = place[parent]
    place[key] = value
    return site


def test_the_example_is_short_and_needs_no_python():
    folder = ROOT / "inventories/teaching"
    assert len((folder / "cluster.yaml").read_text().splitlines()) < 100
    assert not list(folder.rglob("*.py"))


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        ("policy/groups/cs5x", {"max_gpus": 9}, "did you mean 'cs5xx'"),
        ("policy/groups/cs5xx/guaranteed_gpus", 2, "may hold only 1"),
        ("policy/groups/vision", {"max_gpus": 2}, "add guaranteed_gpus: 2 here"),
        ("policy/groups/cs5xx/max_time", "5h", "end every job after 4 hours"),
        ("policy/groups/cs5xx/partitions", ["clas"], "did you mean 'class'"),
        ("policy/groups/vision", {"partitions": ["main", "class"]}, "only for cs5xx"),
        ("policy/groups/cs5xx/gpu_hours_each", 2001, "more than the whole group's 2000"),
        ("policy/groups/cs5xx/gpu_hours", "2,000", "not a number of hours"),
        ("policy/groups/cs5xx/per", "term", "not a known period"),
        ("policy/groups/vision", {"per": "week"}, "there is no budget"),
        ("policy/borrowing", False, "borrowing is off"),
        ("policy/owners", {}, "no group owns a node"),
        ("partitions/main/groups", ["vision"], "which chen-lab may not use"),
        ("partitions/class/groups", ["cs5x"], "did you mean 'cs5xx'"),
        ("reservations/exam/groups", "cs5x", "there is no group cs5x"),
        ("reservations/exam/users", "adda", "did you mean 'ada'"),
        ("reservations/exam/nodes", "rtx09", "no compute node rtx09"),
        ("reservations/exam/nodes", "rtx04", "may use no partition that has these nodes"),
        ("reservations/exam/until", "2090-02-10 08:00", "ends before it starts"),
        ("reservations/exam/until", "2090-02-30", "there is no day 2090-02-30"),
        ("reservations/exam/from", "10/02/2090", "either number could be the month"),
        ("reservations/exam/from", "2090-02-10 9am", "write it like 2027-02-10 09:00"),
        ("reservations/exam/from", "10.02.2090 14:00", "ends before it starts"),
        ("reservations/exam/last", "2090-03-01", "add every: week"),
        ("reservations/exam/untill", "2090-03-01", "did you mean 'until'"),
        ("reservations/resit", EXAM | {"nodes": "rtx[01-02]"}, "exam also has rtx01 on 2090-02-10"),
        (
            "reservations/lesson",
            EXAM | {"from": "2090-01-06 12:00", "until": "2090-01-06 14:00", "every": "week"},
            "exam also has rtx01 on 2090-02-10 at 12:00",
        ),
        ("reservations/paper", BY_GPUS | {"gpus": 17}, "only 16 GPUs"),
        ("reservations/paper", BY_GPUS | {"gpus": 13}, "that overlap it"),
        ("reservations/paper", BY_GPUS, "add nodes: or gpus:"),
    ],
)
def test_one_mistake_gives_one_error_with_its_line(site, mistakes, path, value, said):
    (found,) = [one for one in mistakes(edited(site, path, value)) if not one.warning]
    assert said in f"{found.cause}; {found.fix}"
    assert found.line > 1


def test_teams_in_a_roster_do_not_keep_a_class_alive_unnoticed(site, tmp_path):
    save(tmp_path, "NetID,Group\ns1,team1\ns2,team2\n", "teams.csv")
    site["roster"][1] = {"file": "teams.csv", "groups": "cs5xx"}
    (warning,) = load.check(save(tmp_path, site)).warnings
    assert warning.cause == "members who are also in team1, team2 would never expire"


def test_a_past_reservation_may_name_what_is_gone(site, tmp_path):
    past = {"groups": "gone", "nodes": "old1", "from": "2020-01-01", "until": "2020-01-02"}
    site["reservations"] = {"a": past, "b": past, "c": past | {"gpus": 99}}
    assert not load.check(save(tmp_path, site)).warnings


def test_gpus_are_reserved_beside_others_and_off_owned_nodes(site, cluster_from):
    site["reservations"] |= {"a": BY_GPUS | {"gpus": 5}, "b": BY_GPUS | {"gpus": 4}}
    site["reservations"]["c"] = BY_GPUS | {"gpus": 8, "users": "lin"}
    parts = placed(cluster_from(site))
    assert parts["a"] == [Part("rtx04"), Part("rtx03", 1, "main")]
    assert (parts["b"], parts["c"]) == ([Part("rtx02")], [Part("hgx02")])


def test_closing_a_partition_needs_no_policy(site, cli, tmp_path):
    del site["policy"]
    cli("render", save(tmp_path, site), "--out", tmp_path / "out")
    head = tmp_path / "out/head/etc"
    assert "AllowAccounts=cs5xx" in (head / "slurm/slurm.conf").read_text()
    assert "cs5xx" in json.loads((head / "rackwright/policy.json").read_text())["accounts"]


def test_groups_may_come_from_the_directory(site, cluster_from):
    site["ldap"] = {"servers": "ldaps://ldap.example.org", "base": "dc=example", "groups": "cs6xx"}
    site["accounts"] = {"uids": "20000-29999"}
    site["policy"]["groups"]["cs6xx"] = {"guaranteed_gpus": 1}
    site["partitions"]["class"]["groups"].append("cs6xx")
    site["reservations"]["exam"]["groups"] = "cs6xx"
    assert cluster_from(site).partitions_for("cs6xx") == ["main", "class"]
    names = {"noor": "CS 6", "x,root": "CS 6", "-ada": "CS 6", "bo": "other", "cy": "other"}
    members = [{"name": name, "groups": [group]} for name, group in names.items()]
    exam = {"groups": ["cs6xx"], "users": ["ada"], "directory_users": ["cy", "gone"]}
    assert list(users_of(exam, members, {"CS 6": "cs6xx"})) == ["noor", "cy", "ada"]


def test_kubernetes_gets_the_guarantee_and_the_cap_and_check_names_the_rest(tmp_path):
    site = example("kubernetes-nas")
    user = next(iter(site["users"]))
    site["users"][user]["groups"] = ["class"]
    limits = {"guaranteed_gpus": 1, "max_gpus": 2, "max_time": "2h", "gpu_hours": 9}
    site["policy"] = {"guaranteed_gpus": 2, "groups": {"class": limits}}
    loaded = load.check(save(tmp_path, site))
    assert [one.cause for one in loaded.warnings] == [
        "max_time and gpu_hours cannot hold on Kubernetes"
    ]
    assert offer.for_kjob(loaded.cluster)["own_limits"][user] == {"quota": 1, "cap": 2}


@st.composite
def reservations(draw):
    start = datetime(2090, 1, 1) + timedelta(hours=12 * draw(st.integers(0, 70)))
    until = start + timedelta(hours=12 * draw(st.integers(1, 13)))
    written = {"from": f"{start:%F %H:%M}", "until": f"{until:%F %H:%M}"}
    times = draw(st.integers(1, 5))
    if times > 1:
        written |= {"every": "week", "last": f"{start + timedelta(weeks=times - 1):%F}"}
    hours = range(int((until - start).total_seconds()) // 3600)
    held = {start + timedelta(weeks=n, hours=hour) for n in range(times) for hour in hours}
    return Reservation.model_validate(written), held


@settings(max_examples=300)
@given(reservations(), reservations())
def test_two_reservations_overlap_if_they_share_an_hour(one, other):
    assert one[0].first_overlap(other[0]) == min(one[1] & other[1], default=None)
