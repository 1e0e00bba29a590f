"""Where the lab keeps things, and its addresses."""

from pathlib import Path

from rackwright.common.paths import user_folder

# Ranges that are reserved for documentation, so no real machine has them.
SUBNET = "192.0.2"
# A guest's system disk, in its folder. If NEXT_DISK is there when QEMU ends, it replaces DISK
# and the guest boots again.
DISK, NEXT_DISK = "disk.qcow2", "next.qcow2"
# The saved memory that a guest starts with. It is in its folder while a snapshot is loaded.
MEMORY = "memory"
# It is in a guest's folder while the power is off. A guest that is paused without it has frozen.
SWITCHED_OFF = "switched-off"
HOST_ADDRESS = f"{SUBNET}.254"
STORAGE_SUBNET = "198.51.100"
CEPH_MONITORS = tuple(f"{SUBNET}.{number}" for number in (251, 252, 253))
# The account that an installer would have made: a home under /home, and sudo with a password.
INSTALLER = "installer"
GUEST_FILES = Path(__file__).with_name("guest")


def bmc_address(guests_address: str) -> str:
    return f"{SUBNET}.{100 + int(guests_address.rpartition('.')[2])}"


def lab_folder() -> Path:
    """Everything that belongs to the running lab. There is one lab at a time."""
    return user_folder("XDG_STATE_HOME", ".local/state") / "lab"


def named_snapshots() -> Path:
    return lab_folder().with_name("snapshots")


def cached_snapshots() -> Path:
    return image_cache().with_name("snapshots")


def download_cache() -> Path:
    """The files that the lab has fetched for its guests, each under its SHA-256 checksum."""
    return image_cache().with_name("downloads")


def image_cache() -> Path:
    return user_folder("XDG_CACHE_HOME", ".cache") / "images"
