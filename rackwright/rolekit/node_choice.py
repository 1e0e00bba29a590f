"""How a role says which nodes it, or one of its contributions, is for."""

from collections.abc import Callable

from rackwright.common.errors import suggest
from rackwright.model import Cluster, Node
from rackwright.model.nodes import NODE_ROLES


class Nodes:
    """The nodes that match any of the choices.

    A choice is a node role such as "login", one node, or a function of the cluster and a node.
    """

    def __init__(self, *choices: str | Node | Callable[[Cluster, Node], object]) -> None:
        self.named = frozenset(choice for choice in choices if isinstance(choice, Node))
        self._node_roles = [choice for choice in choices if isinstance(choice, str)]
        self._tests = [choice for choice in choices if not isinstance(choice, str | Node)]
        if not all(map(callable, self._tests)):
            raise TypeError('give each choice as an argument, like Nodes("head", "login")')
        for node_role in self._node_roles:
            if node_role not in NODE_ROLES:
                raise ValueError(f"no node can be {node_role!r}; {suggest(node_role, NODE_ROLES)}")

    def include(self, cluster: Cluster, node: Node) -> bool:
        return (
            node in self.named
            or any(map(node.has_role, self._node_roles))
            or any(test(cluster, node) for test in self._tests)
        )


EVERY_NODE = Nodes(lambda cluster, node: True)
# A machine that is only a gateway faces outwards, so it gets as little as possible.
ALL_BUT_GATEWAYS = Nodes(lambda cluster, node: not node.is_only_gateway)
# These have Slurm's commands, whether or not they run jobs.
SLURM_NODES = Nodes(lambda cluster, node: node.has_slurm)
SLURM_COMPUTE_NODES = Nodes(lambda cluster, node: node.runs_slurm_jobs)
GPU_NODES = Nodes(lambda cluster, node: node.gpus)
