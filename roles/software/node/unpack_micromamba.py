"""Takes the program out of conda-forge's package, and deletes the package: PACKAGE TARGET."""

import sys
import tarfile
from pathlib import Path


def unpack(package: Path, target: Path) -> None:
    unfinished = target.with_name(f".{target.name}~")
    with tarfile.open(package) as archive:
        program = archive.extractfile("bin/micromamba")
        assert program, "bin/micromamba is not a file"
        unfinished.write_bytes(program.read())
    unfinished.chmod(0o755)
    # It is renamed into place, because a job may be running the old program.
    unfinished.replace(target)
    package.unlink()


if __name__ == "__main__":
    unpack(Path(sys.argv[1]), Path(sys.argv[2]))
