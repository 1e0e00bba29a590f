"""The words that stand for several nodes on the command lines of `exec` and `logs`."""

from rackwright.model import Cluster


def named_sets(cluster: Cluster) -> dict[str, list[str]]:
    """The nodes' names, for `all` and for each node role. A node's own name wins over these."""
    sets = {"all": list(cluster.by_name)}
    for node in cluster.nodes:
        for role in node.group.roles:
            sets.setdefault(role, []).append(node.name)
    return {word: names for word, names in sets.items() if word not in cluster.by_name}
