"""The `accepted_warnings:` section."""

from pydantic import ConfigDict, RootModel

from rackwright.model.values import Line


class AcceptedWarnings(RootModel[dict[Line, Line]]):
    """The warnings to keep quiet: your reason for each, by the key that the warning names, such as
    `scratch.path: the disks are on order`. Errors cannot be accepted.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)
    root: dict[Line, Line] = {}
