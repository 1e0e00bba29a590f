"""The tutorial, and then the how-to pages, in order, on one lab.

Each command gets only what aims it at the lab. The lab has no driver, so the page on upgrading one
is not here.
"""

import pytest
import yaml

from tests.lab.desk import at_the_desk
from tests.lab.driver import HISTORY, own_lab
from tests.manual import AtTheDesk, Edit, OnANode, Save, steps
from tests.support import rackwright

pytestmark = [pytest.mark.lab, pytest.mark.slow]
GUESTS = {"10.20.0.11": "gpu01", "10.20.0.12": "gpu02"}
ONE_CARD = "srun --gres=gpu:1 nvidia-smi -L"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The tutorial's two machines are stock Debian. It also has the one that is added later."""
    folder = tmp_path_factory.mktemp("machines")
    (folder / "site").mkdir()
    for page in ("tutorial.md", "how-to/add-a-node.md"):
        for step in steps(page):
            if isinstance(step, Save | Edit):
                step.apply(folder)
    yield from own_lab(
        folder / "site",
        yaml.safe_load((folder / "site/cluster.yaml").read_text()),
        "--bare",
        "head,gpu01",
    )


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return tmp_path_factory.mktemp("desk")


@pytest.fixture(scope="module")
def follow(lab, desk):
    """A function that does what a page says, and returns what each command printed."""

    def follow(page, before=lambda line: None):
        printed = {}
        for step in steps(page):
            if isinstance(step, OnANode):
                printed[step.line] = lab.user(step.user, step.line, step.node).stdout
            elif isinstance(step, AtTheDesk):
                before(step.line)
                printed[step.line] = at_the_desk(lab, step, GUESTS, desk)
            else:
                step.apply(desk)
        return printed

    return follow


def test_the_tutorial_ends_in_a_job_with_one_card(follow):
    printed = follow("tutorial.md")
    assert "a100-pcie-40gb" in printed["rackwright discover 10.20.0.11 --ssh-user installer"]
    assert printed[ONE_CARD].count("UUID") == 1


def test_go_back(lab, follow, desk):
    tutorials = (inventory := desk / "site/cluster.yaml").read_text()
    inventory.write_text(tutorials.replace("max_time: 72h", "max_time: 4h"))
    rackwright("deploy", inventory, "--lab", "--yes")
    follow("how-to/go-back.md")
    assert inventory.read_text() == tutorials
    assert lab.root("head", "sinfo -h -o %l").stdout == "3-00:00:00\n"


def test_add_a_node(follow):
    printed = follow("how-to/add-a-node.md")
    assert printed["srun --nodelist=gpu02 --gres=gpu:1 nvidia-smi -L"].count("UUID") == 1


def test_add_a_class(follow):
    printed = follow("how-to/add-a-class.md")
    assert "40 GPU-hours" in printed["gpus"]
    assert printed[ONE_CARD].count("UUID") == 1
    assert "cs5xx" in printed["rackwright usage site --month --group cs5xx"]


def test_replace_a_gpu(lab, follow):
    def is_still_drained(line):
        if " resume " in line:
            assert "new GPU" in lab.drain_reason("gpu01")

    follow("how-to/replace-a-gpu.md", is_still_drained)
    assert lab.drain_reason("gpu01") == "none"


def test_lose_the_head(lab, follow):
    def lose_the_disk(line):
        if " restore " in line:
            lab.hang_up("head")
            rackwright("lab", "reinstall", "head")

    history = lab.root("head", HISTORY).stdout.split()
    follow("how-to/lose-the-head.md", lose_the_disk)
    assert history and set(history) <= set(lab.root("head", HISTORY).stdout.split())
    assert lab.user("kwong", ONE_CARD).stdout.count("UUID") == 1


def test_the_pages_on_trouble_and_on_the_nodes(follow):
    assert (
        "part of restore"
        in follow("troubleshooting.md")["rackwright history site    # who changed what, and when"]
    )
    printed = follow("onto-the-nodes.md")
    assert "UUID" in printed["rackwright exec site compute -- nvidia-smi -L"]
