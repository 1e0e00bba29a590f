"""On the head: keeps each case's evidence, and packs it for the vendor."""

from __future__ import annotations

import contextlib
import shutil
import tarfile
from collections.abc import Iterator

from . import words
from .cases import FOLDER, Case, State
from .rounds import StepError

# NVIDIA's bug report takes megabytes, so only the last cases keep theirs.
_CASES_KEPT = 30


def keep(case: Case, files: dict[str, bytes]) -> None:
    folder = FOLDER / str(case.number)
    with _writing():
        folder.mkdir(exist_ok=True)
        for name, data in files.items():
            # The node has chosen the name.
            (folder / name.replace("/", "_").lstrip(".")).write_bytes(data)


def pack(case: Case, earlier: Case | None) -> str:
    """Returns the bundle's path. After a relapse, it also has the first fault's evidence."""
    path = FOLDER / f"{case.number}-{case.node}.tar.gz"
    with _writing(), tarfile.open(path, "w:gz") as archive:
        for one in filter(None, (earlier, case)):
            keep(one, {"steps.txt": words.steps(one).encode()})
            archive.add(FOLDER / str(one.number), f"{case.node}/repair-{one.number}")
    return str(path)


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StepError(f"the evidence cannot be written to {FOLDER}: {error.strerror}") from None


def prune(state: State) -> None:
    kept = {str(case.number) for case in [*state.closed[-_CASES_KEPT:], *state.open.values()]}
    for path in FOLDER.glob("[0-9]*"):
        if path.name.partition("-")[0] in kept:
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
