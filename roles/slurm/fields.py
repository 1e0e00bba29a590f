"""The raw `settings:` of node groups and partitions: which exist, and what they may hold."""

import re
from collections.abc import Iterator

from rackwright.common import hostlist
from rackwright.common.errors import BadValueError, KeyPath, Problem, closest, quoted
from rackwright.model import Cluster
from rackwright.model.nodes import PAIRED_SETTINGS, NodeGroup
from rackwright.model.slurm import RELEASES
from rackwright.roles.slurm import dead_values

# By lower-case key: its spelling, a pattern for its value, and that pattern in words.
Fields = dict[str, tuple[str, str, str]]


def _keys(names: str, pattern: str = r'[^"\\]+', what: str = 'a value without " or \\') -> Fields:
    return {name.lower(): (name, pattern, what) for name in names.split()}


def _numbers(names: str) -> Fields:
    return _keys(names, "[0-9]{1,19}k?|unlimited|infinite", "a whole number")


def _words(names: str, words: str) -> Fields:
    return _keys(names, words.replace(" ", "|"), "one of " + words.replace(" ", ", "))


NODE: Fields = {
    **_keys("BcastAddr CpuBind CpuSpecList Features Gres NodeAddr NodeHostname Port Reason"),
    **_keys("Topology TRESWeights"),
    **_numbers("Boards CoreSpecCount CPUs RestrictedCoresPerGPU TmpDisk Weight"),
    **_words("State", "CLOUD DOWN DRAIN FAIL FAILING FUTURE IDLE UNKNOWN"),
}
PARTITION: Fields = {
    **_keys("AllocNodes AllowAccounts AllowGroups AllowQos Alternate CpuBind DenyAccounts DenyQos"),
    **_keys("PreemptMode QOS SelectTypeParameters SuspendTime Topology TRESBillingWeights"),
    **_keys("DefaultTime MaxTime", "[0-9][0-9:-]*|unlimited|infinite", "a time like 2-00:00:00"),
    **_keys("OverSubscribe", "no|exclusive|(yes|force)(:[0-9]+)?", "NO, EXCLUSIVE, YES or FORCE:2"),
    **_keys(
        "DisableRootJobs ExclusiveTopo ExclusiveUser Hidden LLN PowerDownOnIdle ReqResv RootOnly",
        "yes|no|true|false|up|down|1|0",
        "YES or NO",
    ),
    **_numbers("DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode GraceTime MaxCPUsPerNode"),
    **_numbers("MaxCPUsPerSocket MaxMemPerCPU MaxMemPerNode MaxNodes MinNodes OverTimeLimit"),
    **_numbers("PriorityJobFactor PriorityTier ResumeTimeout SuspendTimeout"),
    **_words("State", "UP DOWN DRAIN INACTIVE"),
}
_FIRST_RELEASE = {
    **dict.fromkeys(("maxcpuspersocket", "powerdownonidle"), "23.02"),
    **dict.fromkeys(("exclusivetopo", "restrictedcorespergpu"), "24.05"),
    "topology": "25.05",
}
# The inventory key that replaces each raw setting. Other roles and the checks read that key.
_INVENTORY_KEYS = {
    **dict.fromkeys(("sockets", "socketsperboard", "corespersocket", "threadspercore"), "cpus"),
    "realmemory": "memory",
    "memspeclimit": "reserved_memory",
    "nodename": "names",
    "nodes": "nodes",
    "default": "default",
}


def validate(cluster: Cluster) -> Iterator[Problem]:
    release = min((node.slurm_release for node in cluster.group_leaders), default="")
    for index, group in enumerate(cluster.inventory.nodes):
        place: KeyPath = ("nodes", index, "settings")
        yield from _check(place, group.settings, NODE, release)
        for key, value in group.settings.items():
            if found := _conflict_with_group(group, key.lower(), value):
                yield Problem((*place, key), *found)
    for name, partition in cluster.inventory.partitions.items():
        yield from _check(("partitions", name, "settings"), partition.settings, PARTITION, release)


def mistake(key: str, value: str, known: Fields, release: str) -> tuple[str, str] | None:
    """The cause and the fix, if a raw setting is unknown or has a value of the wrong form."""
    if key.lower() not in known:
        if own := _INVENTORY_KEYS.get(key.lower()):
            return f"the inventory has a key of its own for {key}", f"use {own}:"
        meant = closest(key, (spelling for spelling, _, _ in known.values()))
        fix = f"did you mean '{meant}'?" if meant else "see `man slurm.conf`"
        return f"{key} is not a setting of a {'node' if known is NODE else 'partition'}", fix
    first = _FIRST_RELEASE.get(key.lower(), RELEASES[0])
    if release in RELEASES and release < first:
        return f"Slurm {release} does not read {key}", f"it exists from {first}"
    _, pattern, what = known[key.lower()]
    if not re.fullmatch(pattern, value, re.IGNORECASE):
        return f"{key} cannot be {quoted(value)}", f"give {what}"
    return dead_values.mistake(key, value, release)


def _check(place: KeyPath, raw: dict[str, str], known: Fields, release: str) -> Iterator[Problem]:
    seen: set[str] = set()
    for key, value in raw.items():
        if key.lower() in seen:
            cause = f"{key} is set twice, in different letter case"
            yield Problem((*place, key), cause, "delete one")
        elif found := mistake(key, value, known, release):
            yield Problem((*place, key), *found)
        seen.add(key.lower())


def _conflict_with_group(group: NodeGroup, key: str, value: str) -> tuple[str, str] | None:
    counts = list(dict.fromkeys(map(str, group.cpus.slurm_counts)))
    if key == "cpus" and value not in counts:
        cause = "Slurm takes as CPUs only the number of sockets, of cores or of threads"
        return cause, "use one of: " + ", ".join(counts)
    if key == "gres" and re.search(r"(?i)(^|,)gpu(:|,|$)", value):
        return "Gres here is for resources other than GPUs", "list the GPUs under gpus:"
    if key in PAIRED_SETTINGS:
        try:
            count, names = hostlist.count(value), hostlist.count(group.names)
        except BadValueError as error:
            return error.cause, error.fix
        if count != names and not (key == "port" and count == 1):
            return f"{names} names but {count} values", "give one for each name"
    return None
