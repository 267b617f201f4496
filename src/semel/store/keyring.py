"""A process's encryption keys."""

from __future__ import annotations

import base64
import binascii
import hashlib
import os
import re
import secrets
from collections.abc import Mapping, Sequence

from semel import extras
from semel.core.encrypted import PREFIX
from semel.core.errors import InvalidInput

VARIABLE = "SEMEL_ENCRYPTION_KEYS"
SHORTEST_KEY_CHARS = 32
MOST_KEYS = 16
_ID_CHARS = 8
_NONCE_BYTES = 12


def new_key() -> str:
    return secrets.token_urlsafe(32)


def key_id_of(encrypted: str) -> str:
    return encrypted[len(PREFIX) : len(PREFIX) + _ID_CHARS]


class Keyring:
    """AES-256-GCM-SIV, which stays safe for any number of values under one key."""

    def __init__(self, keys: Sequence[str], place: str) -> None:
        extras.require("Encryption", "encryption", "cryptography")
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

        if not 0 < len(keys) <= MOST_KEYS:
            raise InvalidInput(f"{place} must have 1 to {MOST_KEYS} keys, not {len(keys)}")
        self._invalid = InvalidTag
        self._ciphers = {}
        for number, key in enumerate(keys, 1):
            if len(key) < SHORTEST_KEY_CHARS:
                raise InvalidInput(
                    f"{place}: key {number} has under {SHORTEST_KEY_CHARS} characters; make one "
                    "with `semel encrypt --new-key`"
                )
            material = hashlib.sha256(f"semel key {key}".encode(errors="surrogateescape")).digest()
            self._ciphers[hashlib.sha256(material).hexdigest()[:_ID_CHARS]] = AESGCMSIV(material)
        self.ids = list(self._ciphers)

    def __repr__(self) -> str:
        return f"<Keyring {', '.join(self.ids)}>"

    def writer_among(self, known: Mapping[str, bool]) -> str | None:
        """The first that the ledger knows, and if possible one that is not being rotated out."""
        usable = [id for id in self.ids if id in known]
        return next((id for id in usable if known[id]), usable[0] if usable else None)

    def encrypt(self, id: str, text: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        # The library refuses an empty message, so each begins with one more byte.
        body = nonce + self._ciphers[id].encrypt(nonce, b"1" + text.encode(), None)
        return f"{PREFIX}{id}:{binascii.b2a_base64(body, newline=False).decode()}"

    def decrypt(self, text: str) -> str:
        """The text as it came, if no key here opens it."""
        if (cipher := self._ciphers.get(key_id_of(text))) is None:
            return text
        try:
            body = base64.b64decode(text[len(PREFIX) + _ID_CHARS + 1 :])
            return cipher.decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], None)[1:].decode()
        except (self._invalid, ValueError):
            return text


def keyring_of(given: str | Sequence[str] | None) -> Keyring | None:
    """From `App(encryption_keys=)`, or else from the environment."""
    place, keys = (
        ("encryption_keys", given) if given is not None else (VARIABLE, os.getenv(VARIABLE))
    )
    if given is None and not keys:
        return None
    return Keyring(re.findall(r"[^\s,]+", keys) if isinstance(keys, str) else keys or (), place)
