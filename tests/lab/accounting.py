"""A head in a chroot, with a real slurmdbd's database full of made-up jobs."""

from contextlib import contextmanager
from pathlib import Path

from tests.lab.chroot import chroot


@contextmanager
def history(work, runs, longest, then="", system="debian-13"):
    """Yields the node, and what the command ``then`` printed beside the running slurmdbd."""
    with chroot(work, system, bare=False) as node:
        policy = {"shares": {"vision": 3, "speech": 2}}
        users = {"ada": {"uid": 2001, "groups": ["vision", "speech"]}}
        site = {"name": "aurora", "os": system, "nvidia": {"driver": "external"}}
        node.describe({"model": "t4"}, policy=policy, users=users, **site)
        node.run("cat >fill.sh", stdin=Path(__file__).with_name("fill_accounting.sh").read_text())
        yield node, node.run(f"unshare --net --uts sh fill.sh {runs} {longest} {then}").stdout
