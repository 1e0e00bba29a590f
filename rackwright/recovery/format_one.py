"""Opens the payload of a format 1 backup, which `openssl enc -aes-256-ctr -pbkdf2` encrypted."""

import hashlib
import hmac
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from rackwright.rolekit.passwords import bytes_for


def decrypt(payload: Path, signature: str, secret: bytes, target: Path) -> None:
    """Raises ValueError if the payload is not the one that was signed."""
    password = bytes_for(secret, "rackwright backup").hex().encode()
    found = hmac.new(password, digestmod="sha256")
    with payload.open("rb") as source:
        while chunk := source.read(2**20):
            found.update(chunk)
        if not hmac.compare_digest(found.hexdigest(), signature):
            raise ValueError("the HMAC differs")
        source.seek(len(b"Salted__"))
        derived = hashlib.pbkdf2_hmac("sha256", password, source.read(8), 10_000, 48)
        cipher = Cipher(algorithms.AES(derived[:32]), modes.CTR(derived[32:])).decryptor()
        with target.open("wb") as plain:
            while chunk := source.read(2**20):
                plain.write(cipher.update(chunk))
