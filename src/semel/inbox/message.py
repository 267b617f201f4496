"""A message, and how it is kept as a command's arguments."""

from __future__ import annotations

import base64
import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal

from semel.core.limits import NAME_CHARS, storable
from semel.core.payload import Payload

# A larger body is kept apart from its command: see inbox/tables/bodies.py.
INLINE_BYTES = 64 * 1024
Storage = Literal["text", "base64", "apart", "dropped"]


@dataclass(frozen=True, slots=True)
class Message:
    """`id` is the provider's, the same on every delivery. `event` is its name for what occurred."""

    id: str
    body: bytes = field(repr=False)
    sender: str | None = None
    topic: str | None = None
    event: str | None = None

    def json(self) -> Any:
        return json.loads(self.body)


def as_name(value: object) -> str | None:
    """Text that fits a key or a lane. What must be cut or escaped to fit stays distinct."""
    if value is None or not (text := str(value)):
        return None
    if len(text) <= NAME_CHARS and storable(text) == text:
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{storable(text[:NAME_CHARS])[: NAME_CHARS - 33]}#{digest}"


def dig(document: Any, *path: str) -> str | None:
    """The text or whole number at this path, if there is one."""
    for step in path:
        document = document.get(step) if isinstance(document, dict) else None
    return str(document) if type(document) in (str, int) else None


def storage_of(body: bytes, max_bytes: int) -> tuple[Storage, str | None]:
    if len(body) > max_bytes:
        return "dropped", None
    if len(body) > INLINE_BYTES:
        return "apart", None
    try:
        return "text", body.decode()
    except UnicodeDecodeError:
        return "base64", base64.b64encode(body).decode()


def as_arguments(message: Message, kept: Storage, body: str | None) -> Payload:
    arguments = {
        "sender": as_name(message.sender),
        "topic": as_name(message.topic),
        "event": as_name(message.event),
        "size": len(message.body),
        "kept": kept,
        "body": body,
    }
    return Payload(json.dumps(arguments, separators=(",", ":"), ensure_ascii=False))
