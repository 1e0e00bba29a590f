"""The key `access.file_browser_port`."""

from rackwright.model import Cluster, Section
from rackwright.model.values import Port


class FileBrowserKey(Section):
    file_browser_port: Port | None = None
    """Serves Cockpit's file browser on the login nodes, over HTTPS."""


def port_of(cluster: Cluster) -> int | None:
    return cluster.section(FileBrowserKey).file_browser_port
