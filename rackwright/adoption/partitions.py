"""PartitionName= lines become partitions:, with their NodeSets spelled out."""

import math
import re
from typing import Any

from rackwright.adoption.ledger import Ledger
from rackwright.adoption.records import Record, raw_settings, records, rename, size
from rackwright.adoption.syntax import Fields, Line, Setting
from rackwright.common import hostlist
from rackwright.common.errors import quoted
from rackwright.inventory.load import MAX_PARTITION_MEMBERS
from rackwright.model.rules import brief
from rackwright.model.units import DAY, HOUR, MINUTE, UNLIMITED, slurm_time
from rackwright.roles.slurm.fields import PARTITION

_FLAGS = dict.fromkeys(("yes", "up", "true", "1"), True)
_FLAGS |= dict.fromkeys(("no", "down", "false", "0"), False)
_TIME = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")


def node_sets(lines: list[Line], nodes: dict[str, Record], ledger: Ledger) -> dict[str, list[str]]:
    """The nodes of each NodeSet= line, by the set's name."""
    sets: dict[str, list[str]] = {}
    for record in records(lines, "nodeset", ledger):
        listed, feature = record.fields.get("nodes"), record.fields.get("features")
        ledger.model(listed, feature)
        names = members(listed, nodes, {}) if listed else []
        if feature:
            having = {
                node
                for node in set(nodes.values())
                if "features" in node.fields
                and feature.value in node.fields["features"].value.split(",")
            }
            names += [name for name, node in nodes.items() if node in having]
        sets[record.subject.value] = names
        cause = f"{record.subject} is spelled out where it is used, and its name goes"
        ledger.note(record.subject, cause, "in scripts, name the nodes or a partition")
    return sets


def members(listed: Setting, nodes: dict[str, Record], sets: dict[str, list[str]]) -> list[str]:
    """The nodes that a Nodes= names, with ALL and NodeSets spelled out."""
    names: dict[str, None] = {}
    for name in dict.fromkeys(listed.hosts()):
        names |= dict.fromkeys(nodes if name.upper() == "ALL" else sets.get(name, [name]))
    if unknown := [name for name in names if name not in nodes]:
        cause = f"no NodeName line has {brief(unknown)}"
        raise listed.refusal(cause, "correct the name, or include the file that defines it")
    return list(names)


def partitions(
    lines: list[Line],
    nodes: dict[str, Record],
    sets: dict[str, list[str]],
    release: str,
    ledger: Ledger,
) -> dict[str, dict[str, Any]]:
    """The `partitions:` section. What it has no key for goes into each one's `settings:`."""
    found: dict[str, dict[str, Any]] = {}
    default: tuple[str, Setting] | None = None
    total = 0
    for record in records(lines, "partitionname", ledger):
        name, fields = record.subject.value, dict(record.fields)
        if name in found:
            raise record.subject.refusal(f"{record.subject} is defined twice", "delete one")
        listed = fields.pop("nodes", None)
        names = members(listed, nodes, sets) if listed else []
        if not listed or not names:
            why = "a partition of the inventory needs a node"
            ledger.leave_out(record.subject, why, "add it when it has one")
            continue
        total += len(names)
        if total > MAX_PARTITION_MEMBERS:
            cause = f"the partitions are past the limit of {MAX_PARTITION_MEMBERS:,} members in all"
            raise listed.refusal(cause, "use fewer partitions")
        ledger.model(listed)
        partition: dict[str, Any] = {}
        if listed.value.upper() != "ALL":
            partition["nodes"] = hostlist.compress(names)
        if (flag := fields.pop("default", None)) and _is_true(flag):
            if default:
                earlier, earlier_flag = default
                del found[earlier]["default"]
                ledger.leave_out(earlier_flag, f"the later {name} is the default, not {earlier}")
            partition["default"] = True
            default = (name, flag)
        ledger.model(flag)
        partition |= _times(fields, ledger) | _per_gpu_defaults(fields, ledger)
        rename(fields, "shared", "oversubscribe")
        if priority := fields.pop("priority", None):
            fields |= {"priorityjobfactor": priority, "prioritytier": priority}
        if "state" in fields and fields["state"].value.upper() == "UP":
            ledger.model(fields.pop("state"))
        if settings := raw_settings(fields, PARTITION, release, ledger):
            partition["settings"] = settings
        found[name] = partition
    if nodes and not found:
        cause = "there is no partition with nodes, so rackwright adds `main`, with all of them"
        ledger.note(None, cause, "list others under partitions:")
    return found


def _is_true(flag: Setting) -> bool:
    if flag.value.lower() not in _FLAGS:
        raise flag.refusal(f"{flag.key} cannot be {quoted(flag.value)}", "write YES or NO")
    return _FLAGS[flag.value.lower()]


def _seconds(time: Setting) -> int:
    """A time limit in seconds, rounded up to whole minutes as Slurm keeps it."""
    if time.value.lower() in ("infinite", "unlimited", "-1"):
        return UNLIMITED
    if not (match := _TIME.fullmatch(time.value)):
        fix = "write minutes, hours:minutes:seconds, days-hours or UNLIMITED"
        raise time.refusal(f"{time.key} cannot be {quoted(time.value)}", fix)
    parts = [int(part) for part in match[2].split(":")]
    units = (HOUR, MINUTE, 1) if match[1] or len(parts) == 3 else (MINUTE, 1)
    seconds = int(match[1] or 0) * DAY + sum(n * u for n, u in zip(parts, units, strict=False))
    return math.ceil(seconds / MINUTE) * MINUTE


def _times(fields: Fields, ledger: Ledger) -> dict[str, str]:
    """The keys `default_time:` and `max_time:`. The settings that they replace leave ``fields``."""
    times = {}
    limit = _seconds(fields["maxtime"]) if "maxtime" in fields else UNLIMITED
    for key, inventory_key in (("defaulttime", "default_time"), ("maxtime", "max_time")):
        if key not in fields:
            continue
        seconds = _seconds(fields[key])
        if seconds > limit:
            ledger.leave_out(fields.pop(key), "it is above MaxTime, so Slurm ignores it")
        # A time of 0, or of over a year, stays in the fields and is passed through.
        elif seconds == UNLIMITED or 0 < seconds <= 365 * DAY:
            ledger.model(fields.pop(key))
            times[inventory_key] = slurm_time(seconds).lower()
    return times


def _per_gpu_defaults(fields: Fields, ledger: Ledger) -> dict[str, int | str]:
    """The keys `cpus_per_gpu:` and `memory_per_gpu:`. Their settings leave ``fields``."""
    shares: dict[str, int | str] = {}
    for key, inventory_key in (
        ("defcpupergpu", "cpus_per_gpu"),
        ("defmempergpu", "memory_per_gpu"),
    ):
        if key in fields and (amount := fields[key].number()):
            ledger.model(fields.pop(key))
            shares[inventory_key] = amount if inventory_key == "cpus_per_gpu" else size(amount)
    return shares
