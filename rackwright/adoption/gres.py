"""Converts a node's Gres= and its lines of gres.conf into `gpus:` and `gres_conf:`."""

import re
from collections import Counter
from typing import Any, NamedTuple

from rackwright.adoption.ledger import Ledger
from rackwright.adoption.syntax import Fields, Line, Setting
from rackwright.common import hostlist
from rackwright.common.errors import quoted
from rackwright.model import catalogue
from rackwright.model.catalogue import CATALOGUE, Card
from rackwright.model.gpus import UNKNOWN
from rackwright.roles.gres import cores
from rackwright.roles.slurm.settings import escaped

_KEYS = "Name Type File MultipleFiles Count Cores Links Flags AutoDetect"
_SPELLINGS = {key.lower(): key for key in _KEYS.split()}
_SPELLINGS |= {"cpus": "Cores", "files": "File", "link": "Links"}
_GPU = re.compile(r"(?i)gpu(?::([\w.+-]+?))??(?::([0-9]{1,4}))?")


class GresConf:
    """The lines of gres.conf, and which of them apply to each node."""

    def __init__(self, lines: list[Line], ledger: Ledger) -> None:
        self.rows: list[Fields] = []
        self._for_all: list[int] = []
        self._by_node: dict[str, list[int]] = {}
        self._texts: list[str] = []
        names_in_all = 0
        for number, line in enumerate(lines):
            row = ledger.by_key(line)
            for key in row.keys() - _SPELLINGS.keys() - {"nodename"}:
                ledger.leave_out(row.pop(key), "gres.conf has no such key", "see `man gres.conf`")
            if not row.keys() & {"name", "autodetect"}:
                raise line[0].refusal("the line has neither Name nor AutoDetect", "add Name=gpu")
            self.rows.append(row)
            self._texts.append(
                repr(sorted((k, s.value) for k, s in row.items() if k != "nodename"))
            )
            if "nodename" not in row:
                self._for_all.append(number)
                continue
            names = row["nodename"].hosts()
            names_in_all += len(names)
            if names_in_all > 40 * hostlist.MAX_HOSTS:
                raise line[0].refusal("gres.conf names too many nodes", "narrow the ranges")
            for name in names:
                self._by_node.setdefault(name, []).append(number)

    def own_rows(self, node: str) -> tuple[int, ...]:
        """The indexes in ``rows`` of the lines whose NodeName has this node."""
        return tuple(self._by_node.get(node, ()))

    def meaning(self, node: str) -> tuple[str, ...]:
        """What a node's own lines say apart from NodeName, to compare nodes by."""
        return tuple(self._texts[number] for number in self.own_rows(node))

    def rows_for(self, node: str, gres: Setting | None) -> list[Fields]:
        """The lines that describe a resource which slurm.conf gives this node."""
        offered = {item.partition(":")[0] for item in gres.value.lower().split(",")} if gres else ()
        rows = [self.rows[number] for number in sorted([*self._for_all, *self.own_rows(node)])]
        return [
            row
            for row in rows
            if (row["name"].value.lower() if "name" in row else "gpu") in offered
        ]


class Hardware(NamedTuple):
    """The nodes of one group: their names for a message, their `cpus:` and their Slurm release."""

    names: str
    cpus: int | dict[str, int]
    release: str


def describe(
    gres: Setting, rows: list[Fields], nodes: Hardware, ledger: Ledger
) -> tuple[list[dict[str, Any]], str, list[str]]:
    """Converts the Gres= of a group of nodes.

    Returns the entries of `gpus:`, the rest of Gres= that is not about GPUs, and the lines of
    `gres_conf:`. There are no such lines if rackwright would write the same by itself.
    """
    names = nodes.names
    counts, others = _split_gres(gres)
    ledger.model(gres)
    gpu_rows = [row for row in rows if "name" in row and row["name"].value.lower() == "gpu"]
    # gres.conf may name a type that slurm.conf leaves out.
    hints = {row["type"].value if "type" in row else "" for row in gpu_rows}
    hint = hints.pop() if len(hints) == 1 else ""
    gpus = [_gpu_set(kind, hint, count, gres, names, ledger) for kind, count in counts.items()]
    if counts and not gpu_rows and not any("autodetect" in row for row in rows):
        ledger.note(
            gres,
            f"no gres.conf describes the GPUs of {names}, so they are taken to be "
            "/dev/nvidia0 and up",
            "if theirs says more, name it with --gres, or copy its lines into gres_conf:",
        )
    for row in rows:
        for setting in row.values():
            if re.search(r"(?i)^(rsmi|oneapi|nrt)$|/dev/dri/|amd_gpu|intel_gpu", setting.value):
                cause = "these are not NVIDIA's GPUs, and a deploy expects nvidia-smi to see them"
                ledger.note(setting, cause, "leave these nodes out of a deploy with --limit")
    if rows == gpu_rows and _is_what_we_write(counts, rows):
        ledger.model(*(setting for row in rows for setting in row.values()))
        return gpus, others, []
    return gpus, others, [_line(row, nodes, ledger) for row in rows]


def _split_gres(gres: Setting) -> tuple[Counter[str], str]:
    """Splits a Gres= into the number of GPUs of each type, and the other resources."""
    counts: Counter[str] = Counter()
    others = []
    for item in filter(None, gres.value.split(",")):
        if item.lower().partition(":")[0] != "gpu":
            others.append(item)
        elif match := _GPU.fullmatch(item):
            counts[match[1] or ""] += int(match[2] or 1)
        else:
            cause = f"the inventory cannot describe the GPUs {quoted(item)}"
            raise gres.refusal(cause, "write them like gpu:8 or gpu:a100:8")
    nonzero = Counter({kind: count for kind, count in counts.items() if count})
    return nonzero, ",".join(others)


def _cards_called(kind: str) -> list[Card]:
    """The cards in the catalogue that a Slurm GPU type, such as a100, may stand for."""
    family = catalogue.fold(kind).replace("-", "")
    cards = [card for card in CATALOGUE.values() if card.type == family]
    if not cards and (card := catalogue.by_name(kind)):
        return [card]
    if not any(catalogue.was_always_known(card.model) for card in cards):
        # Sites write titan or rtx5000 for a Titan X or an RTX 5000 Ada too.
        longer = re.compile(re.escape(family) + "[a-z]+")
        cards += [card for card in CATALOGUE.values() if cards and longer.fullmatch(card.type)]
    return cards


def _gpu_set(
    kind: str, hint: str, count: int, gres: Setting, names: str, ledger: Ledger
) -> dict[str, Any]:
    """One entry of `gpus:`. ``kind`` is its type in slurm.conf, and ``hint`` in gres.conf."""
    cards = _cards_called(kind or hint)
    if len(cards) == 1:
        own_type = {} if kind == cards[0].type else {"type": kind}
        return {"model": cards[0].model, "count": count, **own_type}
    which = f"the type {kind} names no one model" if kind else "no model is named"
    fix = f"`rackwright discover {names}` fills it in; keep type: as it is, since jobs ask for it"
    if not kind:
        fix = f"`rackwright discover {names}` fills it in; add type: '' to keep them untyped"
    if re.search(r"[0-9]g\.[0-9]+gb", kind):
        which = f"{kind} is a MIG slice, and a deploy would look for as many whole cards"
        fix = f"take the cards from `rackwright discover {names}`, and list the slices in mig:"
    ledger.note(gres, f"the GPUs of {names} have `model: {UNKNOWN}`: {which}", fix)
    return {"model": UNKNOWN, "count": count, **({"type": kind} if kind else {})}


def _is_what_we_write(counts: Counter[str], rows: list[Fields]) -> bool:
    """Whether the lines say only what we write anyway: /dev/nvidia0 and up."""
    if not rows:
        return True
    devices: list[str] = []
    for row in rows:
        kind = row["type"].value if "type" in row else ""
        is_plain = "file" in row and row.keys() <= {"nodename", "name", "type", "file"}
        if not is_plain or list(counts) != [kind] or len(devices) > counts.total():
            return False
        devices += row["file"].hosts()
    return devices == [f"/dev/nvidia{number}" for number in range(counts.total())]


def _line(row: Fields, nodes: Hardware, ledger: Ledger) -> str:
    """A line of gres.conf without its NodeName, for `gres_conf:`."""
    ledger.model(row.get("nodename"))
    words = []
    for key, setting in row.items():
        if key == "nodename" or not setting.value:
            continue
        value = ledger.pass_through(setting)
        if _SPELLINGS[key] == "Cores" and nodes.release >= cores.FIRST_STRICT_RELEASE:
            value = _whole_sockets(setting, nodes, ledger)
        if value:
            words.append(f"{_SPELLINGS[key]}={escaped(value)}")
    return " ".join(words)


def _whole_sockets(listed: Setting, nodes: Hardware, ledger: Ledger) -> str:
    """A value for Cores= that names whole sockets, or "" if the sockets cannot be told."""
    # To Slurm, a node with only a number of CPUs has as many sockets of one core.
    cpus = nodes.cpus
    layout = (cpus, 1) if isinstance(cpus, int) else (cpus["sockets"], cpus["cores_per_socket"])
    if cores.is_whole_sockets(listed.value, *layout):
        return listed.value
    why = f"Slurm {nodes.release} takes only whole sockets, counted in cores"
    fix = "compare it with `nvidia-smi topo -m` and `lscpu`"
    if (sockets := cores.sockets_of(listed.value, *layout)) is None:
        ledger.leave_out(listed, why, fix)
        return ""
    widened = cores.cores_of(sockets, layout[1])
    ledger.report(listed, f"{listed} becomes Cores={widened}: {why}", fix)
    return widened
