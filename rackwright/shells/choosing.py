"""Which nodes a command line means."""

from collections.abc import Callable

from rackwright.common import hostlist
from rackwright.model import Cluster, Node
from rackwright.model.node_sets import named_sets


def nodes(cluster: Cluster, words: str, progress: Callable[[str], None]) -> list[Node]:
    """The nodes of a hostlist. Those that are out of service count only if no other is named."""
    sets = named_sets(cluster)
    names = [name for word in hostlist.expand(words) for name in sets.get(word, [word])]
    named = cluster.select(hostlist.compress(names))
    in_service = [node for node in named if node.name not in cluster.out_of_service]
    if in_service and (left_out := [node.name for node in named if node not in in_service]):
        progress(f"leaving out {hostlist.compress(left_out)}: out of service")
    return in_service or list(named)
