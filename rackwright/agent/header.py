"""The "Managed by rackwright" line near the top of our files. No program acts on its wording."""

from __future__ import annotations

import hashlib
import re

# The line may follow a shebang or an XML declaration, and starts with any language's comment sign.
HEADER_LINE = r"\A((?:.*\n){0,3}?)([^\w\n]+Managed by rackwright)\b(.*)"


def apart_from_header(text: str) -> str:
    """The text with its header line cut down to the words that every header has."""
    return re.sub(HEADER_LINE, r"\1\2", text)


def digest_apart_from_header(data: bytes) -> str:
    """The SHA-256 of a file, which stays the same however its header line is worded."""
    # Latin-1 gives every byte a character of its own, so binary files pass unchanged.
    return hashlib.sha256(apart_from_header(data.decode("latin-1")).encode("latin-1")).hexdigest()
