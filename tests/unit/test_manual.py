"""The manual's links lead somewhere, and what needs no machine runs as it is printed."""

import re
import runpy

import pytest

from tests.manual import DOCS, AtTheDesk, OnANode, steps
from tests.support import ROOT, rackwright_json, run

PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
HOW_TOS = sorted(f"how-to/{page.name}" for page in (DOCS / "how-to").iterdir())


def follow_offline(page, folder):
    for step in steps(page):
        if isinstance(step, AtTheDesk):
            arguments = step.arguments
            if step.line.startswith("mkdir") or (arguments and "offline." in arguments.function):
                run("sh", "-c", step.line, cwd=folder)
        elif not isinstance(step, OnANode):
            step.apply(folder)


@pytest.mark.parametrize("page", ["troubleshooting.md", "onto-the-nodes.md", *HOW_TOS])
def test_each_page_goes_on_from_the_tutorial_with_no_warning(page, tmp_path):
    follow_offline("tutorial.md", tmp_path)
    follow_offline(page, tmp_path)
    assert rackwright_json("check", tmp_path / "site")["problems"] == []


def test_the_trials_inventory_has_no_warning(tmp_path):
    follow_offline("trial.md", tmp_path)
    assert rackwright_json("check", tmp_path / "trial")["problems"] == []


def test_the_commands_in_the_table_of_symptoms_exist():
    lines = re.findall("`(rackwright [a-z]+ site[^`]*)`", (DOCS / "troubleshooting.md").read_text())
    assert len(lines) > 3 and all(AtTheDesk(line).arguments for line in lines)


def test_the_reference_is_up_to_date():
    for name, text in runpy.run_path(str(DOCS / "reference/generate.py"))["pages"]().items():
        assert (DOCS / "reference" / name).read_text() == text, "run docs/reference/generate.py"


def anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_its_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
