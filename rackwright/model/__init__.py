"""The typed, checked description of a cluster. Nothing here touches a host."""

from rackwright.model.cluster import Cluster, Node, per_cluster
from rackwright.model.values import Section

__all__ = ["Cluster", "Node", "Section", "per_cluster"]
