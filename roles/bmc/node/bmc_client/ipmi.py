"""IPMI, through ipmitool."""

from __future__ import annotations

import calendar
import re
import subprocess
import time
from typing import Any

from . import MOST_EVENTS, PASSWORD, BmcError, Event

# ipmitool writes dates as the locale and the time zone say.
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C", "TZ": "UTC"}
_SECONDS = 18
# ipmitool 1.8.18 gives the year four digits, and 1.8.19 two.
_TIME = re.compile(r"(\d\d)/(\d\d)/(\d{2,4})[ |]+(\d\d):(\d\d):(\d\d)")


class Ipmi:
    def __init__(self, bmc: dict[str, Any]) -> None:
        cipher = ["-C", str(bmc["cipher_suite"])] if bmc["cipher_suite"] else []
        # With -f the password is in no command line, which every user could read.
        login = ["-U", bmc["user"], "-f", str(PASSWORD)]
        self.argv = ["ipmitool", "-I", "lanplus", "-H", bmc["address"], *cipher, *login]

    def power(self) -> str:
        said = self._run("chassis", "power", "status")
        if not (found := re.search(r"Chassis Power is (on|off)", said)):
            raise BmcError(f"gives no state of the power: {said.strip()}")
        return found[1]

    def order(self, what: str) -> None:
        self._run("chassis", "power", "cycle" if what == "restart" else what)

    def events(self) -> list[Event]:
        now, its_now = time.time(), _time_in(self._run("sel", "time", "get"))
        events = []
        # A row is like: 2a | 01/02/27 | 09:00:00 UTC | Processor #0x01 | IERR | Asserted
        for row in self._run("sel", "list", "last", str(MOST_EVENTS)).splitlines():
            if cells := [cell.strip() for cell in row.split("|")[3:] if cell.strip()]:
                logged = _time_in(row)
                moment = now - its_now + logged if its_now and logged else None
                events.append(Event(moment, ", ".join(cells)))
        return events

    def _run(self, *words: str) -> str:
        # Only -v makes ipmitool tell a wrong login from a BMC that is not there.
        verbose = ["-v"] if words[0] == "chassis" else []
        try:
            done = subprocess.run(
                [*self.argv, "-N", "2", "-R", "2", *verbose, *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                env=ENVIRONMENT,
                timeout=_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise BmcError(f"gives no answer within {_SECONDS} s") from None
        if done.returncode:
            raise BmcError(_cause_in(done.stderr))
        return done.stdout


def _cause_in(errors: str) -> str:
    if re.search(r"RAKP 2 HMAC is invalid|RAKP . message indicates an error", errors):
        return "refuses the user or the password"
    if "cipher suite" in errors.lower().replace("channel cipher suites", ""):
        return "refuses the cipher suite; set bmc.cipher_suite"
    if "Get Auth Capabilities" in errors or "Get Channel Authentication" in errors:
        return "gives no answer over IPMI"
    return f"fails: {errors.strip().rpartition(chr(10))[2]}"


def _time_in(text: str) -> int | None:
    if not (found := _TIME.search(text)):
        return None
    month, day, year, hour, minute, second = map(int, found.groups())
    # POSIX counts the two-digit years from 69 on as the last century's.
    year += 0 if year > 99 else 1900 if year >= 69 else 2000
    return calendar.timegm((year, month, day, hour, minute, second))
