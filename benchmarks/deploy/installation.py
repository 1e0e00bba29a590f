"""Installs the peers in an environment of their own, since the product does not depend on them."""

import subprocess
import sys
import venv
from pathlib import Path

from rackwright.lab import places

PINS = Path(__file__).with_name("peers.txt")


def environment() -> Path:
    return places.image_cache().with_name("benchmark-peers")


def install() -> None:
    # The copy is written last, so an interrupted installation starts again.
    installed = environment() / PINS.name
    if installed.exists() and installed.read_text() == PINS.read_text():
        return
    print(f"installing the peers, once, in {environment()}", file=sys.stderr)
    venv.create(environment(), clear=True, symlinks=True, with_pip=True)
    pip = [program("python"), "-m", "pip", "install", "--quiet", "--requirement", str(PINS)]
    if subprocess.call(pip, stdout=sys.stderr):
        sys.exit(f"pip could not install what {PINS} lists")
    installed.write_text(PINS.read_text())


def program(name: str) -> str:
    return str(environment() / "bin" / name)


def package(name: str) -> Path:
    return next(environment().glob(f"lib/python*/site-packages/{name}"))
