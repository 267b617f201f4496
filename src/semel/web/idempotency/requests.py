"""Derives a command's key and arguments from a request. Only digests of secrets are kept."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Mapping
from hashlib import sha256
from json.encoder import encode_basestring_ascii as quoted
from typing import NamedTuple

from semel import key_header
from semel.core.errors import InvalidInput
from semel.core.limits import NAME_CHARS
from semel.core.payload import Payload
from semel.middleware.requests import KeyedRequest
from semel.web.idempotency.responses import REQUEST_IDS

KEY = "idempotency-key"
CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-auth-token")
HEADERS_READ = frozenset(
    {KEY, "cookie", "content-type", "content-length", *CREDENTIALS, *REQUEST_IDS}
)

_DIGEST_CHARS = 32
_ROOM_FOR_KEY = NAME_CHARS - _DIGEST_CHARS - 1
_PATH_CHARS_SHOWN = 500
_BOUNDARY = re.compile(r'multipart/.*boundary="?([^";]+)', re.IGNORECASE)


class Request(NamedTuple):
    keyed: KeyedRequest
    headers: Mapping[str, str]  # those in HEADERS_READ


def parse_key(value: str) -> str:
    key = value.strip(" \t")
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput("Idempotency-Key must be one header of printable ASCII characters.")
    key = key_header.read(key.encode(), display_strings=False)
    if not 0 < len(key) <= NAME_CHARS:
        raise InvalidInput(
            f"Idempotency-Key must be 1 to {NAME_CHARS} characters, not {len(key):,}."
        )
    return key


def named_caller(answer: object) -> str:
    """Text for what `scope=` returned. Other types are refused, as their text may not be stable."""
    if answer is not None and not isinstance(answer, str | bytes | int | uuid.UUID):
        raise InvalidInput(
            f"scope= must return text, a number, a UUID or None, not {type(answer).__name__}"
        )
    return "scope" if answer is None else f"scope {answer!s}"


def identify(
    key: str,
    caller: str | None,
    line: tuple[str, str, bytes],
    headers: Mapping[str, str],
    body: bytes,
) -> Request:
    """`line` is the method, the path and the query. Without a `caller`, credentials name one."""
    method, path, query = line
    cookies = ""
    if caller is None:
        caller = "\n".join([f"{name}: {headers[name]}" for name in CREDENTIALS if name in headers])
        if not caller and "cookie" in headers:
            cookies = f',"cookies":{json.dumps(_cookie_digests(headers["cookie"]))}'
    if len(key) <= _ROOM_FOR_KEY:
        scoped = f"{key}@{_digest(caller)}"
    else:
        scoped = f"{key[:_ROOM_FOR_KEY]}#{_digest(json.dumps([key, caller]))}"
    if boundary := _BOUNDARY.match(headers.get("content-type", "")):
        # Clients draw a new boundary each time that they encode the same form.
        body = body.replace(b"--" + boundary[1].encode("latin-1"), b"--")
    fingerprint = sha256(f"{method} {quoted(path)} {len(query)} ".encode() + query)
    fingerprint.update(body)
    text = (
        f'{{"method":{quoted(method)},"path":{quoted(path[:_PATH_CHARS_SHOWN])},'
        f'"fingerprint":"{fingerprint.hexdigest()[:_DIGEST_CHARS]}"{cookies}}}'
    )
    return Request(KeyedRequest(scoped, Payload(text)), headers)


def _cookie_digests(header: str) -> list[str]:
    return sorted({_digest(cookie.strip()) for cookie in header.split(";") if cookie.strip()})


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_CHARS]
