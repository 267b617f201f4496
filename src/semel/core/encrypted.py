"""How an encrypted value looks to a process that lacks its key. It can still be kept and moved."""

import re
from typing import Any

# No JSON begins so. The key's id follows, then a colon and base64.
PREFIX = "\x1eencrypted:"
PLACEHOLDER = "(encrypted)"
_ANYWHERE = re.compile(r"(\x1e|\\u001e)encrypted:[0-9a-f]{8}:[A-Za-z0-9+/=]*")


def is_encrypted(text: str | None) -> bool:
    return text is not None and text.startswith(PREFIX)


def shown(text: str | None) -> str | None:
    return PLACEHOLDER if is_encrypted(text) else text


def with_placeholders(text: str) -> str:
    return _ANYWHERE.sub(PLACEHOLDER, text)


def shown_members(members: dict[str, Any]) -> dict[str, Any]:
    """Of a JSON object, which is encrypted as `{PREFIX: value}`."""
    return {} if PREFIX in members else dict(members)
