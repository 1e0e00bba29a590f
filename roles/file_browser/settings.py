"""The key `access.file_browser_port`."""

from rackwright.model import Cluster, Section
from rackwright.model.values import PortNumber


class FileBrowserKey(Section):
    file_browser_port: PortNumber | None = None
    """The TCP port on which the login nodes serve Cockpit's file browser over HTTPS. Without it,
    there is no file browser.
    """


def port_of(cluster: Cluster) -> int | None:
    return cluster.section(FileBrowserKey).file_browser_port
