"""`rackwright backup`, `restore` and `rotate-munge-key`."""

import functools
import tempfile
from argparse import Namespace
from pathlib import Path

from rackwright.cli import reports
from rackwright.cli.output import print_json, progress
from rackwright.cli.remote import confirm, site_of
from rackwright.common.errors import RackwrightError
from rackwright.files.keep_backups import brings_records
from rackwright.model.slurm import MUNGE_KEY
from rackwright.recovery import archive, transfer
from rackwright.recovery import restore as restoring
from rackwright.rolekit.in_words import first_ten
from rackwright.roles.backup import protocol
from rackwright.servicing import steps


def backup(arguments: Namespace) -> int:
    site = site_of(arguments)
    file = transfer.make(site, arguments.out)
    if arguments.json:
        print_json({"ok": True, "file": file})
    else:
        print(f"wrote {file}")
    return 0


def restore(arguments: Namespace) -> int:
    site, ask = site_of(arguments), functools.partial(confirm, arguments)
    consent = restoring.Consent(arguments.replace, arguments.end_jobs, ask)
    with tempfile.TemporaryDirectory() as name:
        file = arguments.file or transfer.fetch_newest(site, Path(name))
        opened = archive.unpack(file, site.cluster, Path(name))
        if opened.format == 1:
            progress("this backup is in format 1, whose date and list of jobs are not signed")
        parts = restoring.restore(site, opened, consent)
    files = opened.files if brings_records(parts, protocol.request(site.cluster)) else []
    if arguments.json:
        print_json({"ok": True, "made": opened.made, "restored": parts, "files": files})
    else:
        print(f"restored from {opened.made}: {', '.join([*parts, *files])}")
    return 0


def rotate(arguments: Namespace) -> int:
    site = site_of(arguments)
    site.cluster.require_slurm("rotate-munge-key")
    # The backup role is deployed too, so that the head's copy of the secrets gets the new key.
    session = site.session(["munge", "backup"])
    session.may_disturb = "munge"
    with site.surveyed(session, site.cluster.nodes, lock=True) as deployer:
        # Every node has to be in order: one that kept the old key would be cut off.
        steps.require_sound(session)
        if MUNGE_KEY not in session.vault.names:
            raise RackwrightError("rackwright does not hold the munge key yet", "deploy first")
        if (jobs := session.running_jobs.slurm_jobs) and not arguments.under_jobs:
            raise RackwrightError(
                f"a step that starts while the key changes would fail; running: {first_ten(jobs)}",
                "drain the nodes first, or add --under-jobs",
            )
        confirm(arguments, "Replace the munge key on every node?")
        session.vault.rotate(MUNGE_KEY)
        session.compare_again()
        site.apply(deployer)
    progress(f"the new key is in {session.vault.file}: commit it")
    if arguments.json:
        print_json(reports.as_json(session, applied=True))
    else:
        reports.print_summary(session)
    return 0 if all(run.is_sound for run in session.runs.values()) else 1
