"""The modules that Docker's iptables rules need, where the kernel has them in another package."""

from collections.abc import Iterator

from rackwright.model import Node
from rackwright.rolekit.installing import install
from rackwright.rolekit.readings import Answer, Refused, UnreadError
from rackwright.rolekit.resources import Action, Phase, ProbedTask
from rackwright.rolekit.templates import node_program


def declare(node: Node) -> Iterator[ProbedTask]:
    if not (part := node.system.docker_kernel_part):
        return

    def install_missing(missing: Answer) -> Iterator[Action]:
        if isinstance(missing, Refused):
            raise UnreadError("the list of kernel modules", missing)
        if names := missing.split():
            hint = "if no repository has it any more, upgrade the kernel, reboot, and deploy again"
            yield Action(f"install {', '.join(names)}", (install(node.system, *names),), hint)

    probe = ("sh", "-c", node_program(__file__, "missing-modules.sh"), "-", part)
    yield ProbedTask("kernel modules for Docker", Phase.PACKAGES, probe, install_missing)
