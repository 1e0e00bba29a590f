"""Looks after a package repository's signing key. Nodes need not have gpg.

judge PATH URL   prints missing, damaged, outdated, expired or usable, and changes nothing
fetch PATH URL   replaces the key, but only with one that is whole and has not expired
forget PATH      drops the copies that rpm and dnf have made of the key
"""

from __future__ import annotations

import base64
import hashlib
import http.client
import os
import re
import shutil
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

# Every plan downloads the published key, so a silent server must not hold the plan up.
JUDGE_SECONDS = 3
FETCH_SECONDS = 60
MAX_BYTES = 1 << 20

# The numbers of packets and of signature subpackets, from RFC 4880.
SIGNATURE, PRIMARY_KEY, SUBKEY = 2, 6, 14
CREATION_TIME, KEY_LIFETIME, ISSUER, ISSUER_FINGERPRINT = 2, 9, 16, 33
ARMOUR = re.compile(
    rb"-----BEGIN PGP PUBLIC KEY BLOCK-----(.*?)-----END PGP PUBLIC KEY BLOCK-----", re.DOTALL
)
# Each packet is its type and its body.
Packets = list[tuple[int, bytes]]


def number(data: bytes) -> int:
    return int.from_bytes(data, "big")


def split_off(data: bytes, start: int, length: int) -> tuple[bytes, bytes]:
    """The ``length`` bytes at ``start``, and all that follows them."""
    if start + length > len(data):
        raise ValueError("it is cut short")
    return data[start : start + length], data[start + length :]


def split_by_length(data: bytes) -> tuple[bytes, bytes]:
    """Splits off an item that starts with its length, in one, two or five bytes."""
    first = number(data[:1])
    if first < 192:
        return split_off(data, 1, first)
    if first < 255:
        return split_off(data, 2, ((first - 192) << 8) + number(data[1:2]) + 192)
    return split_off(data, 5, number(data[1:5]))


def packets(key: bytes) -> Packets:
    """Splits OpenPGP public keys, armoured or binary, into packets.

    Raises ValueError for anything but whole public keys.
    """
    data, found = key, []
    if blocks := ARMOUR.findall(key):
        if len(blocks) != key.count(b"-----BEGIN"):
            raise ValueError("it is cut short")
        # Header lines have a colon, and the checksum's line starts with an equals sign.
        bodies = (re.sub(rb"(?m)^(.*:.*|=.{4}\s*)$", b"", block) for block in blocks)
        data = b"".join(map(base64.b64decode, bodies))
    # A packet's first byte always has bit 0x80. Bit 0x40 marks the new format of header.
    while data and data[0] & 0x80:
        if data[0] & 0x40:
            kind = data[0] & 0x3F
            body, data = split_by_length(data[1:])
        else:
            kind, size = (data[0] >> 2) & 0xF, 1 << (data[0] & 3)
            body, data = split_off(data, 1 + size, number(data[1 : 1 + size]))
        found.append((kind, body))
    if data or not {PRIMARY_KEY, SIGNATURE} <= {kind for kind, _ in found}:
        raise ValueError("it is not a public key")
    return found


def key_id(body: bytes) -> bytes:
    """The id of a version 4 key: the last eight bytes of its fingerprint."""
    return hashlib.sha1(b"\x99" + len(body).to_bytes(2, "big") + body).digest()[-8:]


def subpackets(signature: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and body of each subpacket of a version 4 signature. Other versions yield none."""
    if signature[:1] != b"\x04":
        return
    rest = signature[4:]
    for _ in ("hashed area", "unhashed area"):
        area, rest = split_off(rest, 2, number(rest[:2]))
        while area:
            item, area = split_by_length(area)
            yield number(item[:1]) & 0x7F, item[1:]


def has_expired(key: Packets) -> bool:
    """Whether every primary key is past the date in its own latest signature."""
    # For each primary key: the time of its latest signature, and the expiry in that (0 for never).
    latest: dict[bytes, tuple[int, int]] = {}
    owner, created = b"", 0
    for kind, body in key:
        if kind == PRIMARY_KEY:
            owner, created = key_id(body), number(body[1:5])
            latest.setdefault(owner, (0, 0))
        elif kind == SUBKEY:
            owner = b""
        elif kind == SIGNATURE and owner:
            fields = dict(subpackets(body))
            if fields.get(ISSUER, fields.get(ISSUER_FINGERPRINT, b""))[-8:] == owner:
                lifetime = number(fields.get(KEY_LIFETIME, b""))
                signed = number(fields.get(CREATION_TIME, b""))
                latest[owner] = max(latest[owner], (signed, created + lifetime if lifetime else 0))
    return all(0 < end < time.time() for _, end in latest.values())


def download(url: str, seconds: int) -> bytes:
    """Returns the key at a URL. Raises ValueError unless a whole armoured key arrives in time."""
    outcome: list[bytes | Exception] = [TimeoutError(f"no answer in {seconds} s")]

    def ask() -> None:
        try:
            with urllib.request.urlopen(url, timeout=seconds) as answer:
                outcome.append(answer.read(MAX_BYTES))
        except (OSError, http.client.HTTPException) as error:
            outcome.append(error)

    # A socket's timeout would not cover a name server that hangs.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(seconds)
    key = outcome[-1]
    if isinstance(key, Exception):
        raise ValueError(str(key))
    if not ARMOUR.search(key):
        raise ValueError("it is not an armoured public key")
    packets(key)
    return key


def judge(path: Path, url: str) -> str:
    try:
        stored = packets(path.read_bytes())
    except FileNotFoundError:
        return "missing"
    except ValueError:
        return "damaged"
    try:
        published = packets(download(url, JUDGE_SECONDS))
    except ValueError:
        # With nothing to compare, the key's own date decides.
        return "expired" if has_expired(stored) else "usable"
    # A fetch cannot improve on the published key, even where that has expired.
    return "usable" if published == stored or has_expired(published) else "outdated"


def fetch(path: Path, url: str) -> None:
    try:
        key = download(url, FETCH_SECONDS)
        if has_expired(packets(key)) and path.exists():
            raise ValueError("the published key has expired too")
    except ValueError as error:
        sys.exit(f"cannot use {url}: {error}")
    os.umask(0o022)
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}~")
    unfinished.write_bytes(key)
    forget(path)
    unfinished.replace(path)


def forget(path: Path) -> None:
    """Deletes rpm's and dnf's copies of the key.

    They never update a key that they have imported, but they do import a missing one.
    """
    if not shutil.which("rpm"):
        return
    for keyring in Path("/var/cache/dnf").glob(f"rackwright-{path.stem}-{'?' * 16}/pubring"):
        shutil.rmtree(keyring)
    try:
        old = packets(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return
    for kind, body in old:
        if kind != PRIMARY_KEY:
            continue
        name = f"gpg-pubkey-{key_id(body)[-4:].hex()}"
        if subprocess.run(["rpm", "--quiet", "--query", name], check=False).returncode == 0:
            subprocess.run(["rpm", "--erase", "--allmatches", name], check=True)


if __name__ == "__main__":
    verb, file, *address = sys.argv[1:]
    if verb == "judge":
        print(judge(Path(file), *address))
    elif verb == "fetch":
        fetch(Path(file), *address)
    else:
        forget(Path(file))
