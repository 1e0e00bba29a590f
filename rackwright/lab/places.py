"""Where the lab keeps things, and its addresses."""

import os
from pathlib import Path

# A range that is reserved for documentation, so no real machine has it.
SUBNET = "192.0.2"
HOST_ADDRESS = f"{SUBNET}.254"
# The account that an installer would have made: a home under /home, and sudo with a password.
INSTALLER = "installer"
GUEST_FILES = Path(__file__).with_name("guest")


def lab_folder() -> Path:
    """Everything that belongs to the running lab. There is one lab at a time."""
    return _user_folder("XDG_STATE_HOME", ".local/state") / "lab"


def image_cache() -> Path:
    return _user_folder("XDG_CACHE_HOME", ".cache") / "images"


def _user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).resolve() / "rackwright"
