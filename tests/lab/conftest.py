import json
import os

import pytest

from rackwright.inventory.load import check
from rackwright.lab import cache
from tests.lab.driver import LabDriver, molecule
from tests.support import example, rackwright, save


@pytest.fixture(scope="session")
def builds():
    return []


@pytest.fixture
def lab(tmp_path_factory, builds):
    """The `lab` example, just as its first deploy left it, whatever other tests did since.

    The Molecule scenario boots and deploys it once, with gpu02 as stock Debian.
    """
    site = save(tmp_path_factory.mktemp("site"), example()).parent

    def build():
        # Each try takes ten minutes, so one broken deploy would otherwise use up a whole CI run.
        assert not builds, f"the lab could not be built; see the error of {builds[0]}"
        builds.append(os.environ["PYTEST_CURRENT_TEST"])
        molecule("create", site, RACKWRIGHT_BARE="gpu02")
        driver = LabDriver(site)
        found = {node: driver.as_it_came(node) for node in ("gpu01", "gpu02")}
        save(driver.folder, json.dumps(found), "as-found.json")
        driver.hang_up(*found)
        molecule("converge", site)

    try:
        cache.provide(cache.place_of(check(site), None, ["gpu02"], recipe="molecule"), build)
        driver = LabDriver(site)
        driver.as_found = json.loads((driver.folder / "as-found.json").read_text())
        yield driver
    finally:
        rackwright("lab", "down")
