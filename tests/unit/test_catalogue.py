"""The catalogue's rows agree with each other, and a new row never disturbs a deployed node."""

import dataclasses
import re

import pytest

from rackwright.engine.session import Session, visible
from rackwright.model import mig
from rackwright.model.catalogue import CATALOGUE, by_name, by_pci_id
from rackwright.model.gpus import GpuSet
from rackwright.rolekit import gpu_list
from tests import snapshot

FACTS = {"type": "mine", "architecture": "ampere", "memory": "12G"}


def test_each_row_is_well_formed():
    for model, card in CATALOGUE.items():
        assert by_name(model) is card
        assert all(re.fullmatch("[0-9a-f]{4}", pci_id) for pci_id in card.pci_ids), model
        assert len(card.multiprocessors) in (0, len(card.mig_profiles)), model
        sharing = {other.architecture for id in card.pci_ids for other in by_pci_id(id)}
        assert sharing == {card.architecture}, model


def test_a_cards_other_names_give_its_mig_slices_the_same_type():
    for card in filter(lambda card: card.mig, CATALOGUE.values()):
        renamed = [dataclasses.replace(card, name=name) for name in card.names]
        assert len({mig.gres_type(other, "1g") for other in renamed}) == 1, card.model


@pytest.mark.parametrize(
    ("written", "model"),
    [
        ("NVIDIA RTX 5000 Ada Generation", "rtx-5000-ada"),
        ("TITAN X (Pascal)", "titan-x-pascal"),
        ("Tesla K40c", "k40"),
        ("RTX3060", "rtx-3060"),
        # These name a family too, but have always meant one model.
        ("H200", "h200-sxm5-141gb"),
        ("GeForce RTX 3080", "rtx-3080"),
    ],
)
def test_a_model_may_be_written_as_nvidia_smi_does(written, model):
    assert GpuSet.model_validate({"model": written}).card is CATALOGUE[model]


@pytest.mark.parametrize("family", ["H100", "a800", "RTX 4060 Ti"])
def test_a_family_is_not_taken_for_one_of_its_models(lab_inventory, mistakes, family):
    lab_inventory["nodes"][2]["gpus"] = {"model": family}
    assert "names a family" in mistakes(lab_inventory)[0].cause


@pytest.mark.parametrize("model", ["rtx3060", "rtx-3060", "k40c"])
def test_a_card_that_a_site_described_before_it_was_listed_stays_as_described(model):
    gpus = GpuSet.model_validate({"model": model, **FACTS})
    assert (gpus.model, gpus.card) == (model, None)


def test_facts_beside_a_card_that_was_always_listed_only_amend_it():
    gpus = GpuSet.model_validate({"model": "A100 80GB PCIe", "mig": ["7g.80gb"], **FACTS})
    assert (gpus.model, gpus.type) == ("a100-pcie-80gb", "mine")


def test_an_unknown_model_is_a_warning_until_a_deploy_needs_a_driver(
    cli, plan, lab_inventory, tmp_path
):
    del lab_inventory["nvidia"]
    gpus = lab_inventory["nodes"][2]["gpus"] = {"model": "unknown", "count": 2}
    (blocker,) = plan("gpu01").blockers
    assert blocker.cause == "no driver can be chosen for a GPU of unknown model"
    status, _, errors = cli("check", tmp_path)
    assert status == 0
    assert f"warning: nodes[2].gpus: {blocker.cause}" in errors
    gpus["architecture"] = "ampere"
    assert plan("gpu01").blockers == []


@pytest.mark.parametrize(
    ("now", "before", "is_harmless"),
    [('"20b2"', '"20b2", "20b9"', True), ("Type=a100", "Type=a", False), ("[\n", "", False)],
    ids=["other ids", "another type", "damaged"],
)
def test_only_new_pci_ids_reach_a_busy_node(lab_inventory, cluster_from, now, before, is_harmless):
    cluster = cluster_from(lab_inventory)
    node = cluster.by_name["gpu01"]
    declared = Session(cluster, sudo_password="unused").run_for(node.name)
    fresh = snapshot.planned_for(cluster, node, snapshot.bare_host(declared, True))
    busy = dataclasses.replace(snapshot.deployed_host(fresh), job_ids=["7"])
    usual = snapshot.planned_for(cluster, node, busy)

    old = gpu_list.text_for(node).replace(now, before)
    state = busy.paths[gpu_list.PATH]._replace(sha256="old", sha256_apart_from_header="", text=old)
    older = dataclasses.replace(busy, paths=busy.paths | {gpu_list.PATH: state})
    run = snapshot.planned_for(cluster, node, older)
    news = {c.summary for c in visible(run.planned)} - {c.summary for c in usual.planned}
    assert (news == {f"update {gpu_list.PATH}"}) == is_harmless
    assert (run.blockers == usual.blockers) == is_harmless
