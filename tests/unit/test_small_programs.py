"""The nodes' short shell programs, on a temporary file system."""

import pytest

from tests.support import role_program, run, save


def script(folder, name, text):
    save(folder, f"#!/bin/sh\n{text}\n", name).chmod(0o755)
    return folder / name


def test_every_hook_runs_in_order_and_a_failure_is_not_lost(tmp_path):
    prolog, steps = (
        script(tmp_path, "prolog", role_program("slurmd", "run-hooks.sh")),
        tmp_path / "prolog.d",
    )
    assert run(prolog).stdout == ""
    script(steps, "30-last", "echo last")
    script(steps, "10-first", "echo first; exit 3")
    script(steps, "20-off", "echo off").chmod(0o644)
    assert run(prolog, status=3).stdout.split() == ["first", "last"]


def test_metrics_outlast_a_failed_reading(tmp_path, program):
    """The pause ends the loop, so each call is one round."""
    program("sleep", "kill $PPID")
    keep, file = (
        script(tmp_path, "keep", role_program("exporters", "keep-metrics.sh")),
        tmp_path / "gpu.prom",
    )
    for reading, kept in (("echo 1", "1\n"), ("echo half; exit 1", "1\n"), ("echo 2", "2\n")):
        run(keep, file, "sh", "-c", reading, status=None)
        assert file.read_text() == kept


def move_home(tmp_path, program, status=0):
    program("usermod", f'echo "$@" >{tmp_path}/usermod')
    arguments = ("ops", tmp_path / "old", tmp_path / "local/ops")
    return run("sh", "-c", role_program("accounts", "move-home.sh"), "-", *arguments, status=status)


def test_a_home_moves_with_its_keys_and_the_old_one_stays(tmp_path, program):
    old = save(tmp_path / "old/.ssh", "key", "authorized_keys")
    save(tmp_path / "local/.ops.rackwright", "", "from-a-run-that-was-cut-short")
    for _ in range(2):
        move_home(tmp_path, program)
    assert run("ls", "-A", tmp_path / "local", tmp_path / "local/ops").stdout.split()[1::2] == [
        "ops",
        ".ssh",
    ]
    assert (tmp_path / "local/ops/.ssh/authorized_keys").read_text() == old.read_text() == "key"
    assert f"--home {tmp_path}/local/ops ops" in (tmp_path / "usermod").read_text()


def test_nobody_is_moved_into_a_home_without_their_keys(tmp_path, program):
    save(tmp_path / "old/.ssh", "key", "authorized_keys")
    (tmp_path / "local/ops").mkdir(parents=True)
    assert "lacks .ssh/authorized_keys" in move_home(tmp_path, program, status=1).stderr
    assert not (tmp_path / "usermod").exists()


def hold_slurm(tmp_path, program, release, status):
    offers = [("24.11.5-4", "Packages"), ("1:23.11.4-1", "Packages"), ("25.05.1-1", "Sources")]
    rows = "".join(f"slurm-client | {version} | a/main {kind}\n" for version, kind in offers)
    program("apt-cache", f"printf '{rows}'")
    program("dpkg-query", "exit 1")
    arguments = ("true", "apt", "slurm-client", release, tmp_path / "locks")
    return run("sh", "-c", role_program("repositories", "hold-slurm.sh"), *arguments, status=status)


def test_a_new_hold_on_slurm_replaces_only_slurms(tmp_path, program):
    locks = save(tmp_path, "kernel-6.1.*\n", "locks")
    for release in ("23.11", "24.11", "24.11"):
        hold_slurm(tmp_path, program, release, status=0)
        assert locks.read_text() == f"kernel-6.1.*\nslurm-client-{release}.*-*.*\n"


def test_a_release_that_is_not_on_offer_is_refused(tmp_path, program):
    assert "on offer: 23.11 24.11" in hold_slurm(tmp_path, program, "25.05", status=1).stderr
    assert not (tmp_path / "locks").exists()


def test_no_process_starts_in_a_pod_unless_its_groups_were_set(tmp_path, program):
    program("runc", 'echo runc "$@"')
    runc = script(tmp_path, "runc-as-user", role_program("containerd", "runc-as-user.sh"))
    script(tmp_path, "set-groups", "exit 4")
    for verb in ("create", "exec"):
        assert run(runc, "--root", "/run/a", verb, "pod", status=4).stdout == ""
    assert run(runc, "kill", "pod").stdout == "runc kill pod\n"
    script(tmp_path, "set-groups", "echo set")
    assert run(runc, "create", "pod").stdout == "set\nrunc create pod\n"


def test_a_kubeadm_that_was_cut_short_runs_again_without_its_checks(tmp_path, program):
    text = role_program("kubernetes", "run-kubeadm.sh").replace("/proc/sys/net/ipv4", str(tmp_path))
    done = tmp_path / "done"

    def attempt(ending, status):
        program("kubeadm", f"case $2 in -o) echo v1 ;; phase) echo checks ;; *) {ending} ;; esac")
        arguments = ("init", done, "stamp")
        return run("sh", "-c", text, "-", *arguments, stdin="at @VERSION@\n", status=status).stdout

    assert attempt("exit 1", status=1) == "checks\n"
    assert not done.exists()
    assert attempt('cat "$3"', status=0) == "at v1\n"
    assert done.read_text() == "stamp"


@pytest.mark.parametrize(
    ("error", "failures", "tries", "status"),
    [("Client.Timeout exceeded", 2, 4, 0), ("Client.Timeout", 99, 10, 1), ("port in use", 1, 1, 1)],
)
def test_a_join_is_tried_again_only_after_a_late_answer(
    tmp_path, program, error, failures, tries, status
):
    text = role_program("kubernetes", "run-kubeadm.sh").replace("/proc/sys/net/ipv4", str(tmp_path))
    text, log = text.replace("/etc/kubernetes", str(tmp_path)), tmp_path / "tries"
    fail = f"[ $(wc -l <{log}) -gt {failures} ] || {{ echo {error} >&2; exit 1; }}"
    program("kubeadm", f"[ $1 = join ] || exit 0; echo >>{log}; {fail}")
    program("sleep", "true")
    done = run("sh", "-c", text, "-", "join", tmp_path / "done", "stamp", stdin="", status=status)
    assert len(log.read_text()) == tries
    assert (done.stderr, (tmp_path / "done").exists()) == (f"{error}\n" * status, not status)


def test_with_docker_runs_nothing_outside_a_job_or_without_its_daemon(tmp_path, program):
    command = (
        "sh",
        "-c",
        role_program("containers", "with-docker.sh"),
        "-",
        "touch",
        tmp_path / "ran",
    )
    job = ("env", "SLURM_JOB_ID=7", f"SCRATCH={tmp_path}")
    assert "inside a job" in run("env", "-u", "SLURM_JOB_ID", *command, status=2).stderr
    program("docker", f"test -e {tmp_path}/up")
    program("dockerd-rootless.sh", "echo no subordinate ids")
    assert run(*job, *command, status=1).stderr == "no subordinate ids\n"
    assert not (tmp_path / "ran").exists()

    program("dockerd-rootless.sh", f"echo $$ >{tmp_path}/up; exec sleep 600")
    run(*job, *command)
    assert (tmp_path / "ran").exists()
    run("test", "!", "-e", f"/proc/{(tmp_path / 'up').read_text().strip()}")
