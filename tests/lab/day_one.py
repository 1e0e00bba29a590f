"""What the tests of a researcher's first day share, in a chroot and on a guest."""

import hashlib
import os
import re
from pathlib import Path

import pytest

GUIDE = "/usr/local/share/cluster-guide"
# enroot and pyxis are not in Debian. This names a folder with enroot.deb, enroot+caps.deb,
# pyxis-24.11.deb and, built for another release, pyxis-other.deb.
PACKAGES = os.environ.get("RACKWRIGHT_TEST_PACKAGES")
needs_packages = pytest.mark.skipif(not PACKAGES, reason="RACKWRIGHT_TEST_PACKAGES is not set")
# For an image that has only a shell: the GPUs that it sees, and whether it has CUDA's library.
SHOW_GPUS = "sh -c 'nvidia-smi -L; test -s /usr/lib/libcuda.so.1 && echo CUDA; echo started'"


def checksum(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def package(name, **more):
    path = Path(PACKAGES) / name
    return {"file": str(path), "sha256": checksum(path), **more}


def printed_inline(guide, start):
    """The command that the guide prints in a sentence, by its first words."""
    return re.search(f"`({re.escape(start)}[^`]*)`", guide)[1]
