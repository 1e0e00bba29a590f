"""MIG layouts, and the program that restores them at boot, against a stand-in nvidia-smi."""

import json
import sys

import pytest

from rackwright.blueprints.render import render
from rackwright.model import mig
from rackwright.model.catalogue import CATALOGUE
from rackwright.roles.gpus.node import prepare_gpus

A100 = CATALOGUE["a100-sxm4-80gb"]


@pytest.mark.parametrize(
    "card", [card for card in CATALOGUE.values() if card.mig], ids=lambda c: c.model
)
def test_every_profile_fits_its_own_card(card):
    assert all(mig.place(card, [profile]) for profile in card.mig.split()[1:])


@pytest.mark.parametrize(
    ("layout", "placed"),
    [
        ("3g.40gb 3g.40gb", [(9, 4), (9, 0)]),
        ("3g.40gb 4g.40gb", [(5, 0), (9, 4)]),
        ("1g.10gb 2g.20gb 3g.40gb 1g.10gb", [(9, 4), (14, 0), (19, 2), (19, 3)]),
    ],
)
def test_layouts_are_placed(layout, placed):
    assert mig.place(A100, layout.split()) == placed


@pytest.mark.parametrize(
    ("gpus", "cause"),
    [
        ({"mig": ["3g.20gb"]}, "has no MIG profile 3g.20gb"),
        ({"mig": ["3g.40gb", "3g.40gb", "1g.10gb"]}, "does not fit"),
        ({"mig": ["1g.10gb"] * 8}, "does not fit"),
        ({"mig": ["1g.10gb", "1g.20gb"]}, "two sizes of 1g"),
        ({"mig": ["7g.80gb"], "shards": 2}, "by MIG or into shards"),
        ({"model": "t4", "mig": ["1g.10gb"]}, "no MIG profiles"),
        ({"power_limit": 300}, "between 10 W"),
    ],
)
def test_bad_layouts_are_refused(lab_inventory, mistakes, gpus, cause):
    lab_inventory["nodes"][2]["gpus"] |= gpus
    (finding,) = mistakes(lab_inventory)
    assert cause in finding.cause


def test_autodetection_is_only_for_mig_and_only_with_the_plugin(lab_inventory, plan):
    lab_inventory["nodes"][2]["gpus"]["mig"] = ["3g.40gb", "3g.40gb"]
    run = plan("gpu01")
    assert any("+AutoDetect=nvml" in change.diff for change in run.planned)
    assert any("Gres=gpu:a100_3g:4 " in change.diff for change in run.planned)
    assert any("slurm-wlm-nvml-plugin" in change.summary for change in run.planned)
    lab_inventory["os"] = "debian-12"
    (blocker,) = plan("gpu01", os_version="12").blockers
    assert "NVML plugin" in blocker.cause


class StandIn:
    """Two A100s whose device numbers run against their PCI order."""

    def __init__(self):
        self.mig = {"GPU-a": None, "GPU-b": None}
        self.changes = []

    def __call__(self, *words, may_fail=False):
        match words:
            case ("-q", "-x"):
                return f"<log>{''.join(map(self.describe, self.mig, (1, 0)))}</log>"
            case ("mig", "-i", uuid, "-lgi" | "-lci"):
                rows = [item.split(":") for item in self.mig[uuid]]
                return "".join(f"|  0  MIG 3g.39gb   {id}   2   {at}:4  |\n" for id, at in rows)
            case ("-i", _, "--query-gpu=power.default_limit", _):
                return "400.00\n"
            case ("-i", uuid, "-mig", mode):
                self.mig[uuid] = [] if mode == "1" else None
            case ("mig", "-i", uuid, "-dgi"):
                self.mig[uuid] = []
            case ("mig", "-i", uuid, "-cgi", layout, "-C"):
                assert self.mig[uuid] == []
                self.mig[uuid] = layout.split(",")
        self.changes.append(" ".join(words))
        return ""

    def describe(self, uuid, minor):
        mode = "Disabled" if self.mig[uuid] is None else "Enabled"
        return (
            f"<gpu><uuid>{uuid}</uuid><minor_number>{minor}</minor_number>"
            f"<mig_mode><current_mig>{mode}</current_mig></mig_mode>"
            "<pci><pci_device_id>20B210DE</pci_device_id></pci></gpu>"
        )


def test_layouts_and_limits_are_restored_changed_and_lifted(
    lab_inventory, cluster_from, tmp_path, monkeypatch
):
    smi = StandIn()
    monkeypatch.setattr(prepare_gpus, "smi", smi)
    monkeypatch.setenv("PATH", sys.prefix)

    def boot(**first_card):
        lab_inventory["nodes"][2]["gpus"] = [
            {"model": A100.model, **first_card},
            {"model": A100.model},
        ]
        cluster = cluster_from(lab_inventory)
        render(cluster, cluster.compute_nodes, tmp_path / "out")
        smi.changes = []
        prepare_gpus.main(tmp_path / "out/gpu01/etc/rackwright", tmp_path / "run")
        return smi.changes

    halves = ["3g.40gb", "3g.40gb"]
    assert boot(mig=halves) == ["-i GPU-a -mig 1", "mig -i GPU-a -cgi 9:4,9:0 -C"]
    assert boot(mig=halves) == []
    smi.mig["GPU-a"] = []  # the mode outlives a reboot; the instances do not
    assert boot(mig=halves) == ["mig -i GPU-a -cgi 9:4,9:0 -C"]
    boot(mig=["7g.80gb"])
    assert smi.mig == {"GPU-a": ["0:0"], "GPU-b": None}
    assert boot(power_limit="300W", type="slow")[-2:] == ["-i GPU-a -mig 0", "-i GPU-a -pl 300"]
    assert (
        "Type=slow Flags=nvidia_gpu_env File=/dev/nvidia1"
        in (tmp_path / "run/gres.conf").read_text()
    )
    assert boot() == ["-i GPU-a -pl 400.00"]

    cards = json.loads((tmp_path / "out/gpu01/etc/rackwright/gpus.json").read_text())
    with pytest.raises(SystemExit, match="is missing"):
        prepare_gpus.assign([*cards, cards[0]], prepare_gpus.find_gpus())
