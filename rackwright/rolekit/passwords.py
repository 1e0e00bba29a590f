"""Passwords for web services, and configuration files that hold them."""

import base64
import functools
import hashlib
import hmac
import json
import re

from rackwright.rolekit.resources import Content, Secret
from rackwright.rolekit.templates import HEADER

# The password of Prometheus and Alertmanager.
MONITORING = Secret("monitoring_password")
# The password of the exporters. A node knows only its hash.
EXPORTERS = Secret("exporter_password")
REGISTRY_SEED = "registry_seed"
_TO_BCRYPT_ALPHABET = bytes.maketrans(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    b"./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789",
)


@functools.cache
def bcrypt_hash(password: bytes, salt: bytes, cost: int) -> bytes:
    """Hashes with a given salt, not a random one, so that a second deploy changes nothing."""
    import bcrypt

    letters = base64.b64encode(salt[:16])[:22].translate(_TO_BCRYPT_ALPHABET)
    return bcrypt.hashpw(password, b"$2b$%02d$" % cost + letters)


def bytes_for(seed: bytes, purpose: str) -> bytes:
    """Derives 32 bytes for one purpose from a stored secret. They are the same each time."""
    return hmac.digest(seed, purpose.encode(), "sha256")


def registry_password(seed: bytes, user: str) -> bytes:
    return bytes_for(seed, f"password {user}")[:20].hex().encode()


def registry_login(user: str) -> Secret:
    return Secret(REGISTRY_SEED, derive=lambda seed: registry_password(seed, user))


def web_config(cluster_name: str, password: Secret) -> Content:
    """Makes any of Prometheus's programs ask for the user admin and this password."""
    salt = hashlib.sha256(f"{cluster_name} {password.name}".encode()).digest()
    hashed = Secret(password.name, derive=lambda value: bcrypt_hash(value, salt, 8))
    return (HEADER + "basic_auth_users: {admin: '", hashed, "'}\n")


def basic_auth(password: Secret) -> dict[str, object]:
    return {"username": "admin", "password": password}


def as_json(config: object) -> Content:
    """JSON, which is also YAML, in which a Secret may stand for any string."""
    secrets: list[Secret] = []

    def mark(secret: Secret) -> str:
        derive = secret.derive or bytes
        secrets.append(Secret(secret.name, secret.generated, lambda value: _quoted(derive(value))))
        return "\0"  # no text in an inventory can hold it

    first, *rest = re.split(r'"\\u0000"', json.dumps(config, indent=1, default=mark) + "\n")
    return (first, *(part for pair in zip(secrets, rest, strict=True) for part in pair))


def as_yaml(config: object) -> Content:
    """Like `as_json`, with the header line that a program which reads YAML allows."""
    return (HEADER, *as_json(config))


def _quoted(value: bytes) -> bytes:
    return json.dumps(value.decode(errors="replace"), ensure_ascii=False).encode()
