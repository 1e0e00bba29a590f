"""One guest: its disks, its identity, and the QEMU command that runs it."""

import contextlib
import io
import json
import os
import re
import tarfile
import uuid
from pathlib import Path

from rackwright.lab import bmcs, monitor, places, tools
from rackwright.lab.image import Image
from rackwright.lab.scale import Guest
from rackwright.model.catalogue import CATALOGUE
from rackwright.model.units import parse_size

_LOW_CPU_WEIGHT = "[Slice]\nCPUWeight=30\n"
_KERNEL_OPTIONS = "console=ttyS0 quiet net.ifnames=0 panic=10"
# norandmaps matters most: with fixed addresses QEMU translates a library once, not per process.
_EMULATION_OPTIONS = "norandmaps nokaslr mitigations=off init_on_alloc=0 tsc=reliable audit=0"
_EMULATION_OPTIONS += " cryptomgr.notests no_timer_check nosoftlockup"
# Go's runtime naps for microseconds, and under emulation a context switch is slow.
_OPTIONS_FOR_GO = " highres=off preempt=none systemd.setenv=GOGC=400"


def has_kvm() -> bool:
    is_offered = re.search(
        r"(?m)^flags.*\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(encoding="utf-8")
    )
    return bool(is_offered) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def clock_options(cpuinfo: str) -> list[str]:
    """Tells an emulated guest's kernel the rate of its time-stamp counter, which is the host's.

    A kernel that measures the rate on a busy host can be out by a factor of four, and so then is
    its clock. On x86, Linux's BogoMIPS are twice that rate in MHz. Other hosts get no option.
    """
    found = re.search(r"(?m)^bogomips\s*: ([\d.]+)$", cpuinfo)
    return [f"tsc_early_khz={float(found[1]) * 500:.0f}"] if found else []


def gpu_files(guest: Guest) -> dict[str, str]:
    """The files that simulate a guest's GPUs, by their paths in the guest."""
    table = ""
    for number, model in enumerate(guest.gpus):
        card = CATALOGUE.get(model)
        facts = (
            (card.pci_ids[0], parse_size(card.memory), card.name) if card else ("ffff", 0, model)
        )
        identity = uuid.uuid5(uuid.NAMESPACE_DNS, f"{number}.{guest.name}")
        table += "GPU-{} {:02x} {} {} NVIDIA {}\n".format(identity, number + 1, *facts)
    files = {
        "etc/lab/gpus": table,
        "etc/lab/make-gpus.sh": (places.GUEST_FILES / "make-gpus.sh").read_text(encoding="utf-8"),
    }
    if guest.gpus:
        for name in ("nvidia-smi", "nvidia-container-cli", "nvidia-bug-report.sh"):
            files[f"usr/local/bin/{name}"] = (places.GUEST_FILES / name).read_text(encoding="utf-8")
        files["etc/lab/libcuda"] = "the lab's stand-in for CUDA's library\n"
    return files


def create(
    folder: Path, guest: Guest, image: Image, bare: bool, public_key: str, password_hash: str
) -> None:
    """Makes a guest's folder: its disks, its host key, and the archive that tells it who it is."""
    folder.mkdir()
    _overlay(image.disk(bare), folder / places.DISK)
    for name in _extra_disks(guest):
        with (folder / f"{name}.raw").open("w", encoding="utf-8") as file:
            file.truncate(4 * 2**30 if name.startswith("xfs") else 2**29)
        if name.startswith("xfs"):
            tools.run("mkfs.xfs", "-q", folder / f"{name}.raw")
    host_key = folder / "ssh_host_ed25519_key"
    tools.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", guest.name, "-f", host_key)
    home = f"home/{places.INSTALLER}"
    with tarfile.open(folder / "identity.tar", "w") as archive:
        for path, text in gpu_files(guest).items():
            _add(archive, path, text, 0o755)
        if guest.has_kubelet:
            runtime = (places.GUEST_FILES / "nvidia-container-runtime").read_text(encoding="utf-8")
            _add(archive, "usr/local/bin/nvidia-container-runtime", runtime, 0o755)
            # Pods weigh by the number of CPUs, so here daemons and logins would starve them.
            for name in ("system", "user"):
                _add(archive, f"etc/systemd/system/{name}.slice.d/lab.conf", _LOW_CPU_WEIGHT, 0o644)
            if not has_kvm():
                _add(archive, "etc/lab/long-slices", "", 0o644)
            # CoreDNS does not start without a name server, though nothing answers at this one.
            _add(archive, "etc/resolv.conf", f"nameserver {places.HOST_ADDRESS}\n", 0o644)
        _add(archive, f"etc/ssh/{host_key.name}", host_key.read_text(encoding="utf-8"), 0o600)
        _add(archive, f"{home}/.ssh", None, 0o700, owner=1000)
        _add(archive, f"{home}/.ssh/authorized_keys", public_key, 0o600, owner=1000)
        _add(archive, "root/.ssh/authorized_keys", public_key, 0o600)  # for `lab ssh`
        _add(archive, "etc/lab/password", f"{places.INSTALLER}:{password_hash}\n", 0o600)
        _add(archive, "etc/lab/address", guest.address, 0o644)
        _add(archive, "etc/lab/storage-address", guest.storage_address or "", 0o644)
        _add(archive, "etc/lab/xfs", "".join(f"{path}\n" for path in guest.xfs_folders), 0o644)


def qemu_command(guest: Guest, image: Image, tap: str) -> list[str]:
    """The QEMU command that runs a guest. It has to be run in the guest's folder."""
    if has_kvm():
        processor, options = ["-accel", "kvm", "-cpu", "host"], _KERNEL_OPTIONS
    else:
        # QEMU's cache of translated code, in MiB. Kubernetes's programs overflow a small one.
        cache = 2000 if guest.has_kubelet else 512
        # With a thread for each CPU, QEMU 7.2 can crash a kernel that is patching its own code.
        processor = ["-accel", f"tcg,tb-size={cache},thread=single"]
        # A guest that is offered SVM spends a long part of its boot on loading KVM's modules.
        processor += ["-cpu", "qemu64,-svm"]
        clock = clock_options(Path("/proc/cpuinfo").read_text(encoding="utf-8"))
        options = " ".join([_KERNEL_OPTIONS, _EMULATION_OPTIONS, *clock])
        if guest.has_kubelet:
            options += _OPTIONS_FOR_GO
    mac = f"52:54:00:00:00:{int(guest.address.rpartition('.')[2]):02x}"
    disks = []
    for name in _extra_disks(guest):
        disks += ["-drive", f"id={name},if=none,file={name}.raw,format=raw,cache=unsafe"]
        disks += ["-device", f"virtio-blk-pci,drive={name},serial={name}"]
    # An emulated API server needs a whole core of the host, or its liveness probe kills it.
    gives_way = guest.has_kubelet and not guest.is_head and not has_kvm()
    priority = ["nice", "-n", "8"] if gives_way else []
    return [
        *priority,
        *("qemu-system-x86_64", "-name", guest.name, "-nodefaults", "-display", "none"),
        *("-machine", "q35,sata=off,smbus=off", *processor, "-m", str(guest.memory)),
        *_processor_layout(guest),
        *("-kernel", str(image.kernel), "-initrd", str(image.initramfs), "-append", options),
        *_console(guest),
        *("-qmp", f"unix:{monitor.SOCKET},server=on,wait=off"),
        *("-drive", f"id=root,if=none,file={places.DISK},cache=unsafe"),
        *("-drive", "id=identity,if=none,file=identity.tar,format=raw"),
        # The system disk comes first, which makes it /dev/vda.
        *("-device", "virtio-blk-pci,drive=root,serial=lab", "-device", "virtio-rng-pci"),
        *("-device", "virtio-blk-pci,drive=identity,serial=identity"),
        *("-netdev", f"tap,id=net,ifname={tap},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=net,mac={mac},romfile=", *disks),
    ]


def _processor_layout(guest: Guest) -> list[str]:
    if not guest.has_two_sockets:
        return ["-smp", f"{guest.cpus},sockets=1,cores={guest.cpus}"]
    # An AMD processor shows its threads only with topoext, which emulation lacks.
    shows_threads = "topoext=on" if has_kvm() else "vendor=GenuineIntel"
    options = ["-smp", "8,sockets=2,cores=2,threads=2", "-global", f"x86_64-cpu.{shows_threads}"]
    for socket, cpus in enumerate(("0-3", "4-7")):
        options += ["-object", f"memory-backend-ram,id=ram{socket},size={guest.memory // 2}M"]
        options += ["-numa", f"node,nodeid={socket},cpus={cpus},memdev=ram{socket}"]
    return options


def _console(guest: Guest) -> list[str]:
    if not guest.bmc:
        return ["-serial", "file:console.log"]
    # The BMC connects to this socket. It can also switch on a guest that has shut itself down.
    socket = f"host=127.0.0.1,port={bmcs.serial_port(places.bmc_address(guest.address))}"
    device = f"socket,id=console,{socket},server=on,wait=off,logfile=console.log"
    return ["-chardev", device, "-serial", "chardev:console", "-no-shutdown"]


def reinstall(folder: Path) -> None:
    """Replaces the system disk by a fresh one, and reboots. Other disks and the host key stay."""
    facts = tools.run("qemu-img", "info", "-U", "--output=json", folder / places.DISK)
    _overlay(Path(json.loads(facts)["backing-filename"]), folder / places.NEXT_DISK)
    with contextlib.suppress(ConnectionError):
        monitor.ask(folder, "quit")


def _overlay(base: Path, disk: Path) -> None:
    """Makes a disk that starts as a copy of ``base``, and stores only what changes."""
    tools.run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", base, disk)


def _extra_disks(guest: Guest) -> list[str]:
    counts = {"scratch": guest.scratch_disks, "xfs": len(guest.xfs_folders)}
    return [f"{kind}{number + 1}" for kind, count in counts.items() for number in range(count)]


def _add(archive: tarfile.TarFile, path: str, text: str | None, mode: int, owner: int = 0) -> None:
    """Adds a file to the archive, or a folder if ``text`` is None."""
    data = (text or "").encode()
    entry = tarfile.TarInfo(path)
    entry.type = tarfile.DIRTYPE if text is None else tarfile.REGTYPE
    entry.size, entry.mode, entry.uid, entry.gid = len(data), mode, owner, owner
    entry.mtime = 1_700_000_000
    archive.addfile(entry, io.BytesIO(data))
