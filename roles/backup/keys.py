"""The keys of a backup. All come from one stored secret, the same way each time."""

import base64

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from rackwright.rolekit.passwords import bytes_for

# Where the two check numbers lie in an unencrypted Ed25519 key; see OpenSSH's PROTOCOL.key.
_CHECK_AT = 98


def hmac_key(secret: bytes) -> str:
    """The key that signs about.json."""
    return bytes_for(secret, "rackwright backup 2 hmac").hex()


def identity(secret: bytes) -> bytes:
    """age's private key, in the form of an SSH key."""
    return _age_key(secret).private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())


def for_ssh(secret: bytes) -> dict[str, object]:
    """The head's login to an SSH host. A rebuilt head has the same one."""
    key = Ed25519PrivateKey.from_private_bytes(bytes_for(secret, "rackwright backup 2 ssh"))
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    return {"ssh_identity": _as_key_file(key), "ssh_login": f"restrict {public} rackwright-backup"}


def recipient(secret: bytes) -> str:
    """age's public key."""
    public = _age_key(secret).public_key()
    return public.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def for_making(secret: bytes, secrets_text: str) -> dict[str, object]:
    """The private part of a request for a backup."""
    sealing = {"key": hmac_key(secret), "recipient": recipient(secret), "secrets": secrets_text}
    return for_ssh(secret) | sealing


def _age_key(secret: bytes) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(bytes_for(secret, "rackwright backup 2 age"))


def _as_key_file(key: Ed25519PrivateKey) -> str:
    """The same text each time, so that a second deploy changes nothing."""
    lines = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).splitlines()
    blob = base64.b64decode(b"".join(lines[1:-1]))
    # The format repeats one random number, only to tell whether a passphrase was right.
    steady = blob[:_CHECK_AT] + bytes(8) + blob[_CHECK_AT + 8 :]
    return f"{lines[0].decode()}\n{base64.encodebytes(steady).decode()}{lines[-1].decode()}\n"
