"""A real slurmctld shows the same cluster for a site's slurm.conf and for its inventory's."""

import pytest

from rackwright.adoption.convert import convert
from rackwright.api import load
from rackwright.roles.slurm import dead_values
from tests.lab import controllers
from tests.lab.chroot import DEBIANS
from tests.support import ROOT, save

pytestmark = pytest.mark.lab
SITES = {"campus": {"node": 15, "partition": 4}, "veteran": {"node": 6, "partition": 2}}


@pytest.fixture(scope="module", params=DEBIANS)
def compared(request, tmp_path_factory):
    work, imports = tmp_path_factory.mktemp("import"), {}
    for site in SITES:
        folder = ROOT / "tests" / "sites" / site
        imported = convert(folder / "slurm.conf", system=request.param)
        cluster = load(save(work / site, imported.text))
        controllers.stage(work / "cases", site, folder, cluster)
        sides = [work / "cases" / f"{site}-{side}" for side in ("original", "rendered")]
        imports[site] = (*sides, imported, cluster)
    controllers.show_all(work / "cases", request.param, ["short"])
    return imports


@pytest.mark.parametrize("what", ["node", "partition"])
@pytest.mark.parametrize("site", SITES)
def test_every_field_is_the_same(compared, site, what):
    before, after = (controllers.shown(folder, what) for folder in compared[site][:2])
    assert len(before) == SITES[site][what]
    for name in ("batch", "odd") if (site, what) == ("campus", "partition") else ():
        # The import spells a NodeSet out, and says so.
        before[name].pop("NodeSets", None)
    assert after == before


@pytest.mark.parametrize("site", SITES)
def test_the_inventory_predicts_what_slurm_shows(compared, site):
    original, _, _, cluster = compared[site]
    for name, shown in controllers.shown(original, "node").items():
        node = cluster.by_name[name]
        found = [int(shown.get(key, 0)) for key in ("CPUTot", "RealMemory", "MemSpecLimit")]
        assert found == [node.cpu_count, node.real_memory, node.reserved_memory]


@pytest.mark.parametrize("site", SITES)
def test_every_change_of_the_configuration_is_reported(compared, site):
    original, rendered, imported, _ = compared[site]
    before, after = controllers.config(original), controllers.config(rendered)
    assert len(before) > 150
    report = " ".join(note.cause for note in imported.notes)
    changed = controllers.differences(before, after)
    assert {key: pair for key, pair in changed.items() if key.split("[")[0] not in report} == {}
    assert not [key for key in changed if key.startswith(("Def", "Max", "Enforce", "Select"))]


@pytest.mark.parametrize("system", DEBIANS)
def test_each_dead_value_stops_slurm_and_its_import_starts(tmp_path, system):
    # These make each value the only thing that is wrong with its file.
    beside = {
        "PreemptMode": "PreemptType=preempt/qos",
        "PreemptType": "PreemptMode=REQUEUE",
    }
    start = "ClusterName=a\nSlurmctldHost=head\nSlurmUser=slurm\nSelectType=select/cons_tres\n"
    start += "StateSaveLocation=/var/lib/slurm/slurmctld\nProctrackType=proctrack/cgroup\n"
    start += "NodeName=n1 RealMemory=99\nPartitionName=p Nodes=n1\n"
    first = {"PrologFlags": "Contain,", "SelectTypeParameters": "CR_Core,"}
    expected = {}
    for key, items in dead_values.TABLE.items():
        for item in items:
            name = f"{key}-{item.replace('/', '-')}"
            line = f"{key}={first.get(key, '')}{item}\n{beside.get(key, '')}\n"
            file = save(tmp_path / name, start + line, "slurm.conf")
            cluster = load(save(tmp_path / "inventory", convert(file, system=system).text))
            is_dead = dead_values.rejected(key, item, cluster.head.slurm_release)
            if item == "topology/hypercube" and not is_dead:
                continue  # It starts only on the switches of an SGI machine.
            controllers.stage(tmp_path / "cases", name, file.parent, cluster)
            expected |= {f"{name}-original": not is_dead, f"{name}-rendered": True}
    controllers.show_all(tmp_path / "cases", system, ["short"])
    started = {name: (tmp_path / "cases" / name / "node.txt").exists() for name in expected}
    assert started == expected
