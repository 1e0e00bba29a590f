"""secrets.json: values encrypted with Fernet, under a key that stays out of the repository."""

import fcntl
import functools
import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from rackwright.common.atomic import write_atomically
from rackwright.common.errors import RackwrightError
from rackwright.model import Cluster
from rackwright.model.cluster import SECRETS_FILE

FORMAT = 1
KEY_VARIABLE = "RACKWRIGHT_KEY_FILE"


class DamagedVaultError(RackwrightError):
    """The file is there, but its content cannot be used."""


class Vault:
    """The cluster's secrets, which lie encrypted beside the inventory."""

    def __init__(self, cluster: Cluster, file: Path | None = None) -> None:
        self.file = file or cluster.local_path(SECRETS_FILE)
        self._existing: dict[str, bytes] = {}
        configured = cluster.inventory.secrets.key_file
        chosen = os.environ.get(KEY_VARIABLE)
        self._chosen_key_file = (
            cluster.local_path(configured) if configured else Path(chosen) if chosen else None
        )
        self._stored = self._read()

    @property
    def id(self) -> str | None:
        """Names this store. Nodes record it, so no other is deployed over theirs unnoticed."""
        return str(self._stored["id"]) if self._stored else None

    @property
    def rotations(self) -> int:
        """How often a key was replaced. Nodes record it, so no stale checkout undoes that."""
        return int(self._stored.get("rotations", 0))

    @property
    def names(self) -> list[str]:
        return sorted(self._stored.get("secrets", ()))

    @property
    def key_file(self) -> Path:
        return self._key_file_for(self._stored["key_id"])

    def get(self, name: str) -> bytes | None:
        return self._values.get(name) or self._existing.get(name)

    def keep_existing(self, name: str, value: bytes) -> None:
        """Makes `generate` store this value in place of a random one."""
        self._existing[name] = value

    def rotate(self, name: str) -> None:
        with self._updating() as (tokens, cipher):
            tokens[name] = cipher.encrypt(_random()).decode()
            self._stored["rotations"] = self.rotations + 1

    def set(self, name: str, value: bytes) -> None:
        with self._updating() as (tokens, cipher):
            tokens[name] = cipher.encrypt(value).decode()

    def generate(self, names: Iterable[str]) -> None:
        """Makes the secrets that do not exist yet. One that exists is never replaced."""
        if missing := set(names) - set(self.names):
            with self._updating() as (tokens, cipher):
                for name in missing - tokens.keys():
                    tokens[name] = cipher.encrypt(self._existing.get(name) or _random()).decode()

    @property
    def texts(self) -> dict[str, str]:
        """Each secret as it would read in a text, by name."""
        texts = {
            name: value.decode(errors="ignore").strip() for name, value in self._values.items()
        }
        return {name: text for name, text in texts.items() if text}

    def redact(self, text: str) -> str:
        """Masks every secret in the text. A remote command's error may quote its input."""
        for name, secret in self.texts.items():
            text = text.replace(secret, f"<secret {name}>")
        return text

    @functools.cached_property
    def _values(self) -> dict[str, bytes]:
        if not self._stored:
            return {}
        cipher = self._cipher()
        try:
            return {name: cipher.decrypt(token) for name, token in self._stored["secrets"].items()}
        except (InvalidToken, TypeError, ValueError):
            raise self._damaged("a value does not decrypt") from None

    def _read(self) -> dict[str, Any]:
        try:
            stored: dict[str, Any] = json.loads(self.file.read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise self._damaged(str(error)) from None
        if isinstance(stored, dict) and stored.get("format", FORMAT) != FORMAT:
            raise RackwrightError(f"{self.file} is in a newer format", "upgrade rackwright")
        shape = {"format": int, "id": str, "key_id": str, "secrets": dict}
        if not isinstance(stored, dict) or any(
            not isinstance(stored.get(key), kind) for key, kind in shape.items()
        ):
            raise self._damaged(f"it should hold {', '.join(shape)}")
        return stored

    def _damaged(self, detail: str) -> DamagedVaultError:
        return DamagedVaultError(f"{self.file} is damaged: {detail}", "restore it from git")

    def _key_file_for(self, key_id: str) -> Path:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return self._chosen_key_file or config / "rackwright" / "keys" / f"{key_id}.key"

    def _cipher(self) -> Fernet:
        fix = f"copy the key there from the admin who first deployed, or set {KEY_VARIABLE}"
        if not self.key_file.is_file():
            raise RackwrightError(f"the key to {self.file} is not at {self.key_file}", fix)
        key = self.key_file.read_bytes().strip()
        if _key_id(key) != self._stored["key_id"]:
            raise RackwrightError(f"{self.key_file} is not the key to {self.file}", fix)
        return Fernet(key)

    def _create(self) -> dict[str, Any]:
        chosen = self._chosen_key_file
        if chosen and chosen.exists():
            key = chosen.read_bytes().strip()
            try:
                Fernet(key)
            except ValueError:
                raise RackwrightError(
                    f"{chosen} is not a rackwright key", "name a path where a new key can be made"
                ) from None
        else:
            key = Fernet.generate_key()
            key_file = self._key_file_for(_key_id(key))
            key_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(key_file, key.decode() + "\n", 0o600)
        return {"format": FORMAT, "id": secrets.token_hex(8), "key_id": _key_id(key), "secrets": {}}

    @contextmanager
    def _updating(self) -> Iterator[tuple[dict[str, str], Fernet]]:
        """Yields the encrypted values and their cipher under a lock, and then saves the values."""
        folder = os.open(self.file.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            self._stored = self._read() or self._create()
            yield self._stored["secrets"], self._cipher()
            write_atomically(self.file, json.dumps(self._stored, indent=2, sort_keys=True) + "\n")
            self.__dict__.pop("_values", None)
        finally:
            # Under pyinfra, gevent puts off closing a folder, and the next update would wait.
            fcntl.flock(folder, fcntl.LOCK_UN)
            os.close(folder)


def _random() -> bytes:
    return secrets.token_hex(32).encode()


def _key_id(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:16]
