"""The keys of a backup. All come from one stored secret, the same way each time."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from rackwright.passwords import bytes_for


def hmac_key(secret: bytes) -> str:
    """Signs about.json."""
    return bytes_for(secret, "rackwright backup 2 hmac").hex()


def identity(secret: bytes) -> bytes:
    """age's private key, in the form of an SSH key."""
    return _age_key(secret).private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())


def recipient(secret: bytes) -> str:
    """age's public key."""
    public = _age_key(secret).public_key()
    return public.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def for_making(secret: bytes, secrets_text: str) -> dict[str, object]:
    """The private part of a request for a backup."""
    return {"key": hmac_key(secret), "recipient": recipient(secret), "secrets": secrets_text}


def _age_key(secret: bytes) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(bytes_for(secret, "rackwright backup 2 age"))
