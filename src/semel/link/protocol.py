"""The wire of docs/reference/bridge.md: its version, limits, kinds of frame, and their encoding."""

import json
from typing import Any, TypeGuard

Frame = dict[str, Any]

PROTOCOL = 1
BRIDGE_PORT = 7788
HTTP_PORT = 7789
TOKEN_VARIABLE = "SEMEL_LINK_TOKEN"
PROTOCOL_HEADER = "Semel-Link-Protocol"

FRAME_BYTES = 256 * 1024
NAME_CHARS = 255
KEY_SECONDS = 3_600.0
PAIRING_SECONDS = 10.0

HELLO = "server.hello"
WELCOME = "link.welcome"
REJECTED = "link.rejected"
COMMAND = "link.command"
STATE = "link.state"
AUDIT = "admin.audit"

# A bridge's answers to a command.
OK = "bridge.ok"
REFUSED = "bridge.refused"
UNKNOWN = "bridge.unknown"
BUSY = "bridge.busy"
FULL = "bridge.full"
WRONG_BOOT = "bridge.wrongBoot"
REFUSAL_STATUSES = (400, 403, 404, 422)

# The sidecar's own answers.
INVALID = "link.invalid"
UNAUTHORIZED = "link.unauthorized"
OVERLOADED = "link.overloaded"
NOT_CONNECTED = "link.notConnected"
NO_REPLY = "link.noReply"


def encode(frame: Frame) -> bytes:
    """One line, or a ValueError that says why there can be none."""
    try:
        line = json.dumps(frame, allow_nan=False, separators=(",", ":")).encode() + b"\n"
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if len(line) > FRAME_BYTES:
        raise ValueError(f"its {len(line):,} bytes are over the limit of {FRAME_BYTES:,}")
    return line


def decode(line: bytes | str) -> Frame:
    try:
        frame = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(frame, dict):
        raise ValueError("it is not a JSON object")
    return frame


def is_name(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and 0 < len(value) <= NAME_CHARS


def is_event(kind: object) -> bool:
    return is_name(kind) and kind != HELLO and not kind.startswith(("link.", "bridge."))


def fault_in_command(frame: Frame) -> str | None:
    for field in ("name", "idempotencyKey", "bootId", "actor"):
        if not is_name(frame.get(field)) and (field == "name" or frame.get(field) is not None):
            return f"{field} must be text of 1 to {NAME_CHARS} characters"
    return None if isinstance(frame.get("args", {}), dict) else "args must be an object"


def mismatch(ours: str, theirs: str, version: object) -> str | None:
    """Why two halves cannot pair, if they cannot."""
    if type(version) is int and version == PROTOCOL:
        return None
    return f"the {theirs} speaks protocol {version!r:.20} and the {ours} protocol {PROTOCOL}"
