import pytest

from rackwright.api import InventoryError, load
from rackwright.cli.main import main
from tests.support import example, save


@pytest.fixture
def lab_inventory():
    return example("lab")


@pytest.fixture
def cluster_from(tmp_path):
    return lambda inventory: load(save(tmp_path, inventory))


@pytest.fixture
def mistakes(cluster_from):
    def find(inventory):
        with pytest.raises(InventoryError) as caught:
            cluster_from(inventory)
        assert all(finding.fix for finding in caught.value.findings)
        return caught.value.findings

    return find


@pytest.fixture
def cli(capsys):
    """Runs an offline command in this process: (exit status, output, errors)."""
    return lambda *argv: (main([str(word) for word in argv]), *capsys.readouterr())
