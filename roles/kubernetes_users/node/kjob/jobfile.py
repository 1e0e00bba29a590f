"""Reads a job file, and names every mistake in it with its line."""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from . import disks, values
from .values import MistakeError, suggest

_MAX_BYTES = 100_000
_RESERVED_PATHS = ("/scratch", "/dev", "/proc", "/sys")
_USUAL_FIX = "indent with spaces, and quote a command that holds `: ` or starts with a sign"
_FIXES_FOR_PASTED_TEXT = {
    "```": "delete the ``` lines",
    "\xa0": "retype the spaces: one is a no-break space",
}


class JobFileError(Exception):
    """A job file cannot be used. The message names its mistakes."""


@dataclass
class Job:
    name: str
    image: str = ""
    command: list[str] = field(default_factory=list)
    mounts: list[tuple[str, str, bool]] = field(default_factory=list)
    cpus: float = 0
    memory: int = 0  # MiB
    scratch: int = 0  # MiB
    gpus: int = 0
    gpu_type: str = ""
    ports: list[int] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    time: int = 0
    borrow: bool = True


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise MistakeError("expected one value", "put text with [ ], { } or `: ` in quotes")
    if not node.value and not node.style:
        raise MistakeError("the value is missing", "write one, or delete the line")
    if "\0" in node.value:
        raise MistakeError("the text holds a NUL", "delete it")
    return str(node.value)


def _one(parse: Callable[[str], object]) -> Callable[[yaml.Node], object]:
    """A reader for a key that takes one value."""
    return lambda node: parse(_text(node))


def _many(parse: Callable[[str], object]) -> Callable[[yaml.Node], object]:
    """A reader for a key that takes a list of values, or a single one."""

    def read_all(node: yaml.Node) -> list[object]:
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [parse(_text(item)) for item in items]

    return read_all


def _command(node: yaml.Node) -> list[str]:
    if not isinstance(node, yaml.SequenceNode):
        return ["sh", "-c", _text(node)]
    if not node.value:
        raise MistakeError("the list is empty", "delete command: to run the image's own")
    return list(map(_text, node.value))


def _env(node: yaml.Node) -> dict[str, str]:
    if not isinstance(node, yaml.MappingNode):
        raise MistakeError("expected names and values", "write it like {SEED: 7}")
    return {values.variable(_text(key)): _text(value) for key, value in node.value}


_READERS: dict[str, Callable[[Any], object]] = {
    "name": _one(values.name),
    "image": _one(values.image),
    "command": _command,
    "mounts": _many(values.mount),
    "cpus": _one(values.cpus),
    "memory": _one(values.size),
    "scratch": _one(values.size),
    "gpus": _one(values.count),
    "gpu_type": _one(str.strip),
    "ports": _many(values.port),
    "env": _env,
    "time": _one(values.duration),
    "borrow": _one(values.flag),
}


class _Reading:
    """Collects the mistakes in one file, so that all are reported together."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.lines: dict[str, int] = {}
        self.mistakes: list[tuple[int, str]] = []
        self.failed: set[str] = set()

    @contextlib.contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Notes a MistakeError in the block under this key's line, and goes on after the block."""
        try:
            yield
        except MistakeError as error:
            self.failed.add(key)
            self.mistakes.append((self.lines.get(key, 1), f"{key[:60]}: {error}"))

    def finish(self) -> None:
        if self.mistakes:
            told = (f"{self.file}:{line}: {text}" for line, text in sorted(self.mistakes))
            raise JobFileError("\n".join(told))


def read(
    file: Path, offer: dict[str, Any], user: str, disk_sizes: Callable[[], dict[str, int]]
) -> Job:
    """Reads and checks a job file. ``offer`` is what the cluster offers, from offer.json.

    ``disk_sizes`` asks the API server, so it is called only for a file with no other mistake.
    """
    stem = re.sub(r"[^a-z0-9]+", "-", file.stem.lower())[:40].strip("-")
    job, reading = Job(stem or "job"), _Reading(file)
    for key_node, node in _document(file).value:
        key = str(key_node.value) if key_node.id == "scalar" else "?"
        is_repeated = key in reading.lines
        reading.lines[key] = key_node.start_mark.line + 1
        with reading.at(key):
            if key not in _READERS:
                raise MistakeError("there is no such key", suggest(key, _READERS))
            if is_repeated:
                raise MistakeError("the key is repeated", "keep one")
            setattr(job, key, _READERS[key](node))
    with reading.at("image"):
        if "image" not in reading.lines:
            raise MistakeError("it is missing", "add a line like `image: ubuntu:24.04`")
    with reading.at("mounts"):
        _resolve_mounts(job, offer["volumes"][user], user)
    if "gpus" not in reading.lines and job.gpu_type:
        job.gpus = 1
    job.ports = sorted(set(job.ports))
    nodes = _fit(job, offer, reading)
    reading.finish()
    with reading.at("scratch"):
        kinds = offer["kind_of_node"]
        suitable = [
            (size, _share(job, kinds[name]))
            for name, size in disk_sizes().items()
            if kinds.get(name) in nodes
        ]
        job.scratch = disks.scratch_for(job.scratch, suitable)
    reading.finish()
    return job


def _document(file: Path) -> yaml.MappingNode:
    """Parses the file into YAML's nodes, which keep their line numbers and their text."""
    try:
        with file.open("rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise JobFileError(f"{file}: it is over 100 kB\n  fix: keep long scripts in a mount")
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_wide else "utf-8").lstrip("\ufeff")
        node = yaml.compose(text, yaml.SafeLoader)
    except OSError as error:
        raise JobFileError(f"{file}: {error.strerror}\n  fix: name a job file") from None
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise JobFileError(f"{file}: it is not plain text\n  fix: save it as UTF-8") from None
    except (yaml.MarkedYAMLError, RecursionError) as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", "too deep")
        fix = next(
            (fix for sign, fix in _FIXES_FOR_PASTED_TEXT.items() if sign in text), _USUAL_FIX
        )
        line = mark.line + 1 if mark else 1
        raise JobFileError(f"{file}:{line}: not valid YAML: {cause}\n  fix: {fix}") from None
    if not isinstance(node, yaml.MappingNode):
        raise JobFileError(f"{file}:1: it holds no `key: value` lines\n  fix: see `kjob --help`")
    return node


def _resolve_mounts(job: Job, volumes: dict[str, str], user: str) -> None:
    """Expands ~ and $USER, adds the user's home, and refuses a mount that cannot be made."""
    home = f"/home/{user}"

    def full(path: str) -> str:
        return home if path == "~" else path.replace("$USER", user)

    job.mounts = [(full(path), full(target), ro) for path, target, ro in job.mounts]
    if home in volumes and all(home not in mount[:2] for mount in job.mounts):
        job.mounts.insert(0, (home, home, False))
    targets = [target for _, target, _ in job.mounts]
    for path, target, _ in job.mounts:
        if path not in volumes:
            around = max((p for p in volumes if path.startswith(f"{p}/")), key=len, default=None)
            fix = f"mount {around}, which holds it" if around else suggest(path, volumes)
            raise MistakeError(f"{path} is not one of your volumes", fix)
        if targets.count(target) > 1 or any(
            f"{target}/".startswith(f"{p}/") for p in _RESERVED_PATHS
        ):
            raise MistakeError(f"{target} is taken", f"mount it elsewhere, like {path}:/data")


def _fit(job: Job, offer: dict[str, Any], reading: _Reading) -> list[Any]:
    """Refuses what no node or quota could ever give, and fills in CPUs and memory.

    Returns the kinds of node that suit the job.
    """
    nodes: list[Any] = offer["nodes"]  # each is a list: GPU type, GPUs, CPUs and MiB
    with reading.at("gpu_type"):
        types = {kind.lower(): kind for kind, *_ in nodes if kind}
        if job.gpu_type and job.gpu_type.lower() not in types:
            raise MistakeError(f"no node has {job.gpu_type[:60]!r}", suggest(job.gpu_type, types))
        if job.gpu_type and not job.gpus and "gpus" not in reading.failed:
            raise MistakeError("the job asks for no GPU", "raise gpus:, or delete gpu_type:")
        job.gpu_type = types.get(job.gpu_type.lower(), "")
        nodes = [node for node in nodes if job.gpu_type in ("", node[0])]
    for column, key, unit in ((1, "gpus", "GPUs"), (2, "cpus", "CPUs"), (3, "memory", "MiB")):
        with reading.at(key):
            wanted, most = getattr(job, key), max(node[column] for node in nodes)
            if wanted > most:
                cause = f"no node for this job has room for {wanted:.10g} {unit}"
                raise MistakeError(cause, f"ask for at most {most:.10g}")
            nodes = [node for node in nodes if node[column] >= wanted]
    with reading.at("gpus"):
        quota, may_borrow = offer["quota"], offer["lends"] and job.borrow
        is_over = quota is not None and job.gpus > quota
        if (cap := offer["cap"]) and job.gpus > cap:
            raise MistakeError(
                f"{job.gpus} GPUs are over your group's cap of {cap}", "ask for fewer"
            )
        if is_over and not may_borrow and "gpus" not in reading.failed:
            fix = "ask for fewer"
            if offer["lends"]:
                fix += ", or delete `borrow: false`"
            raise MistakeError(f"{job.gpus} GPUs are over your quota of {quota}", fix)

    # A job that has been refused may have no node left that has a GPU.
    if reading.failed:
        return []
    # By default, a job gets its share of a node's CPUs and memory: the least of any fitting node.
    cpu_shares, memory_shares = [], []
    for node in nodes:
        share, (_, _, cpus, memory) = _share(job, node), node
        cpu_shares.append(share * cpus)
        memory_shares.append(share * memory)
    job.cpus = job.cpus or int(min(cpu_shares) * 100 + 1e-6) / 100  # rounded down to hundredths
    job.memory = job.memory or int(min(memory_shares))
    return nodes


def _share(job: Job, node: Any) -> float:
    """A job's part of a node: that of its GPUs, or else that of its CPUs, or of one CPU."""
    _, gpus, cpus, _ = node
    return float(job.gpus / gpus if job.gpus else min(1, (job.cpus or 1) / cpus))
