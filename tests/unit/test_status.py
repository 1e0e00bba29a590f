"""`rackwright status` from its command line to its screen. The nodes' programs are stand-ins."""

import contextlib
from types import SimpleNamespace

import pytest

from rackwright.cli import parser, watch
from rackwright.engine.site import Site
from tests.support import run, save

UNITS = """
shift 4
for unit; do
    [ $unit = munge ] || echo
    [ $unit = "$CRASHING" ] && restarts=9 || restarts=0
    printf 'ActiveState=active\\nNRestarts=%s\\n' $restarts
    echo ActiveEnterTimestampMonotonic=$(cut -d. -f1 /proc/uptime)000000
done
"""


@pytest.fixture
def status(lab_inventory, tmp_path, program, monkeypatch, capsys):
    """Slurm calls both nodes idle, whatever else is wrong."""
    idle = {"state": "idle", "in_service": True, "reason": "", "gpus": {}, "gpus_used": {}}
    nodes = [idle | {"name": name} for name in ("gpu01", "gpu02")]
    monkeypatch.setattr(watch, "_state", lambda *_: {"nodes": nodes, "queue": []})

    def shell(_, node):
        def ask(verb, request, seconds):
            done = run("env", f"NODE={node.name}", "sh", "-c", request["command"], status=None)
            return done.returncode, done.stdout, done.stderr

        return contextlib.nullcontext(SimpleNamespace(name=node.name, ask=ask))

    monkeypatch.setattr(Site, "shell", shell)
    sound = {
        "runuser": f'export HOME={tmp_path}; shift 3; exec "$@"',
        # The profile would set a PATH without the stand-ins.
        "bash": 'shift 4; exec "$@"',
        "mktemp": f"echo {tmp_path}/file",
        "systemctl": UNITS,
        "squeue": "",
        "sbatch": "",
    }

    def show(**scripts):
        for name, script in (sound | scripts).items():
            program(name, script)
        arguments = parser.build().parse_args(["status", str(save(tmp_path, lab_inventory))])
        return watch.status(arguments), " ".join(capsys.readouterr().out.split())

    return show


def test_a_sound_cluster_has_no_problems(status):
    code, screen = status()
    assert code == 0 and screen.endswith("No problems.")


@pytest.mark.parametrize(
    ("scripts", "problem"),
    [
        ({"dd": "echo No space left on device >&2; false"}, "head no job can be saved"),
        ({"sbatch": "[ $NODE != login ]"}, "login sbatch fails"),
        ({"systemctl": f"CRASHING=slurmctld{UNITS}"}, "head slurmctld failed, and was restarted"),
        ({"squeue": "echo '7|ada|PartitionTimeLimit'"}, "jobs that can never start"),
    ],
    ids=["full disk", "broken login node", "crashing controller", "stranded job"],
)
def test_idle_nodes_do_not_hide_that_no_job_would_run(status, scripts, problem):
    code, screen = status(**scripts)
    assert f"Problems {problem}" in screen
    assert code == 1
