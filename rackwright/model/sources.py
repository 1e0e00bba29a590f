"""Where packages come from: the `packages:` section, and single package files."""

import re
from typing import Annotated, Self
from urllib.parse import quote

from pydantic import model_validator

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.slurm import Release
from rackwright.model.systems import SystemName
from rackwright.model.values import Flag, Label, Line, Many, Scalar, Section, matching

_SERVER = r"https?://[A-Za-z0-9.-]+(:[0-9]+)?"
_PATH_CHARACTER = r"[A-Za-z0-9._~%+/=?&:@,-]"
_DNF_VARIABLE, _APT_VARIABLE = r"\$[a-z0-9_]+|\$\{[a-z0-9_]+\}", r"\$\(ARCH\)"


def _url(path_part: str) -> Scalar:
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


class Mirror(Section):
    url: Url
    key: Line | None = None
    """A file with the repository's public key. Without one, the node's own keys must serve."""
    unsigned: Flag = False
    """Trust the repository without any signature."""


class Repository(Mirror):
    url: RepositoryUrl
    """It may hold dnf's variables, such as $basearch, or apt's $(ARCH)."""
    suite: Annotated[str, matching(r"[\w./-]+", "a suite", "write trixie, or ./")] = "./"
    """apt only. The default is a flat repository."""
    components: Many[Label] = []
    os: SystemName | None = None
    """Only for nodes with this system."""

    @model_validator(mode="after")
    def _components_fit_the_suite(self) -> Self:
        if self.suite.endswith("/") == bool(self.components):
            raise BadValueError(
                "a suite has components, and a flat repository has none",
                "give both suite and components, or neither",
            )
        return self


class Packages(Section):
    proxy: Url | None = None
    no_proxy: Many[Annotated[str, matching(r"[\w.-]+", "a host name", "name one host")]] = []
    repositories: dict[Label, Repository] = {}
    replace_sources: Flag = False
    """Ignore the node's own repositories, and use these alone."""


class Program(Section):
    """One executable file: local, or at a URL."""

    file: Line | None = None
    url: Url | None = None
    sha256: Checksum

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.file) == bool(self.url):
            raise BadValueError("a program comes from one place", "give one of file and url")
        return self


class PackageSource(Section):
    """One package: from a local file, from a URL, or by name from the nodes' repositories."""

    file: Line | None = None
    url: Url | None = None
    name: PackageName | None = None
    sha256: Checksum | None = None
    os: SystemName | None = None
    """Only for nodes with this system. A .deb or .rpm is in any case only for its own kind."""
    slurm: Release | None = None
    """For pyxis: the Slurm release that it was built for."""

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
        return self.file or self.url or self.name or ""
