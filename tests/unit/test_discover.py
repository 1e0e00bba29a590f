import pytest
import yaml

from rackwright.agent.hardware import read_hardware
from rackwright.discovery import describe
from rackwright.rolekit.observed import Hardware
from tests.unit.hosts import fresh_host


def table(name, memory, count):
    rows = "".join(
        f"|   {n}  {name}  Off  | 00000000:0{n}:00.0 Off |    N/A |\n"
        f"| 30%   40C    P2    70W / 250W |     10MiB / {memory}MiB |   0%   Default |\n"
        for n in range(count)
    )
    return f"| NVIDIA-SMI 418.67 |\n{rows}| Processes: |\n|    0    77   C   python   9MiB |"


LISTED = """GPU 0: NVIDIA H100 PCIe (UUID: GPU-1)
  MIG 3g.39gb     Device  0: (UUID: MIG-2)
GPU 1: NVIDIA H100 PCIe (UUID: GPU-3)
"""
XML = """<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log><attached_gpus>1</attached_gpus><gpu>
<product_name>NVIDIA Z9</product_name><product_architecture>Hopper</product_architecture>
<fb_memory_usage><total>81920 MiB</total></fb_memory_usage></gpu></nvidia_smi_log>"""
H100 = {"model": "h100-pcie-80gb", "count": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("saved", "gpus"),
    [
        (table("Tesla K80", 11441, 2) * 2, {"model": "k80", "count": 2}),
        (table("GeForce GTX 108...", 8119, 3), {"model": "gtx-1080", "count": 3}),
        (table("GeForce GTX 108...", 11178, 1), {"model": "gtx-1080-ti", "count": 1}),
        (LISTED, [H100 | {"mig": ["3g.40gb"]}, H100]),
        (
            XML,
            {"model": "z9", "count": 1, "type": "z9", "architecture": "hopper", "memory": "80 GiB"},
        ),
    ],
    ids=["repeated", "cut short", "cut short, Ti", "listed", "unknown card"],
)
def test_saved_output_gives_a_valid_group(
    cli, tmp_path, lab_inventory, cluster_from, saved, gpus, encoding
):
    (tmp_path / "saved").write_text(saved, encoding, newline="\r\n")
    status, printed, _ = cli("discover", "--from", tmp_path / "saved")
    (group,) = yaml.safe_load(printed)["nodes"]
    assert (status, group["gpus"]) == (0, gpus)
    lab_inventory["nodes"][2]["gpus"] = group["gpus"]
    assert cluster_from(lab_inventory).by_name["gpu01"].gpus


def test_a_name_that_fits_two_cards_is_not_guessed(cli, tmp_path):
    (tmp_path / "saved").write_text(table("Tesla V100-...", 32510, 1))
    assert (
        "set the model to one of: v100-pcie-32gb, v100-sxm2"
        in cli("discover", "--from", tmp_path / "saved")[1]
    )


@pytest.mark.parametrize(
    ("saved", "cause"), [("", "no GPU"), ("command not found", "no GPU"), (XML[:-30], "cut off")]
)
def test_other_text_is_refused(cli, tmp_path, saved, cause):
    (tmp_path / "saved").write_text(saved)
    status, printed, errors = cli("discover", "--from", tmp_path / "saved")
    assert (status, printed) == (1, "")
    assert cause in errors


def test_a_node_with_no_driver_is_read_from_sysfs(tmp_path):
    files = {"devices/system/memory/block_size_bytes": "80000000"}
    files |= {f"devices/system/memory/memory{n}/state": "online" for n in range(4)}
    for cpu in range(8):
        files[f"devices/system/cpu/cpu{cpu}/topology/physical_package_id"] = cpu // 4
        files[f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = cpu // 2
    for bus, device, kind in (
        ("17", "2330", "0302"),
        ("18", "22a3", "0680"),
        ("19", "10fa", "0403"),
    ):
        facts = {"vendor": "0x10de", "device": f"0x{device}", "class": f"0x{kind}00"}
        for name, value in (facts | {"local_cpulist": "0-3"}).items():
            files[f"bus/pci/devices/0000:{bus}:00.0/{name}"] = value
    files |= {"block/nvme0n1/size": 2**31, "block/nvme0n1/device/x": "", "block/loop0/size": 8}
    port = {"state": "4: ACTIVE", "rate": "200 Gb/sec (4X HDR)", "link_layer": "InfiniBand"}
    files |= {f"class/infiniband/mlx5_0/ports/1/{name}": value for name, value in port.items()}
    for path, value in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{value}\n")

    host = fresh_host(hardware=Hardware(**read_hardware(tmp_path)), memory=8000)
    found = [describe.from_host(name, None, host, None) for name in ("n1", "n2")]
    assert describe.as_yaml(describe.as_groups(found)) == (
        """nodes:
  - names: "n[1-2]"
    os: debian-13
    cpus: {sockets: 2, cores_per_socket: 2, threads_per_core: 2}
    memory: 8 GiB
    gpus: {model: h100-sxm5-80gb, count: 1, nvswitch: true}
    infiniband: {}
    # GPU at 0000:17:00.0: CPUs 0-3
    # no NVIDIA driver answers yet
    # disk nvme0n1: 1024 GiB
    # InfiniBand mlx5_0/1: ACTIVE, 200 Gb/sec (4X HDR)
"""
    )
