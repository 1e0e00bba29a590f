"""The kernel headers that DKMS needs, now and for kernels still to come."""

from rackwright.model import Node
from rackwright.roles.nvidia.state import DriverState


def missing(node: Node, state: DriverState, kernels: list[str]) -> list[str]:
    """The headers to install: one package for each kernel, and one that follows future kernels."""
    if node.system.uses_apt:
        names = [f"linux-headers-{name}" for name in (*kernels, *state.kernel_flavours)]
        return [name for name in names if name not in state.packages]
    names = ["-".join(_devel(kernel)) for kernel in kernels if kernel not in state.modules]
    # The -matched package needs the kernel-core of its own version. Given no version, dnf would
    # install the newest kernel without its modules, and the next boot would have no InfiniBand.
    package, version = _devel(state.newest_kernel)
    if f"{package}-matched" not in state.packages:
        names.append(f"{package}-matched-{version}")
    return names


def _devel(kernel: str) -> tuple[str, str]:
    """The package and version of a kernel's headers. A variant, such as +64k, has its own."""
    version, _, variant = kernel.partition("+")
    return f"kernel-{variant}-devel" if variant else "kernel-devel", version
