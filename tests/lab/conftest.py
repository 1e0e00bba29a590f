import json
import os

import pytest

from rackwright.inventory.load import check
from rackwright.lab import cache, places
from tests.lab.driver import LabDriver, molecule
from tests.support import example, rackwright, save


@pytest.fixture(scope="session")
def builds():
    """The test that had to make the snapshot, once there is one."""
    yield []
    rackwright("lab", "down")


@pytest.fixture
def lab(request, tmp_path_factory, builds):
    """The `lab` example, just as its first deploy left it, whatever other tests did since.

    The Molecule scenario boots and deploys it once, with gpu02 as stock Debian. A `harmless` test
    that has passed hands the running lab to the next harmless one, which saves half a minute.
    """
    site = save(tmp_path_factory.mktemp("site"), example()).parent

    def build():
        # Each try takes many minutes, so one broken deploy would otherwise use up a whole CI run.
        assert not builds, f"the lab could not be built; see the error of {builds[0]}"
        builds.append(os.environ["PYTEST_CURRENT_TEST"])
        molecule("create", site, RACKWRIGHT_BARE="gpu02")
        driver = LabDriver(site)
        found = {node: driver.as_it_came(node) for node in ("gpu01", "gpu02")}
        save(driver.folder, json.dumps(found), "as-found.json")
        driver.hang_up(*found)
        molecule("converge", site)

    is_harmless = request.node.get_closest_marker("harmless")
    unharmed, failures = places.lab_folder() / "unharmed", request.session.testsfailed
    if is_harmless and unharmed.exists():
        unharmed.unlink()
    else:
        cache.provide(cache.place_of(check(site), None, ["gpu02"], recipe="molecule"), build)
    driver = LabDriver(site)
    driver.as_found = json.loads((driver.folder / "as-found.json").read_text())
    yield driver
    if is_harmless and request.session.testsfailed == failures:
        unharmed.touch()
    else:
        rackwright("lab", "down")
