import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests import support

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow lab scenarios")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # Quick tests first, so that a failure shows early.
    items.sort(key=lambda item: [item.get_closest_marker(m) is not None for m in ("slow", "lab")])
    for item in items:
        # Only one lab runs at a time. The files named test_0_* need a chroot, but no guest.
        has_guests = item.path.parent.name == "lab" and not item.path.name.startswith("test_0_")
        item.add_marker(pytest.mark.xdist_group("guests" if has_guests else "host"))
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="needs --slow"))


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Tests never see the developer's own lab or keys. They do share the image cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        patch.delenv("RACKWRIGHT_KEY_FILE", raising=False)
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    support.COMMAND_SECONDS = 2400 if item.get_closest_marker("slow") else 900
