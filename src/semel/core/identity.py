"""Names derived from a command's identity. Targets remember them, so they never change."""

import hashlib
import json

from semel.core.limits import NAME_CHARS

HOOK_PREFIX = "hook:"
INBOX_PREFIX = "inbox:"
PING_ACTION = "semel.ping"


def token(app: str, action: str, key: str, generation: int) -> str:
    identity = json.dumps([app, action, key, generation], separators=(",", ":"))
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


def child_key(action: str, key: str, name: str) -> str:
    """`action/key/name`. Escaping the outer parts keeps distinct triples distinct."""
    whole = f"{_escaped(action)}/{key}/{_escaped(name)}"
    if len(whole) <= NAME_CHARS:
        return whole
    return f"{whole[: NAME_CHARS - 33]}#{hashlib.sha256(whole.encode()).hexdigest()[:32]}"


def _escaped(part: str) -> str:
    return part.replace("%", "%25").replace("/", "%2F")
