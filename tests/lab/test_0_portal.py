"""Chromium on the real hub, proxy, PAM, munge and Slurm, natively. test_slow_portal has guests."""

import re
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rackwright.api import load
from rackwright.model.health import REPAIRS
from rackwright.roles.portal import environments
from tests.lab import mirrors, portal_guards, portal_host
from tests.lab.browser import ORIGIN, Researcher, chromium
from tests.lab.scheduler import scheduler
from tests.support import eventually, new_certificate, run, save
from tests.unit.test_repair_parts import relapsed

pytestmark = pytest.mark.lab
SITE = {
    "name": "lab",
    "nodes": [
        {"names": "head", "roles": ["head", "login"], "address": "192.0.2.1"},
        {"names": "gpu01", "address": "192.0.2.3", "cpus": 2, "memory": "8G"}
        | {"gpus": {"model": "t4", "count": 2}},
    ],
    "users": {"ada": {"uid": 2001}, "grace": {"uid": 2002, "groups": "class"}},
    "admins": {"ops": {"uid": 1900}},
    "policy": {"guaranteed_gpus": 2, "groups": {"class": {"guaranteed_gpus": 1, "max_time": "2h"}}},
    "portal": {},
}
# While the node still cleans up, Slurm says only COMPLETING, and not that the job was cancelled.
STOPPED = re.compile(r"Your last notebook,\s+job \d+, (was stopped|has ended)")


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with scheduler(tmp_path_factory.mktemp("portal"), "24.11") as slurm:
        portal_host.install(slurm, SITE)
        portal_host.make_room_for_notebooks(slurm)
        portal_host.start(slurm, SITE)
        yield slurm
        slurm.run("tail -n 200 /home/*/.cache/portal/*.log >/mnt/notebooks.log; true")


@pytest.fixture(scope="module")
def browser(slurm):
    """It runs in the scheduler's network, which has no way out."""
    wrapper = f'#!/bin/sh\nexec nsenter --target={slurm.pid} --net chromium "$@"\n'
    program = save(slurm.work, wrapper, "chromium.sh")
    program.chmod(0o755)
    with chromium(program) as browser:
        yield browser


@pytest.fixture
def visit(slurm, browser):
    visitors = []

    def visit(name, origin=ORIGIN):
        visitors.append(person := Researcher(browser, name, 120, origin))
        person.enter(link(slurm, name))
        return person

    yield visit
    slurm.clear()
    for person in visitors:
        person.page.screenshot(path=slurm.work / f"last-page-of-{person.name}.png")
        person.leave()


def link(slurm, name):
    return slurm.run("/usr/local/bin/portal --link", name).stdout


def running_notebook(person):
    person.comes_to_see("home", "JupyterLab in a job")
    job = person.start_notebook("t4")
    person.sees("Your notebook is running")
    return job


def test_a_package_with_another_checksum_installs_nothing(slurm, tmp_path):
    cluster = load(save(tmp_path, SITE | {"software": portal_host.MIRROR}))
    (action,) = environments.install(cluster, "hub").decide("")
    download, install = action.commands
    run(*slurm.enter, *download.argv)
    elsewhere = [word.replace("/opt/rackwright/", "/opt/trial/") for word in install.argv]
    forged = install.stdin.partition("#")[0] + "#" + "0" * 64
    assert re.search(
        "(?i)sha256|checksum", run(*slurm.enter, *elsewhere, stdin=forged, status=1).stderr
    )
    slurm.run("test ! -e /opt/trial/hub")


def test_a_link_signs_in_once_and_no_other_credential_does(slurm, visit):
    printed = slurm.run("/usr/local/bin/portal", "ada").stdout
    assert "ssh -N -L 8780:127.0.0.1:480 lab\n" in printed
    ada = visit("ada")
    ada.page.get_by_role("link", name="Sign out").click()
    ada.sees("ssh lab portal")
    ada.picture("sign-in")
    ada.enter(own := re.search("http://\\S+", printed)[0])
    ada.sees("JupyterLab in a job")
    assert ada.page.url == f"{ORIGIN}/hub/home"

    ada.go("logout")
    for_slurm = slurm.run("munge -n | cut -d: -f2 | tr +/ -_ | tr -d =", "ada").stdout
    for refused in (own, f"{ORIGIN}/hub/enter#{for_slurm}", link(slurm, "root"), own[:-9]):
        ada.enter(refused)
        ada.sees("That link was used before")
    assert own.partition("#")[2] not in (slurm.work / "mnt/hub.log").read_text()


def test_the_choices_are_the_policys_and_a_notebook_says_why_it_waits(slurm, visit):
    grace = visit("grace")
    grace.picture("choosing")
    offer = grace.page.get_by_role("form", name="t4")
    assert offer.locator("option").all_inner_texts() == ["1", "30 minutes", "1 hour", "2 hours"]
    offer.locator("option").first.evaluate("option => option.value = 2")
    offer.get_by_role("button").click()
    grace.sees("That is not on offer")

    other = slurm.run("sbatch --parsable -D /tmp --gres=gpu:2 --wrap 'sleep 900'", "ada").stdout
    slurm.shares(other.strip())
    job = grace.start_notebook("t4", 1, "1 hour")
    grace.sees("Why: it is next, and waits for GPUs")
    grace.picture("waiting")
    facts = [slurm.field(job, name) for name in ("QOS", "Account", "TimeLimit", "Requeue")]
    assert facts == ["guaranteed-class", "class", "1:00:00", "0"]

    # The job starts while the hub is away.
    portal_host.stop(slurm)
    slurm.run(f"scancel {other}")
    log = f"cat /home/grace/.cache/portal/{job}.log; true"
    eventually("the job's start", lambda: "does not answer yet" in slurm.run(log).stdout)
    portal_host.start(slurm, SITE)
    grace.sees("Your notebook is running")
    grace.sees(re.compile(r"in 0 h 5\d min"))
    grace.picture("running")
    grace.stop_notebook(says=STOPPED)
    assert slurm.run(f"squeue -ht all -j {job} -o %T").stdout.split()[0].startswith("C")

    visit("ops").sees("An admin's account starts no notebook")


def test_an_admin_sees_each_repair_with_its_steps(slurm, visit):
    store = f"mkdir -pm 700 {Path(REPAIRS).parent}; cat >{REPAIRS}"
    run(*slurm.enter, "sh", "-c", store, stdin=relapsed().stored)
    ops = visit("ops")
    ops.comes_to_see("cluster/admin", "handed it over: the fault has come back")
    states = ops.page.locator("#repairs td .badge").all_inner_texts()
    assert states == [
        "needs an admin",
        "repaired",
    ]
    ops.picture("repairs")


def test_a_kernel_of_ones_own_outlives_the_hub_and_the_controller(slurm, visit):
    mirrors.serve(slurm.work / "mnt")
    pip = "env/bin/pip install --quiet --no-compile --index-url http://127.0.0.1:8000/pypi"
    slurm.run(f"cd && python3 -m venv env && {pip} ipykernel", "ada")
    ada = visit("ada")
    running_notebook(ada)
    ada.launch("Notebook", "Python (env)")
    assert ada.page.url.startswith(ada.server)
    said = ada.run_cell("import os, sys; x = 6; print(os.getuid(), os.getcwd(), sys.prefix)")
    assert said == "2001 /home/ada /home/ada/env"
    expect(ada.page.locator(".jp-DebuggerBugButton")).to_have_count(0)
    slurm.run("pkill -STOP -x slurmctld")
    try:
        portal_host.start(slurm, SITE)
        ada.page.reload()
        assert ada.run_cell("print(x * 7)") == "42"
    finally:
        slurm.run("pkill -CONT -x slurmctld")


def test_a_second_click_starts_no_second_job_and_a_forgotten_one_ends(slurm, visit):
    ada = visit("ada")
    ada.comes_to_see("home", "JupyterLab in a job")
    twice = """form => Promise.all([0, 1].map(() => fetch("home", {
        method: "POST", body: new URLSearchParams(new FormData(form, form.querySelector("button")))
    })))"""
    slurm.run("scontrol update PartitionName=main State=DOWN")
    ada.page.get_by_role("form", name="t4").evaluate(twice)
    (job,) = slurm.run("squeue -ho %A").stdout.split()
    portal_host.stop(slurm)
    slurm.run("rm /var/lib/rackwright-portal/jupyterhub.sqlite")
    portal_host.start(slurm, SITE)
    slurm.run("scontrol update PartitionName=main State=UP")
    eventually("the job's end", lambda: not slurm.run("squeue -h").stdout, 60)
    assert "nobody could open it" in slurm.run(f"cat /home/ada/.cache/portal/{job}.log").stdout


def test_the_tools_start_and_listen_to_nobody_else(slurm, visit):
    ada = visit("ada")
    job = running_notebook(ada)
    ada.open("TensorBoard")
    ada.page.get_by_text("/home/ada/runs").first.wait_for()
    ada.open("VS Code")
    ada.page.locator(".monaco-workbench .activitybar").wait_for()
    ada.launch("Other", "Terminal")
    ada.type_in_terminal("echo $SLURM_JOB_ID >typed")
    eventually("the terminal", lambda: slurm.run("cat /home/ada/typed; true").stdout == f"{job}\n")

    portal_guards.assert_one_port_that_wants_a_key(
        2001, lambda command, status: slurm.run(command, "grace", status)
    )
    # Port 8000 stands for a server of somebody else's on the same node.
    assert ada.page.goto(f"{ada.server}/proxy/8000/").status == 403


@contextmanager
def https(slurm, names):
    key, certificate = new_certificate(names)
    save(slurm.work / "mnt/credentials", key, "key")
    save(slurm.work, certificate, "portal.pem")
    portal = {"address": "portal.example.org", "certificate": "portal.pem"}
    portal_host.start(slurm, SITE | {"portal": portal})
    try:
        yield "https://portal.example.org"
    finally:
        portal_host.start(slurm, SITE)


@pytest.fixture(params=["a tunnel", "HTTPS"])
def origin(request, slurm):
    """Under HTTPS, users' origins are on one site, so the browser sends their cookies along."""
    names = ["portal.example.org", "*.portal.example.org"]
    with https(slurm, names) if request.param == "HTTPS" else nullcontext(ORIGIN) as origin:
        yield origin


def test_one_users_page_cannot_act_as_another(slurm, origin, visit):
    ada, grace, ops = (visit(name, origin) for name in ("ada", "grace", "ops"))
    job, _ = running_notebook(ada), running_notebook(grace)
    portal_guards.assert_no_page_acts_as_another(ada, job, grace, ops, link(slurm, "grace"))
    assert slurm.field(job, "State") == "RUNNING"


def test_an_expired_user_is_out_and_the_job_goes_on(slurm, visit):
    ada = visit("ada")
    job, unused = running_notebook(ada), link(slurm, "ada")
    terminal = portal_guards.open_terminal(ada)
    slurm.run("usermod --expiredate 2001-01-01 ada")
    try:
        terminal.wait_for_event("close")
        portal_guards.assert_is_out(ada, unused)
        assert slurm.field(job, "State") == "RUNNING"
    finally:
        slurm.run("usermod --expiredate '' ada")


def test_no_terminal_stays_open_while_accounts_cannot_be_looked_up(slurm, visit):
    ada = visit("ada")
    running_notebook(ada)
    terminal = portal_guards.open_terminal(ada)
    slurm.run("pkill -f '[p]ortal_agent'")
    try:
        terminal.wait_for_event("close")
    finally:
        portal_host.start(slurm, SITE)
    ada.comes_to_see("home", "Your notebook is running")


def test_https_on_one_name_and_a_notebook_that_the_move_leaves_behind(slurm, visit):
    with https(slurm, ["*.example.org"]) as origin:
        ada = visit("ada", origin)
        job = running_notebook(ada)
        ada.launch("Notebook", "Python 3")
        assert ada.page.url.startswith(f"{origin}/user/ada/")
        assert ada.run_cell("print(6 * 7)") == "42"
        assert {one["name"] for one in ada.context.cookies() if not one["secure"]} <= {"_xsrf"}
    ada = visit("ada")
    ada.sees("The portal has got another address")
    ada.stop_notebook(says=STOPPED)
    state = f"squeue -ht all -j {job} -o %T"
    eventually("the job's end", lambda: slurm.run(state).stdout == "CANCELLED\n", 60)
