"""How a node stores a file that it is sent, or that it downloads."""

import hashlib
import sys

import pytest

from tests.support import ROOT, run

PACKAGE = "the package"
CHECKSUM = hashlib.sha256(PACKAGE.encode()).hexdigest()


def receive(*arguments, **options):
    return run(sys.executable, "-I", ROOT / "files/receive.py", *arguments, **options)


@pytest.fixture
def target(tmp_path):
    file = tmp_path / "cache" / "enroot.deb"
    file.parent.mkdir()
    file.write_text("the older package")
    return file


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_whole_file_replaces_the_older_one(target):
    receive(target, CHECKSUM, stdin=PACKAGE)
    assert contents(target.parent) == {"enroot.deb": PACKAGE}


def test_a_file_that_was_cut_short_is_refused(target):
    assert f"not {CHECKSUM}" in receive(target, CHECKSUM, stdin=PACKAGE[:5], status=1).stderr
    assert contents(target.parent) == {"enroot.deb": "the older package"}


def test_a_download_that_fails_names_its_source_and_keeps_the_older_file(target, tmp_path):
    url = (tmp_path / "gone.deb").as_uri()
    assert receive(target, "", url, status=1).stderr.startswith(f"cannot fetch {url}: ")
    assert contents(target.parent) == {"enroot.deb": "the older package"}
