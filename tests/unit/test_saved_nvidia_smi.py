"""`discover --from`: each form of nvidia-smi's output is read rightly, or the doubt is named."""

import json
import random

import pytest
import yaml

from rackwright.model.catalogue import CATALOGUE
from rackwright.model.units import parse_size
from tests.support import ROOT

SAVED = ROOT / "tests/nvidia-smi"
L40S = [{"model": "l40s", "count": 1}]
H100 = {"model": "h100-pcie-80gb", "count": 1}


def table(name, memory, count=1, first=0):
    rows = "".join(
        f"|   {n}  {name}  Off  | 00000000:0{n}:00.0 Off |    N/A |\n"
        f"| 30%   40C    P2    70W / 250W |     10MiB / {memory}MiB |   0%   Default |\n"
        for n in range(first, first + count)
    )
    return f"| NVIDIA-SMI 418.67 |\n{rows}| Processes: |\n|    0    77   C   python   9MiB |\n"


def mig_table(*devices):
    """Each device is its GPU instance, its memory and its multiprocessors."""
    return "| MIG devices: |\n" + "".join(
        f"|  0    {instance}   0   {n}  |  12MiB / {memory}MiB  | {count}      0 |  1   0 |\n"
        "|                  |   0MiB / 16383MiB  |           |        |\n"
        for n, (instance, memory, count) in enumerate(devices)
    )


def listed(name, *slices, index=0):
    return f"GPU {index}: {name} (UUID: GPU-{index})\n" + "".join(
        f"  MIG {profile}     Device  {n}: (UUID: MIG-{n})\n" for n, profile in enumerate(slices)
    )


def xml(name, memory, pci_id="ffff", architecture="Hopper"):
    return f"""<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log><attached_gpus>1</attached_gpus><gpu id="00000000:01:00.0">
<product_name>{name}</product_name><product_architecture>{architecture}</product_architecture>
<mig_devices>None</mig_devices><pci><pci_device_id>{pci_id.upper()}10DE</pci_device_id></pci>
<fb_memory_usage><total>{memory} MiB</total></fb_memory_usage></gpu></nvidia_smi_log>
"""


REPORT = """
==============NVSMI LOG==============

Attached GPUs                             : 2
GPU 00000000:17:00.0
    Product Name                          : NVIDIA H100 PCIe
    MIG Device
        Index                             : 0
        GPU Instance ID                   : 1
        Device Attributes
            Shared
                Multiprocessor count      : 62
        FB Memory Usage
            Total                         : 40448 MiB
    GPU UUID                              : GPU-1
    PCI
        Device Id                         : 0x233110DE
    FB Memory Usage
        Total                             : 81559 MiB

GPU 00000000:65:00.0
    Product Name                          : NVIDIA H100 PCIe
    GPU UUID                              : GPU-2
"""


@pytest.fixture
def discover(cli, tmp_path, cluster_from):
    """Gives the GPUs and the remarks, after `check` has accepted the group as it is printed."""

    def read(text, encoding="utf-8"):
        (tmp_path / "saved").write_text(text, encoding, newline="\r\n")
        status, printed, errors = cli("discover", "--from", tmp_path / "saved")
        assert status == 0, errors
        head = {"names": "head", "roles": ["head", "login"]}
        nodes = [head, *yaml.safe_load(printed)["nodes"]]
        assert cluster_from({"name": "c", "os": "debian-12", "nodes": nodes}).by_name["gpu01"].gpus
        (group,) = json.loads(cli("discover", "--from", tmp_path / "saved", "--json")[1])["nodes"]
        group["remarks"].remove("set names, and add cpus and memory")
        return group["gpus"], "\n".join(group["remarks"])

    return read


def one(model, **keys):
    return [{"model": model, "count": 1, **keys}]


def saved(name):
    return (SAVED / name).read_text()


CERTAIN = {
    "a repeated table": (table("Tesla M60", 7618, 2) * 2, one("m60", count=2)),
    "a table and -L": (
        table("NVIDIA GeForce RTX 3080", 10240) + listed("NVIDIA GeForce RTX 3080"),
        one("rtx-3080"),
    ),
    "-L of one card": (table("NVIDIA L4", 23034, 2) + listed("NVIDIA L4"), one("l4", count=2)),
    "two queries": (saved("query.csv") + "pid, name_of, used [MiB]\n123, a, 500 MiB\n", L40S),
    "a cut name": (table("GeForce GTX 108...", 11178), one("gtx-1080-ti")),
    "a cut name is longer": (saved("cut-name.txt"), one("rtx-4080-super")),
    "one name, two sizes": (table("NVIDIA GeForce RTX 3080", 12288), one("rtx-3080-12gb")),
    "two commands": (saved("listed-twice.txt"), one("h200-sxm5-141gb")),
    "underlining": (saved("topo-escape.txt"), L40S),
    "a short -q": (saved("q-text.txt"), L40S),
    "-q": (REPORT * 2, [H100 | {"mig": ["4g.40gb"]}, H100]),
    "repeated XML": (xml("NVIDIA L40S", 46068, "26b9") * 2, L40S),
    "csv": (saved("query.csv") + "0, NVIDIA L40S, 46068 MiB\n$ exit\n", L40S),
    "csv with no header": ("$ nvidia-smi\nNVIDIA L40S, GPU-1, 46068\n" * 2, L40S),
    "server edition": (saved("pro6000-server.txt"), one("rtx-pro-6000")),
    "a800": (saved("a800.txt"), one("a800-sxm4-80gb")),
    "no memory of its own": (saved("gb10.txt"), one("gb10")),
    "a name that the driver lacks": (xml("Graphics Device", 81559, "2331"), [H100]),
    "rounded slices": (
        listed("NVIDIA H100 PCIe", "3g.39gb") + listed("NVIDIA H100 PCIe", index=1),
        [H100 | {"mig": ["3g.40gb"]}, H100],
    ),
    "slices by size": (
        saved("h100-3g.xml"),
        one("h100-sxm5-80gb", mig=["3g.40gb", "2g.20gb", "1g.10gb"]),
    ),
    "slices in the table": (
        table("NVIDIA A100 80G...", 81920) + mig_table((1, 40192, 42), (5, 19968, 14)),
        one("a100-pcie-80gb", mig=["3g.40gb", "1g.20gb"]),
    ),
}
IN_DOUBT = {
    "an old card": (listed("Tesla K80"), one("k80"), "driver 470 or earlier"),
    "MIG in a query": ("name, mig.mode.current\nNVIDIA A30, Enabled\n", one("a30"), "MIG is on"),
    "MIG in a cut table": (
        table("NVIDIA A30", 24576).replace("Default |\n", "Default |\n|  |  |  Enabled |\n"),
        one("a30"),
        "MIG is on",
    ),
    "a new card beside a known one": (
        listed("Tesla T4") + listed("NVIDIA Z9", index=1),
        one("t4") + one("unknown", type="unknown"),
        "Z9 is not in the catalogue",
    ),
    "only the brand": (
        saved("brand-only.txt"),
        one("unknown", memory="23028 MiB"),
        "one of: rtx-3090, rtx-3090-ti, rtx-4090, rtx-4090-d, rtx-5090-d-v2",
    ),
    "two boards": (
        table("Tesla V100-SXM...", 32510),
        one("unknown", type="v100", architecture="volta", memory="32510 MiB"),
        "one of: v100-sxm2-32gb, v100-sxm3-32gb",
    ),
    "more memory": (
        table("NVIDIA GeForce RTX 4090", 49140),
        one("rtx-4090", memory="49140 MiB"),
        "usually has 24GB",
    ),
    "a new card": (
        xml("NVIDIA Z9", 81920),
        one("z9", type="z9", architecture="hopper", memory="80 GiB"),
        "NVIDIA Z9 (PCI id ffff) is not in the catalogue",
    ),
    "a new card's name alone": (listed("NVIDIA Z9"), one("unknown"), "give its model, type"),
    "a known name with a new id": (
        xml("NVIDIA H100 PCIe", 81920),
        one("unknown", architecture="hopper", memory="80 GiB"),
        "(PCI id ffff) is not in the catalogue",
    ),
    "topology": ("\tGPU0\tGPU1\nGPU0\t X \tNV4\nGPU1\tNV4\t X \n", one("unknown", count=2), "-q"),
    "rows alone": ("name\nTesla T4\nTesla T4\n", one("t4", count=2), "each row counts"),
    "one of several": (table("Tesla T4", 15360, first=3), one("t4"), "only GPU 3"),
    "a cut report": (REPORT.rpartition("GPU 0")[0], [H100 | {"mig": ["4g.40gb"]}], "2 are"),
    "a lost card": (
        listed("Tesla T4") + "Unable to determine the device handle for gpu 0000:02:00.0",
        one("t4"),
        "did not answer",
    ),
    "compute instances": (
        saved("compute-instances.txt"),
        one("h200-sxm5-141gb", mig=["3g.71gb"]),
        "split into compute instances",
    ),
    "compute instances in the table": (
        table("NVIDIA A100-SXM4-40GB", 40960) + mig_table(*[(1, 20224, 14)] * 3),
        one("a100-sxm4-40gb", mig=["3g.20gb"]),
        "split into compute instances",
    ),
    "part of an instance": (
        listed("NVIDIA H100 PCIe", "1c.3g.40gb", "1c.3g.40gb"),
        [H100 | {"mig": ["3g.40gb"]}],
        "there may be more",
    ),
    "media engines": (listed("NVIDIA A30", "1g.6gb+me"), one("a30", mig=["1g.6gb"]), "plain"),
    "3g or 4g": (
        table("NVIDIA B200", 183359) + mig_table((1, 91136, 70)),
        one("b200"),
        "`nvidia-smi -L` names it; mig: is left out",
    ),
    "no profiles": (listed("NVIDIA GH200 480GB", "3g.48gb"), one("gh200-96gb"), "turn MIG off"),
    "two sizes of 1g": (listed("NVIDIA H100 PCIe", "1g.10gb", "1g.20gb"), [H100], "turn MIG off"),
    "too many slices": (listed("NVIDIA H100 PCIe", *["4g.40gb"] * 2), [H100], "does not fit"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("case", CERTAIN)
def test_clear_output_needs_no_remark(discover, case, encoding):
    text, gpus = CERTAIN[case]
    assert discover(text, encoding) == (gpus, "")


@pytest.mark.parametrize("case", IN_DOUBT)
def test_what_cannot_be_told_is_said(discover, case):
    text, gpus, remark = IN_DOUBT[case]
    found, remarks = discover(text)
    assert found == gpus
    assert remark in remarks


def test_cards_that_no_one_driver_serves_get_a_remark(cli, tmp_path):
    (tmp_path / "saved").write_text(listed("Quadro K620") + listed("NVIDIA B200", index=1))
    assert "no kernel module in common" in cli("discover", "--from", tmp_path / "saved")[1]


def test_every_card_is_recognised_by_its_name_and_id(discover):
    for card in CATALOGUE.values():
        text = xml(f"NVIDIA {card.names[-1]}", parse_size(card.memory), card.pci_ids[-1])
        assert discover(text)[0] == one(card.model)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "saved:1: error: no GPU"),
        ("bash: nvidia-smi: command not found", "no GPU"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "no GPU"),
        (saved("long-spaces.txt"), "no GPU"),
        (xml("NVIDIA Z9", 1)[:-30], "saved:6: error: the XML is damaged or cut off"),
        (listed("Tesla T4") + listed("Tesla T4").replace("GPU-0", "GPU-1"), "saved:2: error: this"),
        ("Tesla T4\n" * 99, "saved:65: error: the file lists more than 64"),
    ],
    ids=["empty", "no program", "no driver", "spaces", "cut XML", "two nodes", "endless"],
)
def test_other_text_is_refused(cli, tmp_path, text, said):
    (tmp_path / "saved").write_text(text)
    status, printed, errors = cli("discover", "--from", tmp_path / "saved")
    assert (status, printed) == (1, "")
    assert said in errors


def test_whatever_is_printed_for_damaged_output_passes_check(cli, discover, tmp_path):
    chance = random.Random(1)
    texts = [case[0] for case in (CERTAIN | IN_DOUBT).values()]
    for _ in range(200):
        text = chance.choice(texts)
        at = chance.randrange(len(text))
        junk = chance.choice(["", "0", " ", "\n", "|", ",", ":", "é", "#", "...", "99999999999"])
        text = text[:at] + junk + text[at + chance.randrange(6) :]
        (tmp_path / "saved").write_text(text)
        status, _, errors = cli("discover", "--from", tmp_path / "saved")
        if status == 0:
            discover(text)
        else:
            assert "fix:" in errors
