"""The sources that a node's apt already lists, in either of its formats.

apt refuses every source once two entries for one repository differ in how they trust it. So
whoever adds an entry looks here first.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from rackwright.common.errors import RackwrightError
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Probe

_PRINT_ALL = """
for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources
do [ ! -f "$file" ] || set -- "$@" "$file"; done
exec tail --verbose --lines=+1 /dev/null "$@"
"""
PROBE = Probe("apt sources", ("sh", "-c", _PRINT_ALL))

# The options on which all entries for one repository have to agree.
_TRUST_OPTIONS = (
    *("Signed-By", "Trusted", "Check-Valid-Until", "Valid-Until-Min", "Valid-Until-Max"),
    *("Check-Date", "Date-Max-Future", "InRelease-Path"),
    *("Allow-Insecure", "Allow-Weak", "Allow-Downgrade-To-Insecure"),
)
_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_ONE_LINE = re.compile(r"\s*(deb|deb-src)\s+(?:\[(.*?)\]\s*)?(\S+)\s+(\S+)(.*)")
# A field goes on over the indented lines after it, as a key that is written inline does.
_FIELD = re.compile(r"(?m)^([\w-]+):(.*(?:\n[ \t].*)*)")


@dataclass(frozen=True)
class Entry:
    url: str
    suite: str
    components: list[str]
    trust: dict[str, str]
    file: str = ""
    # A deb-src entry brings no packages, but its options count all the same.
    has_packages: bool = True

    @property
    def is_ours(self) -> bool:
        return posixpath.basename(self.file).startswith("rackwright-")

    @property
    def key(self) -> str:
        return self.trust.get("Signed-By", "")

    def stanza(self) -> str:
        """The entry as a .sources file spells it."""
        fields = {"Types": "deb", "URIs": self.url, "Suites": self.suite}
        fields |= {"Components": " ".join(self.components), **self.trust}
        return "".join(f"{name}: {value}\n" for name, value in fields.items() if value)


def location(url: str, suite: str, machine: str = "") -> str:
    """The folder of a repository's index, by which apt knows two entries to be the same.

    Like apt, this ignores the scheme, a login and extra slashes.
    """
    address = re.sub(r"^[\w+]+:(//([^/]*@)?)?", "", url)
    folder = f"{address}/{suite}" if suite.endswith("/") else f"{address}/dists/{suite}"
    architecture = _DEBIAN_ARCHITECTURES.get(machine, machine)
    return posixpath.normpath(folder.replace("$(ARCH)", architecture))


def entries(observed: Observed) -> Iterator[Entry]:
    """Every entry that is switched on, rackwright's own too."""
    fix = "see that root can read /etc/apt/sources.list and the files in /etc/apt/sources.list.d"
    output = observed.output(PROBE.name, "apt's lists of sources", fix)
    _, *parts = re.split(r"(?m)^==> (.*) <==$", output.replace("\r", ""))
    for file, text in zip(parts[::2], parts[1::2], strict=True):
        yield from _stanzas(file, text) if file.endswith(".sources") else _lines(file, text)


def others_for(observed: Observed, url: str, suite: str) -> list[Entry]:
    """The entries for this repository that are not in a file of rackwright's."""
    machine = observed.hardware.machine
    wanted = location(url, suite, machine)
    return [
        entry
        for entry in entries(observed)
        if not entry.is_ours and location(entry.url, entry.suite, machine) == wanted
    ]


def refuse_rival_keys(listed: list[Entry]) -> None:
    """Raises if the node's own entries for one repository have already broken apt."""
    by_key = {tuple(re.split(r"[\s,]+", entry.key.strip())): entry for entry in listed if entry.key}
    if len(by_key) > 1:
        first, second, *_ = by_key.values()
        repository = location(first.url, first.suite)
        raise RackwrightError(
            f"{first.file} and {second.file} list {repository} under different keys, "
            "so apt refuses every source",
            "delete one of the two entries",
        )


def _lines(file: str, text: str) -> Iterator[Entry]:
    for line in text.split("\n"):
        if match := _ONE_LINE.match(line.partition("#")[0]):
            kind, options, url, suite, components = match.groups("")
            trust = _trust(dict(re.findall(r"(\S+?)=(\S+)", options)))
            yield Entry(url.strip('"'), suite, components.split(), trust, file, kind == "deb")


def _stanzas(file: str, text: str) -> Iterator[Entry]:
    for stanza in re.sub(r"(?m)^#.*\n?", "", text).split("\n\n"):
        fields = {name.lower(): value.lstrip(" \t") for name, value in _FIELD.findall(stanza)}
        words = {name: value.split() for name, value in fields.items()}
        if fields.get("enabled", "").strip().lower() in ("no", "false", "off", "0", "disable"):
            continue
        components, has_packages = words.get("components", []), "deb" in words.get("types", ())
        for url in words.get("uris", ()):
            for suite in words.get("suites", ()):
                yield Entry(url, suite, components, _trust(fields), file, has_packages)


def _trust(options: dict[str, str]) -> dict[str, str]:
    return {
        name: options[name.lower()].rstrip() for name in _TRUST_OPTIONS if name.lower() in options
    }
