"""The `time:` section."""

from rackwright.model import Section
from rackwright.model.values import HostAddress, Many


class Time(Section):
    servers: Many[HostAddress] | None = None
    """The head's time servers. Defaults to those that it had, and the distribution's pool.

    With [], it uses its own clock.
    """
