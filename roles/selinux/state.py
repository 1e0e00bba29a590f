"""Whether a node has SELinux, and the records of what deploys have set there."""

from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Command, Probe

KERNEL = "/sys/fs/selinux"
# An empty file named KIND-NAME for each setting that is ours. Any other setting is the site's.
RECORDS = "/var/lib/rackwright/selinux"
# Most changes have the whole policy compiled anew.
COMPILE_SECONDS = 900


def output_of(observed: Observed, probe: Probe) -> str:
    fix = f"run `{' '.join(probe.argv)}` there; if it is missing, install policycoreutils"
    return observed.output(probe.name, "the state of SELinux", fix)


def is_enabled(observed: Observed) -> bool:
    """Whether SELinux is enforcing or permissive. If it is off, the kernel's folder is empty."""
    return "enforce" in observed.listings.get(KERNEL, ())


def recorded(observed: Observed, kind: str) -> list[str]:
    files = observed.listings.get(RECORDS, ())
    return [file.removeprefix(f"{kind}-") for file in files if file.startswith(f"{kind}-")]


def record(kind: str, name: str) -> Command:
    return Command(("install", "-D", "-m", "600", "/dev/null", f"{RECORDS}/{kind}-{name}"))


def forget(kind: str, *names: str) -> Command:
    return Command(("rm", "-f", *(f"{RECORDS}/{kind}-{name}" for name in names)))
