"""The folders that an inventory may not take from the operating system or from a daemon."""

from pathlib import PurePosixPath

# A "tree" is a folder with everything below it. A "folder" is that one path alone.
_CORE_TREES = {
    *("/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/root", "/run", "/sbin", "/sys")
}
_CORE_FOLDERS = {"/", "/tmp", "/usr", "/usr/bin", "/usr/lib", "/usr/sbin", "/var", "/var/lib"}
# A site may use neither these nor anything below them.
_TREES = {
    *_CORE_TREES,
    *("/usr/bin", "/usr/sbin", "/var/lock", "/var/run", "/var/spool/cron"),
    *(f"/var/lib/{name}" for name in ("apt", "dnf", "dpkg", "rpm", "systemd", "sss", "nfs")),
    *(f"/var/lib/{name}" for name in ("munge", "mysql", "etcd", "kubelet", "rackwright")),
    *("/var/lib/slurm/slurmd", "/usr/local/lib/rackwright"),
}
# A site may have a folder below these, but may not take them whole. /usr/local is among them
# because a deploy writes there, and a mount would hide those files.
_FOLDERS = {
    *(*_CORE_FOLDERS, "/usr/local", "/usr/local/lib"),
    *(f"/usr/{name}" for name in ("include", "lib64", "libexec", "share")),
    *(f"/var/{name}" for name in ("cache", "log", "spool")),
}
# The system uses these, but it still works with storage mounted there.
_MOUNTABLE = {"/usr/local/bin", "/usr/local/sbin", "/usr/local/share", "/usr/src", "/var/tmp"}
# Other software keeps files in these, so a new owner or a purge would take those over.
_OCCUPIED = {*_MOUNTABLE, "/opt", "/usr/local/etc", "/var/backups", "/var/mail", "/var/spool/mail"}
# A system comes with nothing in these, but others may expect to use them too.
_EMPTY = {"/media", "/mnt", "/srv", "/usr/local/src", "/var/home", "/var/local", "/var/opt"}
# A site may mount its software in these, but what is there belongs to packages.
_PACKAGED = {"/usr/include", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share"}
_TEMPORARY = {"/dev/shm", "/run", "/tmp", "/var/run", "/var/tmp"}


def is_the_systems(path: str) -> bool:
    """Whether a folder belongs to the operating system or a daemon, so no site may take it."""
    return path in _FOLDERS or _lies_in(path, _TREES)


def is_core(path: str) -> bool:
    """Whether a folder is one that the system cannot run without, such as /etc or /usr/bin."""
    return path in _CORE_FOLDERS or _lies_in(path, _CORE_TREES)


def is_used_but_mountable(path: str) -> bool:
    return path in _MOUNTABLE


def holds_files_of_others(path: str) -> bool:
    return path in _OCCUPIED


def may_be_used_by_others(path: str) -> bool:
    return path in _OCCUPIED | _EMPTY or _lies_in(path, _PACKAGED)


def is_good_for_the_queue(path: str) -> bool:
    """Whether a folder can be Slurm's state folder with no warning."""
    # Sites keep the queue in such places as /etc/slurm/state, and `import` keeps it there.
    is_taken = is_the_systems(path) or may_be_used_by_others(path) or is_temporary(path)
    return path.startswith("/etc/slurm/") or not is_taken


def is_forbidden_for_the_queue(path: str) -> bool:
    """Whether a folder cannot be Slurm's state folder at all.

    One with "slurm" in its path counts as the site's own, unless it is slurmd's. A folder that is
    neither good nor forbidden is one that others use, or that the system empties.
    """
    if "slurm" in path:
        return path == "/var/lib/slurm/slurmd"
    is_below_temporary = is_temporary(path) and path not in _TEMPORARY
    return (is_the_systems(path) or _lies_in(path, _PACKAGED)) and not is_below_temporary


def is_temporary(path: str) -> bool:
    return _lies_in(path, _TEMPORARY)


def _lies_in(path: str, trees: set[str]) -> bool:
    """Whether a path is one of these folders, or is anywhere below one."""
    return not trees.isdisjoint({path, *map(str, PurePosixPath(path).parents)})
