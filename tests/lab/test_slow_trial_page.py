"""docs/trial.md on one stock guest, but for the steps that need the internet or a real GPU."""

import tarfile

import pytest
import yaml

from tests.lab.desk import at_the_desk
from tests.lab.driver import own_lab
from tests.manual import OnANode, Save, steps
from tests.support import save

pytestmark = [pytest.mark.lab, pytest.mark.slow]
# The warning that the sleeping job gets has its own test, with the portal.
LEFT_OUT = ("enroot", "torch", "sleep")


def as_for_rocky(step):
    """The page says to leave `containers` out there. No guest could fetch enroot."""
    inventory = yaml.safe_load(step.text)
    del inventory["containers"]
    return inventory


@pytest.fixture
def lab(tmp_path):
    (file,) = (step for step in steps("trial.md") if isinstance(step, Save))
    yield from own_lab(tmp_path / "machines", as_for_rocky(file), "--bare", "trial01")


def test_the_trial_ends_in_a_report(lab, tmp_path):
    jobs = {}
    for step in steps("trial.md"):
        if isinstance(step, Save):
            save(tmp_path, as_for_rocky(step), step.path)
        elif not isinstance(step, OnANode):
            lab.hang_up("trial01")
            at_the_desk(lab, step, {"10.20.0.11": "trial01"}, tmp_path)
        elif not any(word in step.line for word in LEFT_OUT):
            jobs[step.line] = lab.user(step.user, step.line, step.node, status=None)

    one_card, no_card, summary = jobs.values()
    assert one_card.stdout.count("UUID") == 1
    assert no_card.returncode and "UUID" not in no_card.stdout
    assert summary.returncode == 0, summary.output
    with tarfile.open(tmp_path / "report.tar.gz") as archive:
        report = {m.name: archive.extractfile(m).read().decode() for m in archive if m.isfile()}
    for name in ("deploy", "second-plan", "reboot"):
        assert report[f"report/{name}.txt"].endswith("exit 0\n"), report[f"report/{name}.txt"]
    assert "a100-pcie-40gb" in report["report/discover.txt"]
    for name in ("verify", "verify-after-reboot"):
        assert 'failures="0"' in report[f"report/{name}.xml"]
