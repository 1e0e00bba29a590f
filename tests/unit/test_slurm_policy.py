"""What slurm-policy tells sacctmgr. sacctmgr is a script, which lists tables from files."""

import json
import sys

import pytest

from rackwright.roles import policy
from rackwright.roles.policy.node import slurm_policy
from tests.support import save

POLICY = {
    "cluster": "lab",
    "qos": {"borrowed": {"GraceTime": "300", "MaxTRESPerUser": "gres/gpu=4", "MaxWall": ""}},
    "allowed_qos": ["normal", "borrowed"],
    "own_qos": {},
    "caps": {},
    "has_group_limits": False,
    "group_expiry": {},
    "user_expiry": {},
    "default_qos": "borrowed",
    "accounts": {"vision": 2, "others": 1},
    "others": "others",
    "users": {"ada": ["vision"], "bo": ["unlisted"]},
    "list_members": None,
    "group_accounts": {},
}
# What sacctmgr lists once that policy holds.
SETTLED = {
    "qos": ["borrowed|00:05:00|cpu=8,gres/gpu=4|"],
    "accounts": ["vision|rackwright", "others|rackwright"],
    "users": ["ada|vision", "bo|others"],
    "associations": [
        "vision||2|borrowed,normal|borrowed|",
        "others||1|borrowed,normal|borrowed|",
        "vision|ada|1|borrowed,normal|borrowed|",
        "others|bo|1|borrowed,normal|borrowed|",
    ],
}
EMPTY = dict.fromkeys(SETTLED, ())


@pytest.fixture
def told(tmp_path):
    file = save(tmp_path, "", "told")
    return lambda: file.read_text().splitlines()


@pytest.fixture
def carry_out(program, told, tmp_path, monkeypatch):
    program(
        "sacctmgr",
        f'cd {tmp_path}; if [ "$1" = -nP ]; then cat "$3"; else shift; echo "$@" >>told; fi',
    )
    program("squeue", r"printf '1|ada|(null)\n2|ada|vision\n3|stranger|(null)\n'")
    program("scontrol", f'echo "$@" >>{tmp_path}/told')

    def main(tables, step="apply", **changes):
        for name, rows in tables.items():
            save(tmp_path, "".join(f"{row}\n" for row in rows), name)
        # The program holds a lock on this folder until its process ends.
        file = save(tmp_path / step, json.dumps(POLICY | changes), "policy.json")
        monkeypatch.setattr(slurm_policy, "POLICY", file)
        monkeypatch.setattr(sys, "argv", ["slurm-policy", step])
        slurm_policy.main()
        return told()

    return main


def test_an_empty_database_gets_what_plan_printed(carry_out, capsys):
    assert carry_out(EMPTY, "plan") == []
    planned = capsys.readouterr().out.splitlines()
    qos = "QOS=borrowed,normal DefaultQOS=borrowed"
    assert planned == [
        "add qos borrowed",
        "modify qos borrowed set GraceTime=300 MaxTRESPerUser=gres/gpu=4",
        f"add account vision cluster=lab Organization=rackwright Fairshare=2 {qos}",
        f"add account others cluster=lab Organization=rackwright Fairshare=1 {qos}",
        "add user name=bo cluster=lab account=others",
        "add user name=ada cluster=lab account=vision",
    ]
    assert carry_out(EMPTY) == planned


def test_a_second_run_changes_nothing(carry_out):
    assert carry_out(SETTLED) == []


def test_a_limit_that_left_the_policy_is_cleared(carry_out):
    limited = SETTLED | {"qos": ["borrowed|00:05:00|gres/gpu=4|1-00:00:00"]}
    assert carry_out(limited) == ["modify qos borrowed set MaxWall=-1"]


def test_who_changes_group_keeps_the_history_and_cannot_submit_to_the_old(carry_out):
    assert carry_out(SETTLED, users={"ada": [], "bo": []}) == [
        "add user name=ada cluster=lab account=others",
        "modify user where name=ada cluster=lab set DefaultAccount=others",
        "modify user where name=ada cluster=lab account=vision set MaxSubmit=0",
    ]


def test_a_plan_names_who_is_barred_as_disruptive(carry_out):
    (barring,) = policy._reconcile("\n".join(carry_out(SETTLED, users={"ada": [], "bo": []})))
    assert barring.disrupts
    assert barring.summary == "bar ada from the Slurm account vision, and 2 more"
    (adding,) = policy._reconcile("add user name=cy cluster=lab account=others")
    assert not adding.disrupts


def test_who_returns_can_submit_again(carry_out):
    *others, last = SETTLED["associations"]
    assert carry_out(SETTLED | {"associations": [*others, f"{last}0"]}) == [
        "modify user where name=bo cluster=lab account=others set MaxSubmit=-1"
    ]


def test_an_admins_own_limit_stays_and_ours_goes_with_its_key(carry_out):
    *others, ada, bo = SETTLED["associations"]
    limited = SETTLED | {"associations": [*others, f"{ada}|gres/gpu=2", f"{bo}|gres/gpu=2"]}
    limited["accounts"] = ["vision|rackwright|capped by rackwright", "others|rackwright|others"]
    assert carry_out(limited) == [
        "modify user where name=ada cluster=lab account=vision set GrpTRES=gres/gpu=-1",
        "modify account where name=vision set Description=vision",
    ]


def test_the_sites_own_accounts_are_left_alone(carry_out):
    own = {"accounts": "guests|campus", "associations": "guests|cy|1|normal|normal|"}
    assert carry_out(SETTLED | {name: [*SETTLED[name], row] for name, row in own.items()}) == []


def test_waiting_jobs_get_an_account_when_the_policy_comes_in(carry_out):
    assert carry_out(SETTLED, "introduce") == ["update JobId=1 Account=vision"]


def test_a_waiting_job_follows_its_user_into_a_group_with_limits(carry_out):
    told = carry_out(SETTLED, has_group_limits=True, users={"ada": [], "bo": []})
    assert told[-2:] == ["update JobId=1 Account=others", "update JobId=2 Account=others"]


def test_a_name_in_the_directory_stays_a_name(carry_out, program, tmp_path):
    names = ["Noor@ad.example.org", "x,root", "x adminlevel=admin"]
    members = [{"name": name, "groups": ["Vision@ad.example.org"]} for name in names]
    program("members", f"echo '{json.dumps(members)}'")
    accounts = {"Vision@ad.example.org": "vision"}
    added = carry_out(SETTLED, list_members=[f"{tmp_path}/bin/members"], group_accounts=accounts)
    assert added == ["add user name=noor@ad.example.org cluster=lab account=vision"]


def test_a_member_from_the_directory_gets_the_groups_cap(carry_out, program, tmp_path):
    program("members", """echo '[{"name": "noor", "groups": ["Vision Lab"]}]'""")
    ldap = {"list_members": [f"{tmp_path}/bin/members"], "group_accounts": {"Vision Lab": "vision"}}
    assert carry_out(SETTLED, caps={"vision": 2}, **ldap)[-1] == (
        "modify user where name=noor,ada cluster=lab account=vision set GrpTRES=gres/gpu=2"
    )


def test_a_silent_directory_locks_nobody_out(carry_out, told, program, tmp_path):
    program("members", "echo SSSD is not running >&2; exit 1")
    with pytest.raises(SystemExit, match="SSSD is not running, so nothing is changed"):
        carry_out(SETTLED | {"qos": []}, users={}, list_members=[f"{tmp_path}/bin/members"])
    assert told() == []


@pytest.mark.parametrize("lost", SETTLED)
def test_a_table_that_cannot_be_read_is_not_taken_for_empty(carry_out, told, lost):
    with pytest.raises(SystemExit, match=f"sacctmgr -nP list {lost}"):
        carry_out({name: rows for name, rows in EMPTY.items() if name != lost})
    assert told() == []
