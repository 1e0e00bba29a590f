"""A simulated BMC for each guest whose node has one: OpenIPMI's, and for Redfish, sushy-tools'."""

import importlib.util
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import bcrypt

from rackwright.common.errors import RackwrightError
from rackwright.lab import tools

if TYPE_CHECKING:
    from rackwright.lab.scale import Guest

_IPMI_SETTINGS = """\
name "bmc"
set_working_mc 0x20
startlan 1
  addr {address} 623
  priv_limit admin
  allowed_auths_admin md5
  guid a123456789abcdefa123456789abcdef
endlan
chassis_control "sh chassis-control"
sol "tcp:127.0.0.1:{serial_port}" 115200
user 2 true "admin" "{password}" admin 32 md5
"""
_IPMI_COMMANDS = """\
mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
sel_enable 0x20 1000 0x0a
mc_enable 0x20
"""


def require(guests: Sequence["Guest"], install: bool = False) -> None:
    protocols = {guest.bmc for guest in guests if guest.bmc}
    if protocols:
        tools.require(install, also={"ipmi_sim": "openipmi"})
    if "redfish" in protocols and not importlib.util.find_spec("sushy_tools"):
        raise RackwrightError(
            "the lab needs sushy-tools to simulate a Redfish BMC",
            "in rackwright's clone, run pip install '.[redfish-lab]'",
        )


def serial_port(address: str) -> int:
    """Where, on the lab's own loopback, the BMC with this address finds its guest's console."""
    return 7000 + int(address.rpartition(".")[2])


def create(guest: Path, address: str, password: str) -> None:
    """Writes the BMC's settings and its certificate into the guest's folder."""
    folder = guest / "bmc"
    folder.mkdir()
    files = {
        "lan.conf": _IPMI_SETTINGS.format(
            address=address, password=password, serial_port=serial_port(address)
        ),
        "commands": _IPMI_COMMANDS,
        "logins": f"admin:{bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)).decode()}\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    renew_certificate(guest)


def renew_certificate(guest: Path) -> None:
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key")
    request = ("req", "-x509", "-subj", "/CN=bmc", "-out", "certificate")
    tools.run("openssl", *request, *key, cwd=guest / "bmc")


def start(guest: Path, address: str, protocol: str) -> list[subprocess.Popen[bytes]]:
    """Every BMC speaks IPMI, since the console needs that."""
    folder, python = guest / "bmc", (sys.executable, "-P", "-m")
    control = shlex.join((*python, "rackwright.lab.bmc_chassis"))
    (folder / "chassis-control").write_text(f'exec {control} "$@"\n', encoding="utf-8")
    commands = [["ipmi_sim", "-c", "lan.conf", "-f", "commands", "-s", ".", "-n"]]
    if protocol == "redfish":
        commands.append([*python, "rackwright.lab.bmc_redfish", address])
    return [subprocess.Popen(argv, cwd=folder, stdin=subprocess.DEVNULL) for argv in commands]
