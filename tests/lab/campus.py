"""A chroot with PAM, terminals and a network of its own, on which firewalls and DHCP can run.

    peer 192.0.2.1, 192.0.2.77 --- eth0 192.0.2.3 node cni0 --- 10.244.3.2 pod

The connection that reaches its sshd is not in that network, so no rule can shut the test out.
"""

import re
import shlex
from contextlib import contextmanager

from rackwright.rolekit.templates import beside
from tests.lab.chroot import Chroot, chroot
from tests.support import eventually, free_port, run, save

HEAD, NODE, STRANGER, POD = "192.0.2.1", "192.0.2.3", "192.0.2.77", "10.244.3.2"
_NETWORKS = {HEAD: "peer", STRANGER: "peer", NODE: "node", POD: "pod"}


class CampusNode(Chroot):
    def __init__(self, work, port, online):
        super().__init__(work, port)
        self._online = online

    def install(self, *packages):
        """Only the download has this machine's network. No package's script runs in it."""
        install = f"apt-get -qq --no-install-recommends install {' '.join(packages)}"
        self._online.run(f"{install} --download-only")
        self.run(f"DEBIAN_FRONTEND=noninteractive {install}")

    def describe_pair(self, head=(), node=(), others=(), **sections):
        """The chroot is gpu01, and the peer has the head's address. None deletes a key."""
        groups = [
            {"names": "head", "roles": ["head"], "address": HEAD} | dict(head),
            {"names": "gpu01", "cpus": 2, "address": NODE} | dict(node),
            *others,
        ]
        nodes = [{key: value for key, value in group.items() if value} for group in groups]
        save(self.work, {"name": "a", "nodes": nodes, "ssh": {"config": "ssh_config"}} | sections)

    def report(self, *command, only, status=0):
        whole = self.rackwright(*command, "--limit", "gpu01", only=only, status=status)
        return whole["hosts"]["gpu01"]

    def blocker(self, only):
        (blocker,) = self.report("plan", only=only, status=1)["blockers"]
        return blocker

    def in_network(self, name, command):
        return self.run(f"nsenter --net=/run/netns/{name} {command}")

    def in_background(self, command):
        self.run(f"setsid {command} >/dev/null 2>&1 </dev/null &")

    def start_dbus(self):
        self.run("mkdir -p /run/dbus; [ -e /run/dbus/pid ] || dbus-daemon --system --fork")

    def connects(self, source, target):
        """Whether a packet gets there, and the answer back. Nothing listens, so that is a reset."""
        program = (
            f"import errno, socket; s = socket.socket(); s.bind(({source!r}, 0)); s.settimeout(1); "
            f"print(s.connect_ex(({target!r}, 6818)) == errno.ECONNREFUSED)"
        )
        answer = self.in_network(_NETWORKS[source], f"python3 -c {shlex.quote(program)}")
        return answer.stdout == "True\n"


def quoted(fix):
    """The commands in a printed fix."""
    return re.findall("`(.*?)`", fix)


@contextmanager
def campus_node(work):
    (work / "online").mkdir()
    with chroot(work / "online", "debian-13", bare=True) as online:
        port = free_port()
        online.run(f"sh -s {port}", stdin=beside(__file__, "campus.sh"))
        run("cp", work / "online/key", work)
        node = CampusNode(work, port, online)
        eventually("sshd", lambda: node.run("true", None).returncode == 0, 60)
        yield node
