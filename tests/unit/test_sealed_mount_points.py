"""The folder under a mount takes no files. Each test has its mounts in a namespace of its own."""

import os

import pytest

from tests.support import role_program, run, save

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the immutable flag needs root")
# The disk ends with the namespace, so a failed test leaves no folder that cannot be deleted.
PRELUDE = """
mount -t "$1" disk disk
cd disk
seal() { unshare --mount sh "$0" "$1" "$PWD/$2"; }
try() { if touch "$1/file" 2>/dev/null; then echo written; else echo refused; fi; }
"""


@pytest.fixture
def on_a_disk(tmp_path):
    seal = save(tmp_path, role_program("mounts", "seal-mount-point.sh"), "seal")
    (tmp_path / "disk").mkdir()

    def carry_out(steps, kind="tmpfs"):
        return run("unshare", "--mount", "sh", "-ec", PRELUDE + steps, seal, kind, cwd=tmp_path)

    return carry_out


def test_a_new_mount_point_refuses_even_root_until_it_is_unsealed(on_a_disk):
    done = on_a_disk("seal +i srv/data; try srv/data; try srv; seal -i srv/data; try srv/data")
    assert done.output.split() == ["refused", "written", "written"]


def test_the_seal_goes_under_a_mount_and_not_on_the_servers_folder(on_a_disk):
    mounted = "mkdir data; mount -t tmpfs server data"
    done = on_a_disk(f"{mounted}; seal +i data; try data; umount data; try data")
    assert done.output.split() == ["written", "refused"]


def test_a_sealed_folder_can_be_mounted_on_and_unsealed_under_its_mount(on_a_disk):
    mounted = "seal +i data; seal +i data; mount -t tmpfs server data"
    done = on_a_disk(f"{mounted}; try data; seal -i data; umount data; try data")
    assert done.output.split() == ["written", "written"]


def test_a_file_system_without_the_flag_is_named_and_holds_no_mount_up(on_a_disk, tmp_path):
    done = on_a_disk("seal +i data; try data", kind="ramfs")
    assert done.stdout == "written\n"
    assert f"{tmp_path}/disk/data cannot be made immutable" in done.stderr
