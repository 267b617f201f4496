"""Names derived from a command's identity. Targets remember them, so they never change."""

import base64
import hashlib
import json

from semel.core.limits import NAME_CHARS

HOOK_PREFIX = "hook:"
PING_ACTION = "semel.ping"
UNDO_PREFIX = "semel.undo:"  # and an action's name make the name of its undo
UNDO_ACTION = "semel.undo"  # the workflow that runs undos


def token(app: str, action: str, key: str, generation: int) -> str:
    identity = json.dumps([app, action, key, generation], separators=(",", ":"))
    return text_digest(identity)


def tokens(app: str, action: str, key: str, generation: int) -> list[str]:
    """Every token that a command has had, the first one first."""
    return [token(app, action, key, earlier) for earlier in range(generation + 1)]


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def shortened(hex_digest: str) -> str:
    """Its first 72 bits, in 12 characters: what replaces an argument must take little room."""
    return base64.urlsafe_b64encode(bytes.fromhex(hex_digest[:18])).decode()


def child_key(action: str, key: str, name: str) -> str:
    """`action/key/name`. Escaping the outer parts keeps distinct triples distinct."""
    whole = f"{_escaped(action)}/{key}/{_escaped(name)}"
    if len(whole) <= NAME_CHARS:
        return whole
    return f"{whole[: NAME_CHARS - 33]}#{text_digest(whole)}"


def _escaped(part: str) -> str:
    return part.replace("%", "%25").replace("/", "%2F")
