"""What holds for every role: the node has what the inventory declares."""

import pytest

from rackwright.engine.session import HostRun, visible


def test_node_can_be_reached(run: HostRun) -> None:
    assert not run.unreachable, f"unreachable: {run.unreachable}"


def test_nothing_blocks_a_deploy(run: HostRun) -> None:
    if run.unreachable:
        pytest.skip("the node is unreachable")
    assert not run.blockers, "\n".join(f"{item.cause}; fix: {item.fix}" for item in run.blockers)


def test_node_matches_the_inventory(run: HostRun) -> None:
    if run.observed is None:
        pytest.skip("the node could not be read")
    assert not run.planned, "\n".join(change.reason for change in visible(run.planned))
