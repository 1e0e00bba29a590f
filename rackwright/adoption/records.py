"""Lines that describe one thing, such as NodeName=, with their DEFAULT lines applied."""

from collections.abc import Iterator
from dataclasses import dataclass

from rackwright.adoption.ledger import Ledger
from rackwright.adoption.syntax import Fields, Line, Setting
from rackwright.roles.slurm import dead_values
from rackwright.roles.slurm import fields as raw

KINDS = ("nodename", "partitionname", "nodeset", "downnodes", "frontendname")
# Slurm accepts these on a DEFAULT line, and then does not apply them.
_NOT_INHERITED = (
    "disablerootjobs exclusivetopo exclusiveuser powerdownonidle selecttypeparameters suspendtime"
)


@dataclass(frozen=True, eq=False)
class Record:
    """One such line. ``subject`` is its first setting, and ``fields`` are the others."""

    subject: Setting
    fields: Fields


def records(lines: list[Line], kind: str, ledger: Ledger) -> Iterator[Record]:
    """The lines of one kind, such as "nodename", each with the defaults from above it."""
    defaults: Fields = {}
    for subject, *rest in lines:
        if subject.name != kind:
            continue
        ledger.model(subject)
        own = ledger.by_key(rest)
        if "feature" in own:
            own["features"] = own.pop("feature")
        if subject.value.lower() == "default":
            for key in own.keys() & set(_NOT_INHERITED.split()):
                ledger.leave_out(own.pop(key), "Slurm ignores it on a DEFAULT line")
            defaults |= own
        else:
            # An empty value takes back a default.
            ledger.model(*(setting for setting in own.values() if not setting.value))
            yield Record(subject, {k: s for k, s in (defaults | own).items() if s.value})


def rename(fields: Fields, old: str, new: str) -> None:
    """Moves a setting from its old key to its new one. If both are given, the new one wins."""
    if old in fields:
        fields.setdefault(new, fields.pop(old))


def raw_settings(fields: Fields, known: raw.Fields, release: str, ledger: Ledger) -> dict[str, str]:
    """The `settings:` of a node group or a partition: what the inventory has no key for."""
    settings = {}
    for key, setting in fields.items():
        spelling = known[key][0] if key in known else setting.key
        if not (value := without_dead_items(setting, release, ledger)):
            continue
        if found := raw.mistake(spelling, value, known, release):
            ledger.leave_out(setting, *found)
        else:
            ledger.pass_through(setting)
            settings[spelling] = value
    return settings


def without_dead_items(setting: Setting, release: str, ledger: Ledger) -> str:
    """A setting's value, with each item that would stop this release replaced or left out."""
    successors = dead_values.rejected(setting.key, setting.value, release)
    for item, successor in successors.items():
        fate = f"becomes {successor}" if successor else "is left out"
        ledger.report(
            setting,
            f"{item} in {setting.key} {fate}, because it would stop this cluster's Slurm {release}",
            f"see {setting.key} in `man slurm.conf` if the site relies on it",
        )
    items = (successors.get(item, item) for item in setting.value.split(","))
    return ",".join(filter(None, items))


def size(mebibytes: int) -> str:
    """A size as the inventory writes it, such as 512M or 2G."""
    return f"{mebibytes}M" if mebibytes % 1024 else f"{mebibytes // 1024}G"
