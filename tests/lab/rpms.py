"""A throwaway node with real dnf and rpm, reached over SSH on loopback.

Stand-ins: the root is Debian's, with another /etc/os-release and no apt; systemctl only keeps
notes; and the packages are empty RPMs that the test builds and serves.

    with rpm_node(tmp_path, "rocky-9") as node:
        node.publish("site", Rpm("slurm", "22.05.9"))
        node.describe([], packages={"repositories": {"site": node.repository("site")}})
        node.rackwright("deploy", "--yes", only="repositories,slurm")
"""

import functools
import shlex
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rackwright.lab import image
from rackwright.model.systems import SYSTEMS, System
from rackwright.rolekit.installing import installer
from rackwright.rolekit.templates import shipped
from tests.lab.chroot import Chroot
from tests.support import eventually, free_port, new_key, save

PACKAGES = (
    *("dnf", "dnf-plugins-core", "rpm", "createrepo-c", "gnupg"),
    *("openssh-server", "python3", "procps", "iproute2", "netbase"),
)


@dataclass(frozen=True)
class Rpm:
    name: str
    version: str = "1.0"
    release: str = "1"
    # Lines of the spec's preamble, such as "Requires: slurm = 24.11.5".
    tags: Sequence[str] = ()
    # The text of each file, by its path. All are executable.
    files: dict[str, str] = field(default_factory=dict)
    # Shell scriptlets by their section's name, such as "pre" and "post".
    scripts: dict[str, str] = field(default_factory=dict)
    # The names of packages that come from the same source, and need exactly this one.
    subpackages: Sequence[str] = ()

    def spec(self) -> str:
        lines = [f"Name: {self.name}", f"Version: {self.version}", f"Release: {self.release}"]
        lines += ["Summary: stand-in", "License: none", "AutoReqProv: no", *self.tags]
        lines += ["%description", "%files", *self.files]
        for name in self.subpackages:
            lines += [f"%package -n {name}", "Summary: stand-in"]
            lines += [f"Requires: {self.name} = {self.version}-{self.release}"]
            lines += [f"%description -n {name}", f"%files -n {name}"]
        for section, script in self.scripts.items():
            lines += [f"%{section}", script.replace("%", "%%")]
        lines.append("%install")
        for path, text in self.files.items():
            write = f"printf %s {shlex.quote(text)} | install -D /proc/self/fd/0"
            lines.append(f"{write.replace('%', '%%')} %{{buildroot}}{path}")
        return "\n".join(lines) + "\n"


class _Handler(SimpleHTTPRequestHandler):
    """Serves the repositories. Asked as a proxy, it serves them under any host's name."""

    server: "Server"

    def translate_path(self, path: str) -> str:
        return super().translate_path(urlsplit(path).path)

    def log_request(self, *_: Any) -> None:
        self.server.requests.append(self.path)

    def log_message(self, *_: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), functools.partial(_Handler, directory=str(folder)))
        self.url = f"http://127.0.0.1:{self.server_port}"
        # What was asked for: a path, or from a proxy's client a whole URL.
        self.requests: list[str] = []


class RpmNode(Chroot):
    def __init__(self, work: Path, port: int, system: System, server: Server) -> None:
        super().__init__(work, port)
        self.system, self.server = system, server

    def describe(self, gpus: object, **sections: Any) -> None:
        super().describe(gpus, **{"os": self.system.name} | sections)

    def deploy_slurm(self, status: int = 0, **sections: Any) -> Any:
        """Deploys the repositories and Slurm's client, which need no daemon."""
        self.describe([], **sections)
        return self.rackwright("deploy", "--yes", only="repositories,slurm", status=status)

    def failure(self, **sections: Any) -> str:
        return self.deploy_slurm(1, **sections)["hosts"]["gpu01"]["error"]

    def upgrade_packages(self, *step: str) -> str:
        scripts = (shipped("upgrade-packages.sh"), installer(self.system))
        return self.run(shlex.join(["sh", "-c", *scripts, *step])).stdout

    def publish(self, repository: str, *rpms: Rpm, signer: str | None = None) -> None:
        """Adds packages to a repository, which the node sees as /srv/REPOSITORY too."""
        folder, script = f"/srv/{repository}", ["set -e", "cd $(mktemp -d)"]
        for rpm in rpms:
            script.append(f"printf %s {shlex.quote(rpm.spec())} >spec")
            script.append("rpmbuild --quiet -bb -D '__os_install_post %nil' -D '_rpmdir .' spec")
        if signer:
            self.key_of(signer)
            script.append(f"rpmsign --addsign -D '_gpg_name {signer}' */*.rpm")
        script.append(f"mkdir -p {folder}; find . -name '*.rpm' -exec mv -t {folder} {{}} +")
        self.run("sh", stdin="\n".join([*script, f"createrepo_c --quiet {folder}"]))

    def key_of(self, signer: str) -> str:
        """The file beside the inventory that holds this signer's public key."""
        name = f"{signer}.asc"
        if not (self.work / name).exists():
            self.run(f"gpg --batch --passphrase '' --quick-generate-key {signer} rsa2048 sign")
            save(self.work, self.run(f"gpg --armor --export {signer}").stdout, name)
        return name

    def repository(self, name: str, signer: str | None = None) -> dict[str, object]:
        """An entry for the inventory's packages.repositories."""
        trust = {"key": self.key_of(signer)} if signer else {"unsigned": True}
        return {"url": f"{self.server.url}/{name}", **trust}

    def list_repository(self, name: str, enabled: bool = True) -> None:
        """Makes it one of the node's own, as the distribution's are."""
        text = f"[{name}]\nname={name}\nbaseurl={self.server.url}/{name}\ngpgcheck=0\n"
        self.run(f"cat >/etc/yum.repos.d/{name}.repo", stdin=f"{text}enabled={int(enabled)}\n")

    def installed(self) -> dict[str, str]:
        """Versions by name."""
        lines = self.run("rpm -qa --qf '%{NAME} %{VERSION}\\n'").stdout.splitlines()
        return dict(line.split() for line in lines)


@contextmanager
def rpm_node(work: Path, system_name: str) -> Iterator[RpmNode]:
    """The node starts with two repositories: baseos, and the system's CRB, which is disabled."""
    with posing_as(work, system_name) as node:
        _install_the_system(node)
        yield node


@contextmanager
def posing_as(work: Path, system_name: str) -> Iterator[RpmNode]:
    """A node with no repository. If it poses as a system with apt, it keeps Debian's."""
    root = image.cached("dnf", PACKAGES, lambda folder: image.bootstrap("trixie", folder, PACKAGES))
    system, port = SYSTEMS[system_name], free_port()
    (work / "served").mkdir(parents=True)
    save(work, new_key(work / "key"), "key.pub")
    save(work, f'ID="{system.id}"\nVERSION_ID="{system.version}.0"\n', "os-release")
    namespaces = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
    script = Path(__file__).with_name("sshd_with_dnf.sh")
    serve = ["sh", script, root, work, str(port), system.package_manager]
    with (
        Server(work / "served") as server,
        subprocess.Popen([*namespaces, *serve]) as sshd,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            node = RpmNode(work, port, system, server)
            eventually("sshd", lambda: node.run("true", None).returncode == 0, 60)
            yield node
        finally:
            sshd.kill()
            server.shutdown()


def _install_the_system(node: RpmNode) -> None:
    version = node.system.version
    provides = ["system-release", f"system-release(releasever) = {version}", "/bin/sh"]
    provides.append(f"base-module(platform:el{version})")
    release = Rpm("stand-in-release", version, tags=[f"Provides: {name}" for name in provides])
    # The plugin itself is Debian's, and is there from the start.
    plugin = Rpm("python3-dnf-plugin-versionlock")
    node.publish("baseos", release, plugin, Rpm("epel-release"), Rpm("tar"))
    node.list_repository("baseos")
    node.publish(node.system.builder_repositories[0])
    node.list_repository(node.system.builder_repositories[0], enabled=False)
    node.run("rpm --install /srv/baseos/stand-in-release-*.rpm /srv/baseos/tar-*.rpm")
