"""Redfish, through pyghmi. A BMC's certificate is pinned at the first contact, like a host key."""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
import ssl
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from pyghmi.exceptions import UnrecognizedCertificate
from pyghmi.redfish.command import Command

from . import MOST_EVENTS, PASSWORD, BmcError, Event

CERTIFICATES = Path("/var/lib/rackwright/bmc-certificates")

# The makers' names for the hardware's log. Other logs, of logins for example, would crowd it out.
_HARDWARE_LOGS = ("sel", "iml", "log1", "eventlog", "standardlog")
_MOST_PAGES = 40


def _wrap_socket(plain: socket.socket, **_: object) -> ssl.SSLSocket:
    """pyghmi then shows us the certificate, and sends nothing unless it is the pinned one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(plain)


# The pyghmi of Debian 13 and of Ubuntu 24.04 and 26.04 calls this, which their Python has dropped.
vars(ssl)["wrap_socket"] = _wrap_socket


class _WithoutSessions(Command):  # type: ignore[misc]
    def _get_session_token(self, *_: object) -> None:
        """pyghmi never ends a session, and a BMC allows only a few. It then uses Basic instead."""


class Redfish:
    def __init__(self, bmc: dict[str, Any], trusts_a_new_certificate: bool) -> None:
        self._pin, self._may_replace_pin = CERTIFICATES / bmc["address"], trusts_a_new_certificate
        self._shown = ""
        system = bmc["system"] and f"/redfish/v1/Systems/{bmc['system']}"
        login = (bmc["user"], PASSWORD.read_text(encoding="utf-8"))
        with self._in_our_words():
            self._client = _WithoutSessions(bmc["address"], *login, self._is_pinned, sysurl=system)

    def power(self) -> str:
        with self._in_our_words():
            return str(self._client.get_power()["powerstate"])

    def order(self, what: str) -> None:
        with self._in_our_words():
            self._client.set_power("reset" if what == "restart" else what)

    def events(self) -> list[Event]:
        """pyghmi's own reader misses the logs that hang from the system, and all later pages."""
        with self._in_our_words():
            system = self._client.sysinfo
            managers = [self._get(link) for link in system.get("Links", {}).get("ManagedBy", ())]
            now, its_now = time.time(), _time_in(managers[0].get("DateTime") if managers else None)
            logs = {
                link["@odata.id"].rstrip("/"): link
                for owner in (system, *managers[:1])
                for link in self._members(owner.get("LogServices"))
            }
            known = [logs[url] for url in logs if url.rpartition("/")[2].lower() in _HARDWARE_LOGS]
            entries = [one for log in known for one in self._members(self._get(log).get("Entries"))]
        if not known:
            raise BmcError("has no hardware log by a name that is known")
        events = []
        for entry in entries:
            logged = _time_in(entry.get("Created"))
            moment = now - its_now + logged if its_now and logged else None
            events.append(Event(moment, str(entry.get("Message"))))
        return sorted(events, key=lambda event: event.time or 0)[-MOST_EVENTS:]

    def _get(self, link: dict[str, str]) -> Any:
        return self._client._do_web_request(link["@odata.id"], cache=False)

    def _members(self, link: dict[str, str] | None) -> Iterator[Any]:
        for _ in range(_MOST_PAGES):
            if not (link and link["@odata.id"]):
                return
            page = self._get(link)
            yield from page.get("Members", ())
            link = {"@odata.id": page.get("Members@odata.nextLink", "")}

    def _is_pinned(self, certificate: bytes) -> bool:
        """pyghmi asks this for each connection, before it sends anything over it."""
        self._shown = hashlib.sha256(certificate).hexdigest()
        if self._may_replace_pin or not self._pin.exists():
            CERTIFICATES.mkdir(parents=True, exist_ok=True)
            unfinished = self._pin.with_name(f".{self._pin.name}.{os.getpid()}")
            unfinished.write_text(f"{self._shown}\n")
            unfinished.replace(self._pin)
            self._may_replace_pin = False
        return bool(self._pin.read_text().strip() == self._shown)

    @contextlib.contextmanager
    def _in_our_words(self) -> Iterator[None]:
        try:
            yield
        except UnrecognizedCertificate:
            raise BmcError(
                f"shows another certificate than before (SHA-256 {self._shown}), and was not given "
                "the password; if you have replaced it, add --new-certificate to `power`"
            ) from None
        except OSError as error:
            raise BmcError(f"gives no answer over Redfish ({error.strerror or error})") from None
        # For an answer that it does not expect, pyghmi raises whatever comes of it.
        except Exception as error:
            # A BMC may quote what it was sent.
            said = str(error).replace(PASSWORD.read_text(encoding="utf-8"), "<password>")
            said = " ".join(said.split())[:200]
            if "Access Denied" in said or "nauthorized" in said or "Incorrect username" in said:
                raise BmcError("refuses the user or the password") from None
            if "Multi system" in said:
                raise BmcError("lists several systems; choose one with bmc.system") from None
            raise BmcError(f"fails: {type(error).__name__}: {said}") from None


def _time_in(timestamp: str | None) -> float | None:
    try:
        return datetime.fromisoformat(str(timestamp).replace("Z", "+00:00")).timestamp()
    except ValueError:
        return None
