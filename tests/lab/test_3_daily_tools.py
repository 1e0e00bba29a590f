"""An admin's ordinary day: a fellow admin's deploys, and the ways onto the nodes."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.lab.terminal import terminal
from tests.support import eventually, rackwright, rackwright_json, run, save

pytestmark = pytest.mark.lab


class Admin:
    """Somebody with a clone of the site's repository."""

    def __init__(self, name, origin):
        self.name, self.site = name, origin.with_name(name)
        self.env = os.environ | {"SUDO_USER": name}
        run("git", "clone", origin, self.site)

    def git(self, *words):
        who = ("-c", f"user.name={self.name}", "-c", f"user.email={self.name}@example.org")
        return run("git", "-C", self.site, *who, *words).stdout.strip()

    def edit(self, old, new):
        text = (self.site / "cluster.yaml").read_text()
        assert text.count(old) == 1
        save(self.site, text.replace(old, new))
        self.git("commit", "-am", new)

    def rackwright(self, verb, *flags, **options):
        return rackwright(verb, self.site, "--lab", *flags, env=self.env, **options)


def test_two_admins_deploy_collide_and_go_back_under_a_running_job(lab, tmp_path):
    origin = shutil.copytree(lab.site, tmp_path / "origin")
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-mx"],
    ):
        run("git", "-C", origin, *words)
    olga, piet = Admin("olga", origin), Admin("piet", origin)
    job = lab.start_job("ada", "-w gpu01 --gres=gpu:1 --no-requeue", "exec sleep 3000")
    process = eventually("the job", lambda: lab.root("gpu01", "pgrep -u ada sleep", None).stdout)

    def limits():
        return lab.root("head", "sinfo -h -o '%l %L'").stdout.split()

    # Olga holds the lock for as long as she reads her plan, and Piet runs into it.
    olga.edit("max_time: 72h", "max_time: 48h")
    piet.edit("default_time: 3h", "default_time: 1h")
    with terminal("rackwright", "deploy", olga.site, "--lab", env=olga.env) as hers:
        plan = hers.read_until("Make these changes? [y/N] ")
        assert "changes on 4 of 4 hosts" in plan and "would revert" not in plan
        refusal = piet.rackwright("deploy", "--yes", "--limit", "head", status=1).stderr
        assert "another admin is changing the cluster: olga@" in refusal
        hers.type("y\n")
        assert hers.wait() == 0
    assert limits() == ["2-00:00:00", "3:00:00"]

    # He tries again without her commit. He is told, and --yes goes on.
    said = piet.rackwright("deploy", "--yes").stderr
    assert "would revert changes of deploy 2 by olga@" in said and "- max_time: 48h" in said
    assert said.index("would revert") < said.index("trial:")
    assert limits() == ["3-00:00:00", "1:00:00"]

    his, hers, _ = json.loads(olga.rackwright("history", "--json").stdout)["deploys"]
    for deploy, admin in ((his, piet), (hers, olga)):
        assert deploy["who"].startswith(f"{admin.name}@") and deploy["outcome"] == "changed"
        assert deploy["commit"] == admin.git("rev-parse", "HEAD")
    shown = olga.rackwright("history", "--show", "3").stdout
    assert "\n-    max_time: 48h\n" in shown and ": update /etc/slurm/slurm.conf" in shown

    # He takes her inventory back from the head alone.
    piet.rackwright("history", "--show", "2", "--out", piet.site)
    assert (piet.site / "cluster.yaml").read_text() == (olga.site / "cluster.yaml").read_text()
    piet.rackwright("deploy", "--yes")
    assert limits() == ["2-00:00:00", "3:00:00"]
    assert "would revert" not in olga.rackwright("plan", "--check").stderr

    assert lab.job_state(job) == "RUNNING"
    assert lab.root("gpu01", "pgrep -u ada sleep").stdout == process


@pytest.fixture
def through_login(lab):
    """The lab's inventory, with a route on which gpu01 lies behind the login node."""
    route = "Host gpu01\n HostName 192.0.2.3\n Port 22\n ProxyJump login\n"
    config = save(lab.site, route + (lab.folder / "ssh_config").read_text(), "jump_config")
    return lab.variant(lambda inventory: inventory["ssh"].update(config=str(config)))


@pytest.mark.harmless
def test_exec_and_ssh_take_the_deploys_route_and_its_sudo_password(lab, through_login):
    line = "id -un; case $(hostname) in gpu02) sleep 600 ;; login) exit 3 ;; esac"
    done = rackwright("exec", through_login, "all", "--timeout", "10", "--", line, status=1)
    assert done.stdout == "--- head,login,gpu[01-02] (4 hosts)\nroot\n"
    assert "failed on login: exit status 3\nfailed on gpu02: timed out after 10 s" in done.stderr
    lab.root("gpu02", "! pgrep -fx 'sleep 600'")
    assert "for installer from 192.0.2.2" in lab.root("gpu01", "journalctl -qt sshd-session").stdout

    with terminal("rackwright", "ssh", through_login, "gpu01") as shell:
        assert "password" not in shell.read_until("root@gpu01:~# ")
        shell.resize(rows=33, columns=111)
        shell.type("echo be''gun; sleep 600\n")
        shell.read_until("begun")
        shell.type("\x03")
        shell.read_until("root@gpu01:~# ")
        shell.type("stty size; exit 7\n")
        shell.read_until("33 111")
        assert shell.wait() == 7
    with terminal("rackwright", "ssh", through_login, "login", "--no-sudo") as shell:
        shell.read_until("installer@login:")
        shell.type("exit\n")
        assert shell.wait() == 0
    with terminal("rackwright", "ssh", through_login, "login", "--ask-sudo-password") as shell:
        shell.read_until("sudo password: ")
        shell.type("not this one\n")
        assert "not this one" not in shell.read_until("sudo refused the password")
        assert shell.wait() == 1


@pytest.mark.harmless
def test_logs_tell_why_a_job_died_and_follow_new_lines(lab):
    job = lab.submit("ada", "-w gpu01 --mem=60M -o /dev/null", "exec tail /dev/zero")
    ended = f"sacct -nXP -j {job} -o State"
    eventually("its end", lambda: "OUT_OF_MEMORY" in lab.root("head", ended).stdout)
    report = rackwright_json("logs", lab.site, "--lab", "--job", job)
    assert report["job"][0].startswith(f"job {job} of ada: OUT_OF_MEMORY on gpu01")
    lines = [(line["host"], line["source"], line["text"]) for line in report["lines"]]
    speakers = {line[:2] for line in lines}
    assert {("head", "slurmctld"), ("gpu01", "slurmd"), ("gpu01", "kernel")} <= speakers
    assert "_slurm_rpc_submit_batch_job" in lines[0][2]
    assert sum("_slurm_rpc_submit_batch_job" in line[2] for line in lines) == 1

    unit = rackwright("logs", lab.site, "head", "munge", "--lab", "--since", "30d").stdout
    assert "Started munge.service" in unit and "slurmctld" not in unit

    # Tests that were started in the background would hand down a Ctrl-C that is ignored.
    argv = ["env", "--default-signal=INT"]
    argv += ["rackwright", "logs", lab.site, "compute", "--lab", "--follow", "--since", "1m"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as follower:
        try:
            follower.stdout.readline()
            for node in ("gpu02", "gpu01"):
                lab.root(node, f"logger -t mark from {node}")
            marks = (line.split()[2] for line in follower.stdout if " mark: from " in line)
            assert [next(marks), next(marks)] == ["gpu02", "gpu01"]
            follower.send_signal(signal.SIGINT)
            assert follower.wait(60) == 130 and next(marks, None) is None
        finally:
            follower.kill()
