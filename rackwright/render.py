"""Writes every host's files to a local folder, with no secret in them."""

from collections.abc import Iterable
from pathlib import Path

from rackwright import blueprint
from rackwright.engine.text import with_block
from rackwright.errors import RackwrightError
from rackwright.model import Cluster, Node
from rackwright.resources import Block, Content, File, Secret, Upload

# Lists what the last render wrote, so that the next can replace exactly that.
INDEX = ".rackwright-render"


def without_secrets(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "".join(map(_placeholder, content))


def _placeholder(part: str | Secret | Upload) -> str:
    if isinstance(part, Upload):
        return f"<the file {part.path.name}>"
    return part if isinstance(part, str) else f"<secret {part.name}>"


def render(cluster: Cluster, nodes: Iterable[Node], out: Path) -> int:
    """Returns the number of files."""
    files: dict[str, tuple[str, int]] = {}
    for node in nodes:
        for _, resource in blueprint.build(cluster, node).entries.values():
            if isinstance(resource, File):
                files[node.name + resource.path] = without_secrets(resource.content), resource.mode
            elif isinstance(resource, Block):
                files[node.name + resource.path] = with_block("", resource), 0o644
    _clear(out)
    (out / INDEX).write_text("".join(f"{name}\n" for name in files))
    for folder in {name.rpartition("/")[0] for name in files}:
        (out / folder).mkdir(parents=True, exist_ok=True)
    for name, (text, mode) in files.items():
        (out / name).write_bytes(text.encode())
        if mode != 0o644:
            (out / name).chmod(mode)
    return len(files)


def _clear(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if not (out / INDEX).is_file():
        if any(out.iterdir()):
            raise RackwrightError(
                f"{out} holds files that `rackwright render` did not write",
                "name a new or empty folder",
            )
        return
    written = [Path(name) for name in (out / INDEX).read_text().splitlines()]
    written = [path for path in written if not path.is_absolute() and ".." not in path.parts]
    for path in written:
        (out / path).unlink(missing_ok=True)
    for folder in sorted({up for path in written for up in path.parents[:-1]}, reverse=True):
        if (out / folder).is_dir() and not any((out / folder).iterdir()):
            (out / folder).rmdir()
