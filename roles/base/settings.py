"""The `time:` section."""

from rackwright.model import Section
from rackwright.model.values import HostAddress, Many


class Time(Section):
    """Where the cluster gets its time."""

    servers: Many[HostAddress] | None = None
    """The time servers that the head follows, such as [ntp.example.org]. With [], it uses its own
    clock. The default is those that it had, and the distribution's pool.
    """
