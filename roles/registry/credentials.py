"""Every password and the TLS key come from one stored secret, the same way each time."""

import datetime
import functools
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from rackwright.rolekit.passwords import bcrypt_hash, bytes_for, registry_password


@functools.cache
def htpasswd(seed: bytes, users: tuple[str, ...]) -> bytes:
    lines = []
    for user in users:
        # bcrypt's lowest cost is enough: these passwords are 160 random bits, and each request has
        # to check one.
        hashed = bcrypt_hash(registry_password(seed, user), bytes_for(seed, f"salt {user}"), 4)
        lines.append(user.encode() + b":" + hashed + b"\n")
    return b"".join(lines)


def private_key(seed: bytes) -> bytes:
    return _key(seed).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@functools.cache
def certificate(seed: bytes, host: str, address: str | None) -> bytes:
    """The registry's self-signed certificate.

    It is not a certificate authority, so trusting it vouches for this one server and nothing else.
    """
    key = _key(seed)
    names: list[x509.GeneralName] = [x509.DNSName(host)]
    if address:
        names.append(x509.IPAddress(ipaddress.ip_address(address)))
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    signed = (
        x509.CertificateBuilder(subject, subject, key.public_key(), serial_number=1)
        .not_valid_before(datetime.datetime(2020, 1, 1))
        .not_valid_after(datetime.datetime(2120, 1, 1))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, None)
    )
    return signed.public_bytes(serialization.Encoding.PEM)


def _key(seed: bytes) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(bytes_for(seed, "tls key"))
