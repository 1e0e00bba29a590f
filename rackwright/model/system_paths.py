"""The folders that an inventory may not take from the operating system or from a daemon."""

from pathlib import PurePosixPath

# Nothing of a site's belongs in these.
_TREES = {
    *("/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/root", "/run", "/sbin", "/sys"),
    *("/usr/bin", "/usr/sbin", "/var/lock", "/var/run", "/var/spool/cron"),
    *(f"/var/lib/{name}" for name in ("apt", "dnf", "dpkg", "rpm", "systemd", "sss", "nfs")),
    *(f"/var/lib/{name}" for name in ("munge", "mysql", "etcd", "kubelet", "rackwright")),
    *("/var/lib/slurm/slurmd", "/usr/local/lib/rackwright"),
}
# A site may have a folder in these. A deploy writes to /usr/local, which a mount would hide.
_FOLDERS = {
    *("/", "/tmp", "/usr", "/var", "/usr/local"),
    *(f"/usr/{name}" for name in ("include", "lib", "lib64", "libexec", "share", "src")),
    *(f"/usr/local/{name}" for name in ("bin", "lib", "sbin", "share")),
    *(f"/var/{name}" for name in ("cache", "lib", "log", "spool", "tmp")),
}
# Storage may be mounted at these, but many share them, so nobody may own them.
_COMMON = {
    *("/media", "/mnt", "/opt", "/srv", "/usr/local/etc", "/usr/local/src"),
    *("/var/backups", "/var/home", "/var/local", "/var/mail", "/var/opt", "/var/spool/mail"),
}
# A site may mount its software in these, but what is there belongs to packages.
_PACKAGED = {"/usr/include", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share"}
_TEMPORARY = {"/dev/shm", "/run", "/tmp", "/var/run", "/var/tmp"}


def is_the_systems(path: str) -> bool:
    return path in _FOLDERS or _lies_in(path, _TREES)


def is_common(path: str) -> bool:
    return path in _COMMON or _lies_in(path, _PACKAGED)


def is_temporary(path: str) -> bool:
    return _lies_in(path, _TEMPORARY)


def _lies_in(path: str, trees: set[str]) -> bool:
    return not trees.isdisjoint({path, *map(str, PurePosixPath(path).parents)})
