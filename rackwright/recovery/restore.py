"""Rebuilds a head from a backup. No scheduler starts there without its jobs."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath

from rackwright.common.atomic import write_atomically
from rackwright.common.errors import RackwrightError
from rackwright.engine import first_deploy
from rackwright.engine.channel import Channel
from rackwright.engine.site import Site
from rackwright.engine.vault import Vault
from rackwright.model import Cluster, Node
from rackwright.model.kubernetes import Kubernetes
from rackwright.model.slurm import oldest_peer
from rackwright.recovery import transfer
from rackwright.recovery.archive import Archive, Scheduler
from rackwright.rolekit.in_words import first_ten
from rackwright.rolekit.resources import Phase
from rackwright.rolekit.safeguards import RunningJobs
from rackwright.roles.backup import protocol
from rackwright.servicing import steps
from rackwright.servicing.records import Record

_RESTORE = "restore"
_UNRESTORED = PurePath(first_deploy.UNRESTORED).stem
_PAYLOAD = "/var/lib/rackwright/incoming.payload"


@dataclass(frozen=True)
class Consent:
    """What the admin allows: --replace, --end-jobs, and the way to ask before the start."""

    replace: bool
    end_jobs: bool
    confirm: Callable[[str], None]


def restore(site: Site, archive: Archive, consent: Consent) -> list[str]:
    """Deploys the head and loads the backup. Returns the parts that were restored."""
    cluster, head = site.cluster, site.cluster.head
    usable = _usable_parts(cluster, archive)
    vault = Vault(cluster)
    if vault.id not in (None, archive.secrets.id):
        cause = f"{vault.file} is not the store that the backup was made with"
        raise RackwrightError(cause, "move it away, and the backup's own is put there")
    if cluster.pod_nodes and not archive.kubernetes:
        site.progress("warning: this backup holds nothing of Kubernetes")
    consent.confirm(f"Deploy {head.name}, and restore it to {archive.made}?")
    lacks_secrets = not vault.id
    if lacks_secrets:
        write_atomically(vault.file, archive.secrets.file.read_text(encoding="utf-8"))

    with site.locked():
        running = _prepare_head(site, usable)
        request = protocol.request(cluster)
        with site.shell(head) as shell:
            record = Record(site, _RESTORE, shell)
            lost = json.loads(
                transfer.on_head(shell, "look at the head's state", "missing", request)
            )
            due = [part for part in usable if consent.replace or part in lost]
            if not consent.end_jobs:
                _refuse_to_end_jobs(running, archive, due)
            if due:
                site.progress(f"restoring: {', '.join(due)}")
                with archive.payload.open("rb") as payload:
                    shell.upload(payload, _PAYLOAD)
                record.write({"made": archive.made, "parts": due})
                if "queue" in due:
                    steps.stop_backup_controllers(site)
                with steps.controller_at_risk():
                    transfer.on_head(shell, "load the backup", "load", request | {"parts": due})
            elif due := _loaded_before(shell, record, archive):
                site.progress(f"going on: an earlier restore has loaded {', '.join(due)}")
            elif not lacks_secrets:
                cause = f"{head.name} already has all that the backup holds: {', '.join(usable)}"
                raise RackwrightError(cause, "add --replace to put the backup's in their place")
        with steps.controller_at_risk():
            Record(site, _UNRESTORED).remove()
            steps.deploy(site, cluster.controllers)
        if "kubernetes" in due:
            _restart_watchers(site, running)
        try:
            Record(site, _RESTORE).remove()
        except RackwrightError as error:
            site.progress(f"warning: the restore is complete, but {error.cause}")
    return ["secrets", *due] if lacks_secrets else due


def _usable_parts(cluster: Cluster, archive: Archive) -> list[str]:
    """The parts that the backup holds for a scheduler which the cluster still has."""
    parts = []
    if cluster.has_slurm and archive.slurm:
        saved, release = archive.slurm.release, cluster.head.slurm_release
        if not oldest_peer(release) <= saved <= release:
            cause = f"Slurm {release} cannot read a backup from {saved}"
            raise RackwrightError(cause, f"restore it on a head with Slurm {saved}")
        parts += ["accounting", "queue"]
    if cluster.pod_nodes and archive.kubernetes:
        saved, release = archive.kubernetes.release, cluster.section(Kubernetes).version
        if saved != release:
            cause = f"the backup is from Kubernetes {saved}, and the inventory means {release}"
            raise RackwrightError(cause, f"use a backup from {release}, or set the version back")
        parts.append("kubernetes")
    if not parts:
        cause = f"the backup holds nothing for {' or '.join(cluster.schedulers)}"
        raise RackwrightError(cause, "use another backup, or the inventory of its time")
    return parts


def _prepare_head(site: Site, parts: list[str]) -> RunningJobs:
    """Deploys all that comes before the schedulers' daemons. Returns what ran beforehand."""
    session = site.session()
    session.last_phase, session.restorable = Phase.DATA, parts
    with site.surveyed(session, site.cluster.nodes) as deployer:
        jobs = session.running_jobs
        # The others were only asked about their jobs.
        deployer.narrow_to(site.cluster.head.name)
        steps.require_sound(session)
        observed = session.runs[site.cluster.head.name].observed
        # Once deployed in part, it would no longer look reinstalled to a plain deploy.
        if observed and not observed.manifest:
            Record(site, _UNRESTORED).write({})
        deployer.apply()
    steps.require_sound(session)
    return jobs


def _loaded_before(head: Channel, record: Record, archive: Archive) -> list[str]:
    """The parts of this backup that a restore had loaded when it was cut short."""
    noted = record.read()
    if noted is None:
        return []
    # The payload arrives before the record is written, and a complete load deletes it.
    script = '! test -e "$0" || echo unloaded'
    if head.run("look at the earlier restore", "sh", "-c", script, _PAYLOAD):
        return []
    if noted["made"] != archive.made:
        raise RackwrightError(
            f"the restore of another backup, from {noted['made']}, was cut short",
            "finish it by naming that backup with --from, or add --replace",
        )
    return list(noted["parts"])


def _refuse_to_end_jobs(running: RunningJobs, archive: Archive, due: list[str]) -> None:
    if archive.slurm and "queue" in due:
        unasked = [node for node in running.unasked if node.runs_slurm_jobs]
        _refuse_newer_jobs("controller", archive.slurm, running.slurm_jobs, unasked)
    if archive.kubernetes and "kubernetes" in due:
        unasked = [node for node in running.unasked if node.runs_pods]
        _refuse_newer_jobs("control plane", archive.kubernetes, running.pods, unasked)


def _refuse_newer_jobs(what: str, saved: Scheduler, jobs: list[str], unasked: list[Node]) -> None:
    fix = "wait until they have finished, or add --end-jobs"
    if saved.running is None and jobs:
        cause = f"the {what} did not say which jobs ran at the backup, so these might be ended"
        raise RackwrightError(f"{cause}: {first_ten(jobs)}", fix)
    if unknown := sorted({*jobs} - {*(saved.running or ())}):
        cause = f"the restored {what} would end jobs newer than the backup: {first_ten(unknown)}"
        raise RackwrightError(cause, fix)
    if unasked:
        raise RackwrightError(
            f"the restored {what} would end any job on {steps.listed(unasked)} that is newer "
            "than the backup, and the jobs there cannot be read",
            "`rackwright plan` says why; list a node that is down under out_of_service:, "
            "or add --end-jobs",
        )


def _restart_watchers(site: Site, running: RunningJobs) -> None:
    """Restarts what watches Kubernetes's API.

    Each waits for changes after the last one that it saw, and etcd has gone back to before that.
    """

    def restart_kubelet(node: Node) -> None:
        with site.shell(node) as shell:
            shell.run("restart the kubelet", "systemctl", "try-restart", "kubelet")

    site.progress("restarting the kubelets, kube-proxy and CoreDNS; pods run on")
    steps.on_each([node for node in running.asked if node.runs_pods], restart_kubelet)
    with site.shell(site.cluster.head) as shell:
        kubectl = ("kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", "--namespace=kube-system")
        which = ("--selector=k8s-app in (kube-proxy,kube-dns)", "--wait=false")
        shell.run("restart kube-proxy and CoreDNS", *kubectl, "delete", "pods", *which)
