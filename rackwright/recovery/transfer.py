"""Makes backups on the head, and brings them to the admin's machine."""

import json
import tempfile
from pathlib import Path

import pyrage

from rackwright.common.errors import RackwrightError
from rackwright.engine.channel import Channel
from rackwright.engine.site import Site
from rackwright.engine.vault import Vault
from rackwright.files import keep_backups
from rackwright.model.backup import Backup
from rackwright.recovery import archive
from rackwright.rolekit.templates import shipped
from rackwright.roles.backup import keys, protocol

_BY_HAND = "copy a backup here, and name it with --from FILE"
_STEP_SECONDS = 6 * 3600
_OUTGOING = "/var/lib/rackwright/outgoing.backup"


def on_head(head: Channel, purpose: str, step: str, request: dict[str, object]) -> str:
    """Runs a step of files/keep_backups.py, and returns its output."""
    argv = ("python3", "-IS", "-c", shipped("keep_backups.py"), step)
    return head.run(purpose, *argv, stdin=json.dumps(request), seconds=_STEP_SECONDS).strip()


def make(site: Site, out: Path | None) -> str:
    """Makes a backup, in the file ``out`` or else under backup.to. Returns where it is."""
    cluster, vault = site.cluster, Vault(site.cluster)
    if out is None and not cluster.section(Backup).to:
        raise RackwrightError("the backup has no place", "add --out FILE, or set backup.to")
    if out and out.exists():
        raise RackwrightError(f"{out} already exists", "name a new file")
    if out and not out.parent.is_dir():
        raise RackwrightError(f"there is no folder {out.parent}", "make it, or name another file")
    if (secret := vault.get(protocol.secret_of(cluster))) is None:
        raise RackwrightError(
            f"{vault.file} holds no deploy's secrets", "fetch it, or deploy first"
        )
    private = keys.for_making(secret, vault.file.read_text(encoding="utf-8"))
    site.progress(f"backing up {cluster.head.name}")
    if out is None:
        with site.shell(cluster.head) as head:
            return on_head(head, "make the backup", "make", protocol.request(cluster) | private)
    with tempfile.TemporaryDirectory(dir=out.parent) as name:
        work = Path(name)
        with site.shell(cluster.head) as head:
            facts = on_head(head, "make the backup", "hand_over", protocol.request(cluster))
            plain = _download(head, work)
        recipient = pyrage.ssh.Recipient.from_str(keys.recipient(secret))
        pyrage.encrypt_file(str(plain), str(work / "payload.age"), [recipient])
        sealed = keep_backups.seal(work, json.loads(facts), private)
        archive.unpack(sealed, cluster, work)
        sealed.chmod(0o600)
        sealed.rename(out)
    return str(out)


def fetch_newest(site: Site, work: Path) -> Path:
    """Downloads the newest backup. Any node can read it from a mount, if the head is gone."""
    cluster, backup = site.cluster, site.cluster.section(Backup)
    if not backup.to:
        raise RackwrightError("the inventory has no backup.to", "name a backup with --from FILE")
    request = protocol.request(cluster)
    if backup.is_remote:
        vault = Vault(cluster)
        if (secret := vault.get(protocol.secret_of(cluster))) is None:
            cause = f"the login to {backup.to} comes from {vault.file}, which is lost"
            raise RackwrightError(cause, _BY_HAND)
        request |= keys.for_ssh(secret)
    others = [n for n in cluster.nodes if n is not cluster.head] if backup.is_on_a_mount else []
    usable = [n for n in others if not n.is_only_gateway and n.name not in cluster.out_of_service]
    causes = []
    for node in [*usable[:3], cluster.head]:
        try:
            with site.shell(node) as shell:
                on_head(shell, "read the newest backup", "newest", request)
                return _download(shell, work)
        except RackwrightError as error:
            causes.append(error.cause)
    raise RackwrightError(causes[0], _BY_HAND)


def _download(shell: Channel, work: Path) -> Path:
    file = work / "fetched.backup"
    file.touch(0o600)
    with file.open("wb") as target:
        shell.download(_OUTGOING, target)
    shell.run("remove its copy of the backup", "rm", _OUTGOING)
    return file
