"""The key `monitoring.grafana`."""

from rackwright.model import Cluster, Section
from rackwright.model.sources import Mirror
from rackwright.model.values import Flag, Port


class Grafana(Section):
    port: Port = 3000
    public: Flag = False
    """Listen on every address of the head, in plain HTTP. Otherwise it is for `ssh -L`."""
    mirror: Mirror | None = None
    """In place of Grafana's own repository."""


class GrafanaKey(Section):
    grafana: Grafana | None = None
    """{} is enough, with the secret grafana_password."""


def grafana_of(cluster: Cluster) -> Grafana | None:
    return cluster.section(GrafanaKey).grafana
