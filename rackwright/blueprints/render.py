"""Writes every host's files to a local folder, with no secret in them."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from rackwright.blueprints import blueprint
from rackwright.blueprints.blocks import with_block
from rackwright.common.errors import RackwrightError
from rackwright.model import Cluster, Node
from rackwright.rolekit.resources import Block, Content, File, Secret, Upload

# Lists what the last render wrote, so that the next can replace exactly that.
INDEX = ".rackwright-render"
# Larger files that hosts share are hard links. /etc/hosts and slurm.conf grow with the cluster,
# so a copy for each host would grow with its square.
LINKED_BYTES = 16_384


def without_secrets(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "".join(map(_placeholder, content))


def _placeholder(part: str | Secret | Upload) -> str:
    if isinstance(part, Upload):
        return f"<the file {part.path.name}>"
    return part if isinstance(part, str) else f"<secret {part.name}>"


def render(cluster: Cluster, nodes: Iterable[Node], out: Path) -> int:
    """Returns the number of files. Holds one host's at a time."""
    _clear(out)
    count = 0
    large: dict[str, tuple[File | Block, Path]] = {}
    with (out / INDEX).open("w", encoding="utf-8") as index:
        for node in nodes:
            files = {
                node.name + path: resource
                for path, (_, resource) in blueprint.build(cluster, node).paths.items()
                if isinstance(resource, File | Block)
            }
            # Listed first, so that the next render clears up after one that was interrupted.
            index.writelines(f"{name}\n" for name in files)
            index.flush()
            for folder in sorted({name.rpartition("/")[0] for name in files}):
                (out / folder).mkdir(parents=True, exist_ok=True)
            for name, file in files.items():
                path, twin = out / name, large.get(file.path)
                is_linked = twin and twin[0] == file and _link(twin[1], path)
                if not is_linked and _write(file, path) >= LINKED_BYTES:
                    large[file.path] = file, path
            count += len(files)
    return count


def _write(file: File | Block, path: Path) -> int:
    """Returns its size."""
    if isinstance(file, Block):
        return path.write_bytes(with_block("", file).encode())
    size = path.write_bytes(without_secrets(file.content).encode())
    if file.mode != 0o644:
        path.chmod(file.mode)
    return size


def _link(existing: Path, new: Path) -> bool:
    try:
        new.hardlink_to(existing)
    except OSError:  # this file system has no hard links, or this file has all that it may
        return False
    return True


def _clear(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if not (out / INDEX).is_file():
        if any(out.iterdir()):
            raise RackwrightError(
                f"{out} holds files that `rackwright render` did not write",
                "name a new or empty folder",
            )
        return
    with (out / INDEX).open(encoding="utf-8") as index:
        written = (Path(line.rstrip("\n")) for line in index)
        inside = (p for p in written if p.parts and not p.is_absolute() and ".." not in p.parts)
        for _, of_one_host in itertools.groupby(inside, lambda path: path.parts[0]):
            _remove(out, list(of_one_host))


def _remove(out: Path, written: list[Path]) -> None:
    for path in written:
        (out / path).unlink(missing_ok=True)
    for folder in sorted({up for path in written for up in path.parents[:-1]}, reverse=True):
        if (out / folder).is_dir() and not any((out / folder).iterdir()):
            (out / folder).rmdir()
