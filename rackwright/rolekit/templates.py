"""Text for roles: templates that lie beside their code, and programs shipped as they are."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from rackwright.agent.header import HEADER_LINE
from rackwright.common.paths import user_folder

# The role's name is added when the file is declared; see `with_role_in_header`.
HEADER = "# Managed by rackwright. Change the inventory: edits here are overwritten.\n"
# On a node, for programs that no person runs.
LIBRARY = "/usr/local/lib/rackwright"
_NOTEBOOKS: list[dict[str, set[Path]]] = []


def template(module_file: str, name: str, /, **values: object) -> str:
    """Renders the file ``name`` beside a module. ``{{ header }}`` warns against editing."""
    source = _environment(Path(module_file).parent).get_template(name)
    return _noted(module_file, name, source.render(header=HEADER.rstrip(), **values))


@functools.lru_cache(maxsize=16_384)  # most files are the same on every node
def with_role_in_header(text: str, role: str) -> str:
    """Turns "Managed by rackwright." into "Managed by rackwright, role NAME."."""
    # A site names its roles' folders, and the name must not end the comment in any language.
    name = re.sub(r"\W+", lambda signs: "-" if signs[0] == "-" else "_", role, flags=re.ASCII)
    return re.sub(HEADER_LINE, rf"\1\2, role {name}\3", text)


def shipped(name: str) -> str:
    """The text of a program in files/, which several roles or the engine ship."""
    return beside(__file__, f"../files/{name}")


def node_program(module_file: str, name: str) -> str:
    """The text of a program in the node/ folder of the role that ``module_file`` is part of."""
    return beside(module_file, f"node/{name}")


def beside(module_file: str, name: str) -> str:
    """The text of a file in a module's folder."""
    return _noted(module_file, name, _read(module_file, name))


@contextlib.contextmanager
def noting_sources() -> Iterator[dict[str, set[Path]]]:
    """Collects the files that each text was read or rendered from, for `rackwright explain`."""
    sources: dict[str, set[Path]] = {}
    _NOTEBOOKS.append(sources)
    try:
        yield sources
    finally:
        _NOTEBOOKS.pop()


def _noted(module_file: str, name: str, text: str) -> str:
    for sources in _NOTEBOOKS:
        sources.setdefault(text, set()).add((Path(module_file).parent / name).resolve())
    return text


@functools.cache
def _read(module_file: str, name: str) -> str:
    return (Path(module_file).parent / name).read_text(encoding="utf-8")


def launcher(module: str, function: str, needs_site: bool = False) -> str:
    """A program that calls one function of a package in LIBRARY."""
    flags = "-IB" if needs_site else "-ISB"
    start = f'#!/usr/bin/python3 {flags}\n{HEADER}import sys\n\nsys.path.append("{LIBRARY}")\n'
    return f"{start}from {module} import {function}\n\nsys.exit({function}())\n"


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Saves each command the compiling of templates. It holds no rendered text."""

    def __init__(self) -> None:
        super().__init__(
            str(user_folder("XDG_CACHE_HOME", ".cache") / "templates"), f"{jinja2.__version__}-%s"
        )

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        # An admin whose home is read-only or full only goes without the cache.
        with contextlib.suppress(OSError):
            Path(self.directory).mkdir(mode=0o700, parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@functools.cache
def _environment(folder: Path) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_CompiledTemplates(),
    )
