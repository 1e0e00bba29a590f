"""What a site adds to its machines: `packages.install`, `sysctl:` and `files:`."""

import re
from typing import Annotated, Self

from pydantic import ConfigDict, Field, RootModel, model_validator

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.sources import PackageName
from rackwright.model.values import Hostlist, Line, Many, Scalar, Section, matching, parse_line

SysctlName = Annotated[
    str,
    matching(
        r"-?[a-z]+(\.[A-Za-z0-9_:@-]+(/[A-Za-z0-9_:@-]+)*)+",
        "the name of a kernel setting",
        "write it as `sysctl -a` does, like vm.swappiness",
    ),
]


def _parse_sysctl_value(text: str) -> str:
    if text.lower() in ("true", "false"):
        raise BadValueError(f"the kernel takes no {text}", "write 1 or 0")
    return parse_line(text)


SysctlValue = Annotated[str, Scalar(_parse_sysctl_value, type=["string", "number"])]
FilePath = Annotated[
    str,
    matching(
        r"(/\.{0,2}[A-Za-z0-9_+@:=-][A-Za-z0-9_.+@:=-]*)+",
        "the absolute path of a file",
        "start with /, leave out . and .., and use only letters, digits and _ . + - @ : =",
    ),
]
UnitName = Annotated[
    str,
    matching(
        r"(?!.*\.(mount|automount|target|slice|scope|swap|device)$)[A-Za-z0-9][A-Za-z0-9_.:@-]*",
        "the name of a service, socket or timer",
        "name one unit, like rsyslog; a mount or a target cannot be restarted under jobs",
    ),
]


def _parse_mode(text: str) -> int:
    match = re.fullmatch(r"(?:0o?)?([0-7]{3,4})", text)
    if not match:
        raise BadValueError(f"{quoted(text)} is not a file's mode", "write it in octal, like 0755")
    return int(match[1], 8)


class SitePackages(Section):
    """The packages that the site wants on its nodes."""

    install: Many[PackageName] = []
    """The packages that every node gets, by the distribution's names, such as [htop, tmux]. A node
    group's `packages` adds to them.
    """


class Sysctl(RootModel[dict[SysctlName, SysctlValue]]):
    """The kernel's settings on every node, such as {vm.swappiness: 10}. They take effect at once,
    and at each boot. A node group's `sysctl` adds to them.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)
    root: dict[SysctlName, SysctlValue] = {}


class SiteFile(Section):
    """A file that the site puts on its nodes."""

    source: Line | None = Field(None, alias="from")
    """The file on the admin's machine, which is copied byte for byte. A relative path starts at the
    inventory's folder. Give either this or `text`.
    """
    text: str | None = None
    """The content of the file. A line break is added if it ends in none. Give either this or
    `from`.
    """
    mode: Annotated[int, Scalar(_parse_mode, type=["string", "integer"])] = 0o644
    """The file's mode in octal, such as 0755. The default is 0644. It belongs to root."""
    restarts: Many[UnitName] = []
    """The systemd units to restart when the content changes, such as [rsyslog]."""
    nodes: Hostlist | None = None
    """The nodes that get the file: a hostlist, or a node role such as login. The default is every
    node.
    """

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.source is None) == (self.text is None):
            raise BadValueError(
                "a file's content comes from one place", "give one of from and text"
            )
        return self


class Files(RootModel[dict[FilePath, SiteFile]]):
    """The site's own files by their paths on the nodes, such as `/etc/motd: {text: Welcome}`."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    root: dict[FilePath, SiteFile] = {}
