"""Backups to a real sshd, under an account that has only SFTP."""

import re

import pytest

from rackwright.common.errors import RackwrightError
from rackwright.engine.vault import Vault
from rackwright.recovery import transfer
from tests.lab.chroot import chroot
from tests.support import new_key
from tests.unit.conftest import cluster_from, lab_inventory
from tests.unit.test_backups import head_with, in_use, load, opened, shared

__all__ = ["cluster_from", "head_with", "lab_inventory", "shared"]
pytestmark = pytest.mark.lab

OLD = [f"lab-2020-01-0{day}T000000Z.backup" for day in (1, 2)]


@pytest.fixture(scope="module")
def vault_host(tmp_path_factory):
    with chroot(tmp_path_factory.mktemp("vault"), "debian-13", bare=True) as node:
        node.run("useradd -m -p '*' -s /usr/lib/openssh/sftp-server keeper && mkdir ~keeper/.ssh")
        yield node


@pytest.fixture
def head(vault_host, head_with):
    section = {
        "to": "keeper@vault.example.org:backups",
        "host_key": vault_host.run("cat /etc/ssh/ssh_host_ed25519_key.pub").stdout.strip(),
        "port": int(re.search(r"Port (\d+)", (vault_host.work / "ssh_config").read_text())[1]),
        "keep": 2,
    }
    return in_use(head_with(section, to="keeper@127.0.0.1:backups"))


def test_the_printed_key_opens_the_host_and_a_new_head_restores_from_it(vault_host, head, tmp_path):
    with pytest.raises(RackwrightError, match="refuses the head's key") as refusal:
        transfer.make(head, None)
    line = refusal.value.cause.partition("authorized_keys: ")[2]
    vault_host.run("cat >~keeper/.ssh/authorized_keys", stdin=line)
    with pytest.raises(RackwrightError, match=r"there is none in keeper@127\.0\.0\.1:backups"):
        transfer.fetch_newest(head, tmp_path)

    vault_host.run(f"cd ~keeper/backups && touch notes {' '.join(OLD)}")
    name = transfer.make(head, None).rpartition("/")[2]
    assert vault_host.run("ls -A ~keeper/backups").stdout.split() == [OLD[1], name, "notes"]
    head.install()
    load(head, opened(head, transfer.fetch_newest(head, tmp_path)))
    assert (head.queue / "job_state").read_text() == "job 7"

    Vault(head.cluster).file.unlink()
    with pytest.raises(RackwrightError, match="which is lost") as refusal:
        transfer.fetch_newest(head, tmp_path)
    assert "--from FILE" in refusal.value.fix


def test_a_host_with_another_key_gets_nothing(head):
    head.cluster.inventory.backup.__dict__["host_key"] = new_key()
    with pytest.raises(RackwrightError, match=r"is not backup\.host_key"):
        transfer.make(head, None)
