"""Takes nodes through a change of CpuSpecList or CoreSpecCount, with their jobs running.

The controller compares a node's reserved cores with the last ones that it has heard of. When it
restarts, the old slurmd reports the old cores, and then the new slurmd reports the new ones. Both
times it calls the node invalid and drains it, over any reason that an admin gave.
"""

from collections.abc import Iterator

from rackwright.common import hostlist
from rackwright.model import Cluster, Node
from rackwright.rolekit import drains
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Refused
from rackwright.rolekit.resources import Action, Command, Listing, Phase, Probe, Resource, Task
from rackwright.rolekit.slurm_conf import wanted_slurm_conf
from rackwright.roles.slurmctld.layout import Layout

# A folder on the head with a file for each changing node. It holds the reason of any earlier drain.
NOTES = "/var/lib/rackwright/reserved-cores"
PROBE = "reserved cores"
_KEYS = ("cpuspeclist", "corespeccount")
# During a deploy, the previous file is the one that the daemons were started on.
_PRINT_IF_RESERVING = """
file=/var/lib/rackwright/previous/etc/slurm/slurm.conf
[ -e $file ] || file=/etc/slurm/slurm.conf
grep -qiE 'CpuSpecList|CoreSpecCount' $file && cat $file
"""
_LOOK = """
look() {
    row=$(sinfo -ahN -n "$1" -O 'StateComplete:0|,Reason:0') || exit
    row=$(printf '%s\\n' "$row" | head -n1)
    state=${row%%|*} reason=${row#*|}
}
"""
_NOTE = f"""{_LOOK}
mkdir -p "$0"
for node; do
    look "$node"
    case $state:$reason in
    *:"CoreSpec differ"*) touch "$0/$node" ;;
    *drain*:*) printf %s "$reason" >"$0/$node" ;;
    *) : >"$0/$node" ;;
    esac || exit
done
"""
# The controller accepts the second report of the same cores.
_REPORT = f"""{_LOOK}
for _ in 1 2 3 4 5; do
    systemctl restart slurmd || exit
    sleep 5
    look "$0"
    case $state:$reason in *invalid*:*"CoreSpec differ"*) ;; *) break ;; esac
done
"""
# A node that is still invalid has yet to be deployed, so its note stays.
_PUT_BACK = f"""{_LOOK}
for note in "$0"/*; do
    [ -e "$note" ] || continue
    node=${{note##*/}}
    look "$node"
    case $state:$reason in
    *invalid*:*) continue ;;
    *:"CoreSpec differ"*)
        if [ -s "$note" ]; then scontrol update NodeName="$node" State=DRAIN Reason="$(cat "$note")"
        else scontrol update NodeName="$node" State=RESUME; fi || exit ;;
    esac
    rm "$note"
done
"""


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if node is cluster.head or node.runs_slurm_jobs:
        yield Probe(PROBE, ("sh", "-c", _PRINT_IF_RESERVING))
    if node is cluster.head:
        yield Listing(NOTES)


def tasks(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Task]:
    changing = _changing(cluster, observed)
    if node.name in changing:
        summary = "have the controller accept the new reserved cores"
        yield _task("report cores", Phase.SLURMD, summary, _REPORT, node.name)
    if node is not cluster.head:
        return
    # With no controller to ask, nobody knows which drains are an admin's, so none is lifted.
    noting = changing if isinstance(observed.reading(drains.PROBE), str) else []
    if noting:
        summary = f"note the drains of {hostlist.compress(noting)}, whose reserved cores change"
        yield _task("note drains", Phase.ACCOUNTING, summary, _NOTE, NOTES, *noting)
    if noted := sorted({*noting, *observed.listings.get(NOTES, ())}):
        summary = f"lift Slurm's drain of {hostlist.compress(noted)} for the new reserved cores"
        yield _task("put back drains", Phase.NOTICES, summary, _PUT_BACK, NOTES)


def _task(name: str, phase: Phase, summary: str, script: str, *arguments: str) -> Task:
    action = Action(summary, (Command(("sh", "-c", script, *arguments)),))
    return Task(name, phase, (), lambda _: [action])


def _changing(cluster: Cluster, observed: Observed) -> list[str]:
    """The nodes whose reserved cores change.

    A slurmd that reserved nothing reports nothing, so a first reservation needs no care.
    """
    if isinstance(text := observed.answer(PROBE, "the reserved cores"), Refused):
        return []
    last, wanted = Layout.parse(text).nodes, Layout.parse(wanted_slurm_conf(cluster)).nodes
    changing = []
    for name, fields in wanted.items():
        old = [last.get(name, {}).get(key) for key in _KEYS]
        new = [fields.get(key) for key in _KEYS]
        if any(old) and old != new and name not in cluster.out_of_service:
            changing.append(name)
    return changing
