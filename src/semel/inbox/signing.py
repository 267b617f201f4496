"""Peers' Ed25519 keys, and RFC 9421 signatures made with them. A key's id is its public half."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from semel.core.errors import InvalidInput, missing_extra
from semel.inbox.intake import Unverified
from semel.inbox.source import Headers

try:
    import http_message_signatures as rfc9421
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric import ed25519
    from http_message_signatures.algorithms import ED25519
    from http_message_signatures.exceptions import HTTPMessageSignaturesException
    from http_message_signatures.resolvers import MappingKeyResolver
except ModuleNotFoundError:
    raise missing_extra("A standby", "inbox") from None

_PREFIX = "ed25519:"
_TAG = "semel-marker"
_STATUS_TAG = b"semel-status\n"  # so that no signed status can pass for a signed request
_MAX_AGE = timedelta(minutes=4)
_CLOCK_SKEW = timedelta(minutes=1)
# Proxies rewrite the host and the path, so the body names the recipient instead.
_COVERED = ("@method", "content-digest")


@dataclass
class _Request:
    headers: dict[str, str]
    method: str = "POST"
    url: str = "http://peer.invalid/"  # the library wants one, though none of it is covered


def new_keys() -> tuple[str, str]:
    """The private key and the public one."""
    key = ed25519.Ed25519PrivateKey.generate()
    return _as_text(key.private_bytes_raw()), _as_text(key.public_key().public_bytes_raw())


def _as_text(raw: bytes) -> str:
    return _PREFIX + base64.urlsafe_b64encode(raw).decode().rstrip("=")


def _as_bytes(key: str) -> bytes:
    return base64.urlsafe_b64decode(key.removeprefix(_PREFIX) + "=")


def checked_public_key(key: str) -> str:
    if not re.fullmatch(rf"{_PREFIX}[\w-]{{43}}", key.strip(), re.ASCII):
        raise InvalidInput(
            f"a peer's key is {_PREFIX} and 43 characters, as `semel peer init` printed it there"
        )
    return _as_text(_as_bytes(key.strip()))


def signed_headers(body: bytes, private_key: str, public_key: str) -> dict[str, str]:
    key = ed25519.Ed25519PrivateKey.from_private_bytes(_as_bytes(private_key))
    keys = MappingKeyResolver(public_keys={}, private_keys={public_key: key})
    request = _Request({"Content-Type": "application/json"})
    rfc9421.HTTPMessageSigner(signature_algorithm=ED25519, key_resolver=keys).sign(
        request,
        key_id=public_key,
        tag=_TAG,
        label="semel",
        covered_component_ids=_COVERED,
        body=body,
    )
    return request.headers


def signer_of(headers: Headers, body: bytes, trusted: Iterable[str]) -> str:
    """Which of these public keys signed this request, and recently."""
    public = {key: ed25519.Ed25519PublicKey.from_public_bytes(_as_bytes(key)) for key in trusted}
    verifier = rfc9421.HTTPMessageVerifier(
        signature_algorithm=ED25519,
        key_resolver=MappingKeyResolver(public_keys=public, private_keys={}),
    )
    verifier.max_clock_skew = _CLOCK_SKEW
    try:
        found = verifier.verify(
            _Request(dict(headers)),
            max_age=_MAX_AGE,
            expect_tag=_TAG,
            require_components=_COVERED,
            body=body,
        )
    except HTTPMessageSignaturesException:
        raise Unverified(
            "the signature is missing, wrong, over five minutes old, or not a trusted peer's"
        ) from None
    return str(found[0].parameters["keyid"])


def sign_status(text: str, private_key: str) -> str:
    key = ed25519.Ed25519PrivateKey.from_private_bytes(_as_bytes(private_key))
    return base64.b64encode(key.sign(_STATUS_TAG + text.encode())).decode()


def has_signed_status(text: str, signature: str, public_key: str) -> bool:
    key = ed25519.Ed25519PublicKey.from_public_bytes(_as_bytes(public_key))
    try:
        key.verify(base64.b64decode(signature), _STATUS_TAG + text.encode())
    except (InvalidSignature, ValueError):
        return False
    return True
