"""The slow signs of a sick GPU: each is found, and none is seen in a healthy card."""

import json
import time

import pytest

from rackwright.roles.health.node.gpu_watch import cards, faults, readings, signs
from tests.support import ROOT, save
from tests.unit.gpu_node import BUSES, GpuNode
from tests.unit.test_health import declared

SAVED = ROOT / "tests/nvidia-smi"
FIRST = BUSES[0]
MIG_ON_SECOND = """*mig.mode*) lab-smi "$@" | sed '2s/Disabled/Enabled/';;"""


@pytest.fixture
def node(tmp_path, monkeypatch, program, capsys):
    return GpuNode(tmp_path, monkeypatch, program, capsys)


@pytest.mark.parametrize(("name", "is_busy"), [("idle", False), ("load", True)])
def test_a_real_h100_is_read(node, name, is_busy):
    """The card was passed through to a guest, where `nvlink -s` prints nothing."""
    node.answer(
        f"--query-gpu*) cat {SAVED}/h100-health-{name}.csv;;"
        f"--query-remapped*) cat {SAVED}/h100-remapped-rows.csv;; nvlink*) ;;"
    )
    well = readings.Reading(is_busy, has_mig_on=False, width=16, slowdown="", remapping="")
    assert readings.take(())["GPU-a"] == well


@pytest.mark.parametrize(
    "cases",
    [
        "",
        "nvlink*) echo Device does not have or support Nvlink; exit 3;;",
        '--query-remapped*) echo "ERROR: Option $1 is not recognized."; exit 255;;',
        """--query-remapped*) lab-smi "$@" | sed 's/No/[N\\/A]/g';;""",
        """--query-remapped*) lab-smi "$@" | sed 's/No/0/g';;""",
        """*pstate*) lab-smi "$@" | sed -E 's/, (16|Not Active)/, [Not Supported]/g';;""",
    ],
)
def test_what_a_card_or_a_driver_lacks_is_no_fault(node, cases):
    node.answer(cases)
    node.load(100)
    assert node.watch(6) == ""
    assert node.command(faults.check, "") == (0, "")


def test_a_field_that_an_old_driver_lacks_costs_no_other(node):
    node.answer("""*mig.mode*) echo 'Field "mig.mode.current" is not a valid field'; exit 2;;""")
    node.load(100)
    node.set("slowdown", "hw_thermal_slowdown")
    assert "thermal slowdown" in node.watch(20)


def test_an_nvlink_that_was_up_has_to_stay_up(node):
    node.set("nvlinks", 4, 0, 1)
    assert node.watch(4) == "", "unused links and a card without a bridge"
    node.set("nvlinks", 3)
    assert node.watch(2) == ""
    assert node.watch().startswith(f"GPU {FIRST} has 3 of its 4 NVLinks up")
    assert node.cures() == [(FIRST, "reset")]
    node.boot()
    node.set("nvlinks", 0)
    assert "has 0 of its 4 NVLinks up" in node.watch(), "a reboot did not help"
    node.set("nvlinks", 4)
    assert node.watch() == ""


def test_links_that_sleep_are_up_and_an_error_is_no_count():
    text = (
        "GPU 0: B200 (UUID: GPU-a)\n\t Link 0: 50 GB/s\n\t Link 1: Sleep\n\t Link 2: <inactive>\n"
        "GPU 1: B200 (UUID: GPU-b)\n\t Link 0: Unknown Error\n"
    )
    assert readings.parse_links(text) == {"GPU-a": 2}


@pytest.mark.parametrize("change", ["mig", "swap", "retire"])
def test_links_go_down_by_design_when_a_peer_changes(node, change):
    node.set("nvlinks", 12, 0, 1)
    node.watch()
    node.set("nvlinks", 0, 0, 1)
    if change == "mig":
        node.answer(MIG_ON_SECOND)
    elif change == "swap":
        node.boot(["GPU-a", "GPU-new", "GPU-c"])
    else:
        node.boot(["GPU-a", "GPU-b"])
        save(node.root / "etc", json.dumps([BUSES[2]]), "retired-gpus.json")
        save(node.root / "etc", json.dumps([{"model": "a100", "ids": []}] * 2), "gpus.json")
    assert node.watch(4) == ""


def test_on_a_switch_board_a_card_is_held_to_the_others(node):
    node.configure(nvswitch=4)
    node.set("nvlinks", 12, 0, 2)
    node.set("nvlinks", 11, 1)
    assert node.watch(4) == "", "without Fabric Manager, its own step tells what is wrong"
    node.start("nvidia-fabricmanager")
    assert node.watch(3).startswith(f"GPU {BUSES[1]} has 11 of its 12 NVLinks up")
    node.command(signs.accept, BUSES[1])
    assert node.watch(4) == ""


def test_a_mig_card_on_a_switch_board_needs_no_links(node):
    node.configure(nvswitch=3)
    node.start("nvidia-fabricmanager")
    node.set("nvlinks", 12, 0, 2)
    node.answer(MIG_ON_SECOND)
    assert node.watch(4) == ""


def test_a_narrow_link_is_judged_under_load_and_against_earlier_boots(node):
    node.set("width", 4, 1)
    node.watch()
    node.boot()
    (node.root / "run/offered.json").unlink()
    node.watch()  # The timer may fire before the cards are ready.
    node.boot()
    node.set("width", 8)
    assert node.watch(4) == ""
    node.load(90)
    assert node.watch(2) == ""
    fault = f"GPU {FIRST} has a PCIe link of x8, and had x16; reboot, or gpu-accept"
    assert (node.watch(), node.cures()) == (fault, [(FIRST, "reboot")])
    node.load(0)
    node.set("width", 16)
    assert node.watch(6) == node.step("--before-job") == fault, "idle, it only looks well"
    node.load(90)
    assert node.watch(4) == fault
    assert node.watch() == ""


@pytest.mark.parametrize("how", ["accept", "swap"])
def test_a_new_width_can_become_the_baseline(node, how):
    node.load(90)
    node.watch()
    node.set("width", 8)
    assert node.watch(3)
    if how == "accept":
        assert f"cleared: GPU {FIRST} has a PCIe link of x8" in node.command(signs.accept, FIRST)[1]
    else:
        node.boot(["GPU-new", "GPU-b", "GPU-c"])
    assert node.step("--before-job") == node.watch(4) == ""
    node.set("width", 4)
    assert "x4, and had x8" in node.watch(3)


def test_gpu_accept_wants_one_of_the_nodes_cards(node):
    with pytest.raises(SystemExit, match=f"usage: gpu-accept ADDRESS, with one of: {FIRST}"):
        node.command(signs.accept, "0000:99:00.0")


@pytest.mark.parametrize(
    ("reason", "words"),
    [("hw_thermal_slowdown", "thermal slowdown"), ("hw_power_brake_slowdown", "power brake")],
)
def test_a_lasting_slowdown_stands_until_it_is_accepted(node, reason, words):
    node.set("slowdown", reason)
    assert node.watch(6) == "", "idle"
    node.load("[N/A]")
    node.answer("""*pstate*) lab-smi "$@" | sed 's/16, Active/16, Not Active/';;""")
    assert node.watch(19) == ""
    assert f"is held back by {words}" in node.watch(), "a MIG card gives no percentage"
    node.set("slowdown", "")
    node.answer()
    node.load(0)
    node.watch(6)
    assert node.cures() == [(FIRST, "part")]
    node.command(signs.accept, "all")
    assert node.watch() == ""


def test_clean_readings_under_load_clear_a_slowdown(node):
    node.load(100)
    node.set("slowdown", "hw_power_brake_slowdown")
    assert node.watch(20)
    node.set("slowdown", "")
    assert node.watch(4)
    assert node.watch() == ""
    node.set("slowdown", "hw_power_brake_slowdown")
    assert node.watch() == "", "one blip does not bring it back"


def test_a_change_of_performance_state_is_no_slowdown(node):
    node.load(100)
    node.set("slowdown", "hw_slowdown")
    assert node.watch(21) == ""


def test_blips_are_no_slowdown(node):
    node.load(100)
    for _ in range(12):
        node.set("slowdown", "hw_thermal_slowdown")
        assert node.watch() == ""
        node.set("slowdown", "")
        assert node.watch() == ""


def test_a_check_that_runs_more_often_drains_no_sooner(node):
    node.load(100)
    node.set("slowdown", "hw_thermal_slowdown")
    while node.now < 560:
        node.now += 20
        assert node.cures() == []


@pytest.mark.parametrize(
    ("state", "words", "cure"),
    [("pending", "has a row remapping pending", "reset"), ("failure", "replace the card", "part")],
)
def test_row_remapping(node, state, words, cure):
    node.set("remap", state)
    assert node.step("--before-job") == "", "the prolog takes no slow reading"
    assert words in node.watch()
    assert words in node.step("--before-job")
    assert node.cures() == [(FIRST, cure)]


@pytest.mark.parametrize(
    "cases",
    [
        "--query-remapped*) echo Unknown Error; exit 255;;",
        """--query-remapped*) lab-smi "$@" | sed 's/, .*/, [Unknown Error], [Unknown Error]/';;""",
    ],
)
def test_a_failed_reading_clears_nothing_and_becomes_a_fault(node, cases):
    node.set("remap", "failure", 2)
    node.watch()
    node.answer(cases)
    assert "replace the card" in node.watch(2)
    assert node.watch().startswith(f"GPU {FIRST} cannot be read by the check row-remapping: nv")
    node.answer()
    assert node.cures() == [(BUSES[2], "part")]


FAILING = [
    ("row-remapping", "--query-remapped*) echo WORDS; exit 255;;"),
    ("pcie-width", """*pstate*) lab-smi "$@" | sed 's/, 16,/, [WORDS],/';;"""),
    ("slowdown", """*pstate*) lab-smi "$@" | sed 's/Not Active$/WORDS/';;"""),
    ("nvlink", """nvlink*) lab-smi "$@" | sed 's/25 GB.s/WORDS/';;"""),
    ("nvlink", "nvlink*) echo WORDS; exit 255;;"),
]


@pytest.mark.parametrize(("check", "cases"), FAILING)
def test_a_failing_reading_is_a_fault_only_on_a_card_where_it_has_worked(node, check, cases):
    node.set("nvlinks", 12, 0, 1, 2)
    node.answer(cases.replace("WORDS", "ERR!"))
    assert node.watch(4) == ""
    status, said = node.command(faults.check, "")
    assert status == 0
    assert said.startswith(f"not checked: {check} of GPU {FIRST}: nvidia-smi")
    node.answer()
    node.watch()
    node.boot(["GPU-a", "GPU-b", "GPU-c"])
    node.answer(cases.replace("WORDS", "ERR!"))
    assert node.watch(3).startswith(f"GPU {FIRST} cannot be read by the check {check}: ")
    node.configure(skip=[check])
    assert node.step("--before-job") == ""
    node.configure()
    node.boot(["GPU-x", "GPU-y", "GPU-z"])
    assert node.watch(3) == ""


@pytest.mark.parametrize(("check", "cases"), FAILING)
def test_a_card_that_requires_a_reset_needs_no_earlier_reading(node, check, cases):
    node.set("nvlinks", 12)
    node.answer(cases.replace("WORDS", "GPU requires reset"))
    assert f"cannot be read by the check {check}: " in node.watch(3)


def test_a_slow_nvidia_smi_is_cut_short_and_is_no_fault(node, monkeypatch):
    node.watch()
    monkeypatch.setattr(faults, "STEP_SECONDS", 0.5)
    node.answer("--query-remapped*) exec sleep 20;;")
    start = time.monotonic()
    assert node.watch(3) == ""
    assert time.monotonic() - start < 10
    assert not (node.root / "run/stuck-nvidia-smi").exists()
    assert f"row-remapping of GPU {FIRST}: {readings.LATE}" in node.command(faults.check, "")[1]


def test_a_reading_that_hangs_is_not_blamed_on_the_next(node, monkeypatch):
    monkeypatch.setattr(cards, "SMI_TIMEOUT_SECONDS", 1)
    node.answer("--query-remapped*) exec sleep 20;;")
    failures = dict(readings.take(())["GPU-a"].failures)
    assert failures == {"row-remapping": "nvidia-smi hangs", "nvlink": readings.LATE}


def test_a_setting_of_a_later_release_is_ignored(node):
    node.configure(nvswitch=3, newer=True)
    assert cards.settings() == cards.Settings(nvswitch=3)


def test_links_that_are_no_longer_listed_are_not_taken_for_up(node):
    node.set("nvlinks", 12, 0, 1)
    node.watch()
    node.answer("nvlink*) ;;")
    assert "no longer lists its NVLinks" in node.watch(3)


@pytest.mark.parametrize(
    ("name", "file", "value"),
    [
        ("nvlink", "nvlinks", 1),
        ("pcie-width", "width", 1),
        ("slowdown", "slowdown", "hw_thermal_slowdown"),
        ("row-remapping", "remap", "failure"),
        ("gpus", "remap", "failure"),
    ],
)
def test_each_sign_can_be_skipped(node, lab_inventory, cluster_from, name, file, value):
    node.load(100)
    node.set("nvlinks", 12)
    node.watch()
    node.set(file, value)
    assert node.watch(20 if name == "slowdown" else 3)
    lab_inventory["health"] = {"skip": [name]}
    files = declared(cluster_from(lab_inventory), "gpu01")
    node.configure(**json.loads(files["/etc/rackwright/gpu-health.json"]))
    assert node.cures() == []


def test_gpu_faults_lists_every_fault_with_its_cure(node):
    assert node.cures() == []
    node.log = ["NVRM: Xid (PCI:0000:01:00): 119, Timeout"]
    node.set("readings", "0 30 2", 1)
    node.set("remap", "failure", 2)
    assert node.cures() == [(FIRST, "reset"), (BUSES[1], "reset"), (BUSES[2], "part")]
    node.log += ["NVRM: Xid (PCI:0000:01:00): 154, changed from 0x0 (None) to 0x2 (Node Reboot)"]
    save(node.root / "etc/lab", "No driver\n", "gpu-fault")
    assert node.cures() == [(FIRST, "reboot"), ("", "reboot"), (BUSES[2], "part")]


def test_a_lost_card_needs_a_reboot_and_not_a_part(node):
    node.set("lost", "")
    assert {cure for _, cure in node.cures()} == {"reboot"}


def test_an_xid_that_an_earlier_release_noted_still_counts(node):
    save(node.root / "run", "79", f"xid-{FIRST}")
    assert node.cures() == [(FIRST, "reboot")]
