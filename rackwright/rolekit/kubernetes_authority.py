"""Kubernetes's certificate authority. Each key is derived from one stored secret."""

import base64
import functools
from collections.abc import Callable
from datetime import date, datetime, time

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from rackwright.rolekit.passwords import bytes_for

# No client's name has a space, so none can get the authority's key.
ROOT = "rackwright authority"
_FIRST_DAY, _LAST_DAY = datetime(2000, 1, 1), date(2120, 1, 1)


def private_key(seed: bytes, name: str = ROOT) -> bytes:
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
    return _key(seed, name).private_bytes(*form, serialization.NoEncryption())


def root(seed: bytes) -> bytes:
    identifier = x509.SubjectKeyIdentifier.from_public_key(_key(seed, ROOT).public_key())
    signs_certificates = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        _builder(seed, ROOT, [], _LAST_DAY)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(signs_certificates, critical=True)
        .add_extension(identifier, critical=False)
    )
    return _signed(seed, builder)


def client(seed: bytes, name: str, group: str, last_day: date | None = None) -> bytes:
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    builder = _builder(seed, name, [group], last_day or _LAST_DAY)
    return _signed(seed, builder.add_extension(usage, critical=False))


_BY_NAME: dict[str, Callable[..., bytes]] = {
    "private_key": private_key,
    "root": root,
    "client": client,
}


@functools.cache
def encoded(seed: bytes, what: str, *arguments: object) -> bytes:
    """What the function named ``what`` returns, in base64, as a kubeconfig holds it."""
    return base64.b64encode(_BY_NAME[what](seed, *arguments))


def _builder(seed: bytes, name: str, groups: list[str], last_day: date) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=_name(ROOT, []),
        subject_name=_name(name, groups),
        public_key=_key(seed, name).public_key(),
        serial_number=1 + int.from_bytes(bytes_for(seed, f"serial {name}")[:16]),
        not_valid_before=_FIRST_DAY,
        not_valid_after=datetime.combine(last_day, time(23, 59, 59)),
    )


def _name(name: str, groups: list[str]) -> x509.Name:
    listed = [x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*listed, x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _signed(seed: bytes, builder: x509.CertificateBuilder) -> bytes:
    certificate = builder.sign(_key(seed, ROOT), hashes.SHA256(), ecdsa_deterministic=True)
    return certificate.public_bytes(serialization.Encoding.PEM)


@functools.cache
def _key(seed: bytes, name: str) -> ec.EllipticCurvePrivateKey:
    # 255 bits lie below the curve's order.
    number = int.from_bytes(bytes_for(seed, f"key {name}")) >> 1
    return ec.derive_private_key(number + 1, ec.SECP256R1())
