"""The key `monitoring.grafana`."""

from rackwright.model import Cluster, Section
from rackwright.model.sources import Mirror
from rackwright.model.values import Flag, PortNumber


class Grafana(Section):
    """Grafana's dashboards on the head."""

    port: PortNumber = 3000
    """The TCP port on which Grafana listens. The default is 3000."""
    public: Flag = False
    """Whether Grafana listens on every address of the head, in plain HTTP. The default is false: it
    listens on loopback, and you reach it with `ssh -L`.
    """
    mirror: Mirror | None = None
    """A copy of Grafana's package repository to use in place of Grafana's own, written {url: ...,
    key: ...}.
    """


class GrafanaKey(Section):
    grafana: Grafana | None = None
    """Grafana's dashboards on the head. Write {} to turn them on, and set the secret
    grafana_password.
    """


def grafana_of(cluster: Cluster) -> Grafana | None:
    return cluster.section(GrafanaKey).grafana
