"""The one program that formats disks, on loop devices, with the real wipefs and mkfs.xfs."""

import contextlib

import pytest

from tests.support import role_program, run, save

pytestmark = pytest.mark.lab


@pytest.fixture
def disk(tmp_path):
    """Makes a loop device from a new file, on which it first runs a command."""
    with contextlib.ExitStack() as stack:

        def make(name, prepare="true"):
            run("sh", "-ec", f'truncate -s 320M "$0"; {prepare}', tmp_path / name)
            device = run("losetup", "--find", "--show", tmp_path / name).stdout.strip()
            stack.callback(run, "losetup", "--detach", device)
            return device

        yield make


def scratch_disks(*arguments, status=0):
    return run(
        "sh", "-c", role_program("scratch", "scratch-disks.sh"), "-", *arguments, status=status
    )


def test_a_blank_disk_is_formatted_once(disk, tmp_path):
    device, path = disk("blank"), tmp_path / "scratch"
    assert scratch_disks("read", path, device).stdout == f"blank {device}\n"
    scratch_disks("format", path, device)
    assert f"ours {device} 1\n" in scratch_disks("read", path, device).stdout
    assert "not blank: ours" in scratch_disks("format", path, device, status=1).stderr


@pytest.mark.parametrize(
    ("prepare", "found"),
    [
        ('mke2fs -q -t ext4 "$0"', "a signature (ext4)"),
        ('mkfs.xfs -q -L results "$0"', "a signature (xfs results)"),
        ('echo thesis | dd of="$0" bs=4k seek=200 conv=notrunc', "data of an unknown kind"),
    ],
)
def test_one_disk_in_use_keeps_all_from_being_formatted(disk, tmp_path, prepare, found):
    devices = disk("blank"), disk("used", prepare)
    before = run("cksum", *devices).stdout
    refused = scratch_disks("format", tmp_path / "scratch", *devices, status=1)
    assert refused.stderr == f"not blank: used {devices[1]} {found}\n"
    assert run("cksum", *devices).stdout == before


def test_the_reading_names_what_a_mount_would_hide_and_a_disk_named_twice(disk, tmp_path):
    device, path = disk("blank"), tmp_path / "scratch"
    save(path / "jobs/7", "", "a-jobs-file")
    assert "hides" not in scratch_disks("read", path, device).stdout
    kept = save(path / "ada", "", "results")
    (tmp_path / "alias").symlink_to(device)
    said = scratch_disks("read", path, device, tmp_path / "alias", tmp_path / "gone").stdout
    assert {f"hides {path} {kept}", f"twice {device}", f"missing {tmp_path}/gone"} < set(
        said.splitlines()
    )
