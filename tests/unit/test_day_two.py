"""What is decided without a host when a live cluster is changed, upgraded or restored."""

import pytest

from rackwright.common.errors import RackwrightError
from rackwright.engine.session import Session
from rackwright.rolekit.observed import PathState, Unit
from rackwright.rolekit.resources import Phase
from rackwright.roles.slurm.conf import slurm_conf
from rackwright.servicing.slurm_upgrade import refuse_jumps
from tests.support import rackwright, save
from tests.unit.hosts import fresh_host, summaries

CONF = "/etc/slurm/slurm.conf"
NAS = {"/nas": {"type": "nfs", "server": "nas.example.org"}}


def public(text):
    return PathState("file", 0o644, "root", "root", "0", text)


@pytest.mark.parametrize(
    ("old", "new", "step"),
    [
        ("MaxTime=3-", "MaxTime=1-", "reload slurmctld"),
        ("NodeName=gpu[01-02]", "NodeName=gpu01", "restart slurmctld"),
        ("ReturnToService=2", "ReturnToService=1", "restart slurmctld"),
    ],
)
def test_a_change_is_tried_kept_and_then_applied(plan, lab_inventory, cluster_from, old, new, step):
    paths = {CONF: public(slurm_conf(cluster_from(lab_inventory)).replace(old, new))}
    run = plan("head", ["slurm"], paths=paths, units={"slurmctld.service": Unit(True, True)})
    assert step in summaries(run)
    listed = [change.summary for change in run.planned]
    order = ["start a throwaway", "keep Slurm's", f"update {CONF}", step, "forget Slurm's"]
    positions = [next(n for n, line in enumerate(listed) if line.startswith(s)) for s in order]
    assert positions == sorted(positions)


def test_a_first_deploy_has_nothing_to_try(plan):
    assert Phase.TRIAL not in {change.phase for change in plan("head").planned}


@pytest.mark.parametrize(
    ("differences", "cause"),
    [
        ({"probes": {"settings": "ClusterName = other"}}, "belong to the cluster other"),
        ({"probes": {"settings": "ClusterName = lab"}}, "not from the package"),
        ({"probes": {"database in use": "StorageLoc = old_db"}}, "StorageLoc=old_db"),
        ({"paths": dict.fromkeys((CONF, "/etc/munge/munge.key"), public(""))}, "has a munge key"),
        (
            {
                "probes": {
                    "settings": "AccountingStorageHost = db\nAccountingStorageType = slurmdbd"
                }
            },
            "accounting is kept on db",
        ),
    ],
)
def test_an_adopted_head_loses_nothing(plan, differences, cause):
    assert cause in "\n".join(blocker.cause for blocker in plan("head", **differences).blockers)


@pytest.mark.parametrize(
    ("installed", "cause"),
    [("22.05.8-4", "jump from 22.05 on head to 24.11"), ("25.05.1", "cannot go back")],
)
def test_slurm_makes_no_jump_that_it_does_not_support(
    lab_inventory, cluster_from, installed, cause
):
    session = Session(cluster_from(lab_inventory))
    session.run_for("head").observed = fresh_host(packages={"slurm-client": "23.02.7"})
    refuse_jumps(session)
    session.run_for("head").observed = fresh_host(packages={"slurm-client": installed})
    with pytest.raises(RackwrightError, match=cause):
        refuse_jumps(session)


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"backup": {"to": "/home/backups"}}, "would be lost with it"),
        ({"backup": {"to": "/srv/backups"}}, "would be lost with it"),
        ({"backup": {"keep": 3}}, "need a place"),
        ({"mounts": NAS, "backup": {"to": "/nas"}}, "a folder of their own"),
        ({"out_of_service": {"gpu[02-03]": "fans"}}, "no node gpu03"),
        ({"out_of_service": {"head": "fans"}}, "head cannot be out of service"),
    ],
)
def test_mistakes(lab_inventory, mistakes, sections, cause):
    (finding,) = mistakes(lab_inventory | sections)
    assert cause in finding.cause


def test_a_backup_head_needs_a_queue_that_outlives_the_head(lab_inventory, mistakes, cluster_from):
    lab_inventory["nodes"][1]["roles"].append("backup-head")
    assert "while the head is down" in mistakes(lab_inventory)[0].cause
    lab_inventory |= {"mounts": NAS, "slurm": {"state_folder": "/nas/queue"}}
    hosts = [s for s in slurm_conf(cluster_from(lab_inventory)).split() if "SlurmctldHost" in s]
    assert hosts == ["SlurmctldHost=head(192.0.2.1)", "SlurmctldHost=login(192.0.2.2)"]


@pytest.mark.parametrize(
    ("command", "words", "cause"),
    [
        (["drain"], ["gpu09"], "has no node gpu09"),
        (["drain"], ["head"], "head runs no jobs"),
        (["drain"], ["gpu01", "--reason", "a\nb"], "line break"),
        (["upgrade"], ["--slurm", "--kernel"], "by itself"),
        (["upgrade"], ["--driver"], "no node to upgrade"),
        (["maintenance", "book"], ["--start", "12-25"], "is not a time"),
        (["maintenance", "book"], ["--start", "now", "--duration", "unlimited"], "needs an end"),
        (["backup"], [], "has no place"),
        (["restore"], [], "no backup.to"),
        (["restore"], ["--from", __file__], "not a whole backup"),
    ],
)
def test_bad_input_reaches_no_node(lab_inventory, tmp_path, command, words, cause):
    # Were it to try, it would stop at this.
    file = save(tmp_path, lab_inventory | {"ssh": {"config": "missing"}})
    assert cause in rackwright(*command, file, *words, status=1).stderr
