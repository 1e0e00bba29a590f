"""Redfish, through pyghmi. A BMC's certificate is pinned at the first contact, like a host key."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from pyghmi.exceptions import UnrecognizedCertificate
from pyghmi.redfish.command import Command

from . import MOST_EVENTS, PASSWORD, BmcError, Event

CERTIFICATES = Path("/var/lib/rackwright/bmc-certificates")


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
        with self._in_our_words():
            logged = list(self._client.get_event_log() or ())
        # A BMC has further logs, of logins for example, which would crowd the hardware's out.
        hardware = [entry for entry in logged if entry["log_id"].lower() == "sel"] or logged
        events = [Event(_time_in(one["timestamp"]), str(one["message"])) for one in hardware]
        return sorted(events, key=lambda event: event.time or 0)[-MOST_EVENTS:]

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
            said = " ".join(str(error).split())[:200]
            if "Access Denied" in said or "nauthorized" in said or "Incorrect username" in said:
                raise BmcError("refuses the user or the password") from None
            if "Multi system" in said:
                raise BmcError("lists several systems; choose one with bmc.system") from None
            raise BmcError(f"fails: {type(error).__name__}: {said}") from None


def _time_in(timestamp: str) -> float | None:
    """pyghmi has already corrected the time by the BMC's own clock, and put it in our zone."""
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except ValueError:
        return None
