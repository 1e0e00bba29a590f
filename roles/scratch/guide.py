"""When files in scratch are deleted, as the users' guide states it."""

from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.scratch import Scratch
from rackwright.model.units import UNLIMITED
from rackwright.rolekit.contributions import Contribution, GuideRule
from rackwright.rolekit.in_words import span


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    for sentence in _rules(cluster):
        yield GuideRule("Storage", sentence)


def _rules(cluster: Cluster) -> Iterator[str]:
    scratch = cluster.section(Scratch)
    yield "A job's `$SCRATCH` is deleted when the job ends."
    if not cluster.has_slurm:
        return
    if scratch.purge_after and scratch.purge_after != UNLIMITED:
        yield f"A file in `$USER_SCRATCH` is deleted when unused for {span(scratch.purge_after)}."
    if scratch.purge_above:
        yield (
            f"When a scratch disk is over {scratch.purge_above}% full, the files unused longest "
            f"are deleted, but none used in the last {span(scratch.keep_newer_than)}."
        )
    if scratch.is_purged:
        yield f"You are warned {span(scratch.warn_before)} ahead, by a file in your home."
        # An exemption that starts with */ holds in every user's folder.
        for_all = [entry.removeprefix("*/") for entry in scratch.exempt if entry.startswith("*/")]
        if for_all:
            listed = ", ".join(f"`` {entry} ``" for entry in for_all)
            yield f"In `$USER_SCRATCH`, these are never deleted: {listed}."
