"""Where packages come from: the `packages:` section, and single package files."""

import re
from dataclasses import dataclass
from typing import Annotated, Self
from urllib.parse import quote

from pydantic import model_validator

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.slurm import Release
from rackwright.model.systems import System, SystemName
from rackwright.model.values import Flag, Label, Line, Many, Scalar, Section, matching

_SERVER = r"https?://[A-Za-z0-9.-]+(:[0-9]+)?"
_PATH_CHARACTER = r"[A-Za-z0-9._~%+/=?&:@,-]"
_DNF_VARIABLE, _APT_VARIABLE = r"\$[a-z0-9_]+|\$\{[a-z0-9_]+\}", r"\$\(ARCH\)"


def _url(path_part: str) -> Scalar:
    """A field type for an http or https URL whose path is made of ``path_part``, a pattern."""
    pattern = f"{_SERVER}(/({path_part})*)?"
    compiled, fix = re.compile(pattern), "write it like https://mirror.example.org/debian"

    def parse(text: str) -> str:
        # The value stays out of this message, since it may hold a password.
        if re.match(r"\w+://[^/]*@", text):
            cause = "this is not a URL without a password"
            raise BadValueError(cause, "take the login out: every user could read it")
        if not (start := compiled.match(text)):
            raise BadValueError(f"{quoted(text)} is not an http or https URL", fix)
        if rest := text[start.end() :]:
            encode = f"in a path, write it as {quote(rest[0], safe='', errors='replace')}"
            raise BadValueError(f"this URL cannot hold {quoted(rest[0])}", encode)
        return text

    return Scalar(parse, type="string", pattern=f"^(?:{pattern})$")


Url = Annotated[str, _url(_PATH_CHARACTER)]
RepositoryUrl = Annotated[str, _url(f"{_PATH_CHARACTER}|{_DNF_VARIABLE}|{_APT_VARIABLE}")]
PackageName = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9._+-]*", "a package's name", "give the bare name")
]
_HEX = matching(r"[0-9a-f]{64}", "a SHA-256 checksum", "paste the 64 digits from sha256sum")
Checksum = Annotated[str, Scalar(lambda text: _HEX.parse(text.lower()))]


@dataclass(frozen=True)
class Pin:
    """A file that its makers publish, by its path below their URL or a mirror's."""

    path: str
    sha256: str

    def url_at(self, base: str) -> str:
        return f"{base.rstrip('/')}/{self.path}"


class Mirror(Section):
    """A copy of a maker's package repository."""

    url: Url
    """The mirror's URL, such as https://mirror.example.org/repo. It cannot hold a password."""
    key: Line | None = None
    """A file with the repository's public signing key. A relative path starts at the inventory's
    folder. Without one, the keys that the node already trusts have to do.
    """
    unsigned: Flag = False
    """Whether the repository is trusted without any signature. The default is false."""


class Repository(Mirror):
    """A package repository for apt or dnf."""

    url: RepositoryUrl
    """The repository's URL, such as https://mirror.example.org/debian. It may hold dnf's variables,
    such as $basearch, or apt's $(ARCH).
    """
    suite: Annotated[str, matching(r"[\w./-]+", "a suite", "write trixie, or ./")] = "./"
    """The apt suite, such as trixie. The default, ./, means a flat repository."""
    components: Many[Label] = []
    """The apt components of the suite, such as [main]. A flat repository has none."""
    os: SystemName | None = None
    """The operating system whose nodes get this repository. By default all nodes do."""

    @model_validator(mode="after")
    def _components_fit_the_suite(self) -> Self:
        if self.suite.endswith("/") == bool(self.components):
            raise BadValueError(
                "a suite has components, and a flat repository has none",
                "give both suite and components, or neither",
            )
        return self


class Packages(Section):
    """Where the nodes get their packages: through a proxy, or from more repositories."""

    proxy: Url | None = None
    """The URL of an HTTP proxy through which the nodes download, such as
    http://proxy.example.org:3128.
    """
    no_proxy: Many[Annotated[str, matching(r"[\w.-]+", "a host name", "name one host")]] = []
    """The hosts that the nodes reach without the proxy, such as [mirror.example.org]."""
    repositories: dict[Label, Repository] = {}
    """More package repositories for the nodes, each under a name of your choice."""
    replace_sources: Flag = False
    """Whether the nodes ignore their own repositories, and use only those under `repositories`. The
    default is false.
    """


class Program(Section):
    """One executable file: local, or at a URL."""

    file: Line | None = None
    """The program as a file on the admin's machine. A relative path starts at the inventory's
    folder. Give either this or `url`.
    """
    url: Url | None = None
    """The URL from which the nodes download the program. Give either this or `file`."""
    sha256: Checksum
    """The program's SHA-256 checksum, as `sha256sum` prints it."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.file) == bool(self.url):
            raise BadValueError("a program comes from one place", "give one of file and url")
        return self


class PackageSource(Section):
    """One package: from a local file, from a URL, or by name from the nodes' repositories."""

    file: Line | None = None
    """The package as a .deb or .rpm file on the admin's machine. A relative path starts at the
    inventory's folder. Give one of file, url and name.
    """
    url: Url | None = None
    """The URL of a .deb or .rpm for the nodes to download. Give one of file, url and name."""
    name: PackageName | None = None
    """The package's name in the nodes' repositories. Give one of file, url and name."""
    sha256: Checksum | None = None
    """The package's SHA-256 checksum, as `sha256sum` prints it. A file or a URL needs one."""
    os: SystemName | None = None
    """The operating system whose nodes get this package. By default a .deb goes to all nodes with
    apt, and an .rpm to all with dnf.
    """
    slurm: Release | None = None
    """The Slurm release that a pyxis package was built for, such as 24.11. Only nodes with that
    release get it.
    """

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if [self.file, self.url, self.name].count(None) != 2:
            raise BadValueError("a package comes from one place", "give one of file, url and name")
        if self.name:
            return self
        if not self.sha256:
            raise BadValueError("a file or URL needs its checksum", "add sha256: from sha256sum")
        if not self.origin.endswith((".deb", ".rpm")):
            raise BadValueError("this is neither a .deb nor an .rpm", "name a built package")
        return self

    @property
    def origin(self) -> str:
        """The package's file, URL or name, whichever is given."""
        return self.file or self.url or self.name or ""

    def suits(self, system: System, slurm_release: str) -> bool:
        """Whether this package is meant for a node with this system and Slurm release."""
        return (
            self.os in (None, system.name)
            and self.slurm in (None, slurm_release)
            and (bool(self.name) or self.origin.endswith(f".{system.package_format}"))
        )
