"""Rebuilds a head from a backup. Its controller never starts on an empty queue."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from rackwright.atomic import write_atomically
from rackwright.engine.channel import Channel
from rackwright.engine.site import Site
from rackwright.errors import RackwrightError
from rackwright.model import Node
from rackwright.model.slurm import oldest_peer
from rackwright.recovery import agreed, transfer
from rackwright.recovery.archive import Archive
from rackwright.resources import Phase
from rackwright.servicing import steps
from rackwright.servicing.records import Record
from rackwright.storage import some
from rackwright.vault import Vault

_PAYLOAD = "/var/lib/rackwright/incoming.payload"


@dataclass(frozen=True)
class Consent:
    replace: bool
    end_jobs: bool
    confirm: Callable[[str], None]


def restore(site: Site, archive: Archive, consent: Consent) -> list[str]:
    """Returns the parts that were restored."""
    cluster, head = site.cluster, site.cluster.head
    if not oldest_peer(head.slurm_release) <= archive.slurm <= head.slurm_release:
        cause = f"Slurm {head.slurm_release} cannot read a backup from {archive.slurm}"
        raise RackwrightError(cause, f"restore it on a head with Slurm {archive.slurm}")
    vault = Vault(cluster)
    if vault.id not in (None, archive.secrets.id):
        cause = f"{vault.file} is not the store that the backup was made with"
        raise RackwrightError(cause, "move it away, and the backup's own is put there")
    consent.confirm(f"Deploy {head.name}, and restore it to {archive.made}?")
    parts = [] if vault.id else ["secrets"]
    if parts:
        write_atomically(vault.file, archive.secrets.file.read_text(encoding="utf-8"))

    record = Record(site, "restore")
    with site.locked():
        running, unasked = _prepare_head(site)
        request = agreed.request(cluster)
        with site.shell(head) as shell:
            lost = json.loads(transfer.on_head(shell, "look at Slurm's state", "missing", request))
            due = ["accounting", "queue"] if consent.replace else lost
            if "queue" in due and not consent.end_jobs:
                _refuse_unknown(running, archive)
                _refuse_unasked(unasked)
            if due:
                site.progress(f"restoring: {', '.join(due)}")
                with archive.payload.open("rb") as payload:
                    shell.upload(payload, _PAYLOAD)
                record.write({"made": archive.made, "parts": due})
                for backup in cluster.controllers[1:] if "queue" in due else ():
                    with site.shell(backup) as other:
                        other.run("stop the backup controller", "systemctl", "stop", "slurmctld")
                with steps.controller_at_risk():
                    transfer.on_head(shell, "load the backup", "load", request | {"parts": due})
            elif due := _loaded_before(shell, record, archive):
                site.progress(f"going on: an earlier restore has loaded {', '.join(due)}")
            elif not parts:
                cause = f"{head.name} has both a queue and a history"
                raise RackwrightError(cause, "add --replace to put the backup's in their place")
        with steps.controller_at_risk():
            steps.deploy(site, cluster.controllers)
        try:
            record.remove()
        except RackwrightError as error:
            site.progress(f"warning: the restore is complete, but {error.cause}")
    return [*parts, *due]


def _prepare_head(site: Site) -> tuple[set[str], list[Node]]:
    """Deploys all that comes before Slurm's daemons.

    Returns the jobs that run on the nodes, and the nodes that could not be asked.
    """
    session = site.session()
    session.last_phase, session.is_restoring = Phase.DATA, True
    with site.surveyed(session, site.cluster.nodes) as driver:
        running = set(session.slurm_jobs)
        unasked = [node for node in session.unread_nodes if node.runs_slurm_jobs]
        # The others were only asked about their jobs.
        driver.narrow_to(site.cluster.head.name)
        steps.require_sound(session)
        driver.apply()
    steps.require_sound(session)
    return running, unasked


def _loaded_before(head: Channel, record: Record, archive: Archive) -> list[str]:
    """The parts of this backup that a restore had loaded when it was cut short."""
    noted = record.read()
    if noted is None or noted["made"] != archive.made:
        return []
    # The payload arrives before the record is written, and a complete load deletes it.
    script = '! test -e "$0" || echo unloaded'
    is_unloaded = head.run("look at the earlier restore", "sh", "-c", script, _PAYLOAD)
    return [] if is_unloaded else list(noted["parts"])


def _refuse_unasked(nodes: list[Node]) -> None:
    if nodes:
        raise RackwrightError(
            f"the restored controller would end any job on {steps.listed(nodes)} that is newer "
            "than the backup, and the jobs there cannot be read",
            "`rackwright plan` says why; list a node that is down under out_of_service:, "
            "or add --end-jobs",
        )


def _refuse_unknown(running: set[str], archive: Archive) -> None:
    fix = "wait until they have finished, or add --end-jobs"
    if archive.running_jobs is None and running:
        cause = "the controller did not say which jobs ran at the backup, so these might be ended"
        raise RackwrightError(f"{cause}: {some(sorted(running))}", fix)
    if unknown := sorted(running - set(archive.running_jobs or ())):
        cause = f"the restored controller would end jobs newer than the backup: {some(unknown)}"
        raise RackwrightError(cause, fix)
