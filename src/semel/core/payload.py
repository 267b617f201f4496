"""Arguments and results as stored: JSON text, and where in it the secrets are."""

import base64
import contextlib
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from semel.core.errors import InvalidInput
from semel.core.limits import NESTING, PAYLOAD_BYTES
from semel.core.record import JsonPath, Record

MASK = "**********"
_SHORTEST_PART = 4  # of a secret list or mapping; shorter ones would mask ordinary words
# Pydantic quotes a long input by its two ends, which no spelling of a secret would match.
_CUT_INPUT = re.compile(r"(?<=input_value=).{1,25}\.\.\..{1,24}(?=, input_type=)")


class Payload(NamedTuple):
    text: str
    secrets: Sequence[JsonPath] = ()
    passed: str | None = None  # the names that the caller gave, comma-separated, if not all


def checked_text(encoded: bytes, what: str, most_bytes: int = PAYLOAD_BYTES) -> str:
    if len(encoded) > most_bytes:
        raise InvalidInput(f"{what}: {len(encoded):,} bytes is over the limit of {most_bytes:,}")
    if len(encoded) > 2 * NESTING and encoded.count(b"[") + encoded.count(b"{") > NESTING:
        level, depth = [json.loads(encoded)], 0
        while level := [node for node in level if isinstance(node, dict | list)]:
            if (depth := depth + 1) > NESTING:
                raise InvalidInput(f"{what}: nested deeper than the limit of {NESTING}")
            level = [v for n in level for v in (n.values() if isinstance(n, dict) else n)]
    return encoded.decode()


def masked(text: str, secrets: Sequence[JsonPath]) -> Any:
    """The JSON value, fit to be shown."""
    root = [json.loads(text)]
    for holder, step in _places(root, secrets):
        holder[step] = MASK
    return root[0]


def scrubbed(message: str, text: str | None, secrets: Sequence[JsonPath]) -> str:
    """The message without the payload's secrets, which exceptions like to quote."""
    if text is not None and secrets:
        message = _CUT_INPUT.sub(MASK, message)
        found = (holder[step] for holder, step in _places([json.loads(text)], secrets))
        spellings = {spelling for secret in found for spelling in _spellings(secret) if spelling}
        for spelling in sorted(spellings, key=len, reverse=True):  # one may be part of another
            message = message.replace(spelling, MASK)
    return message


def without_secrets(message: str, record: Record) -> str:
    return scrubbed(message, record.args, record.facts.secret_args)


def _spellings(value: Any) -> Iterator[str]:
    secret = str(value)
    yield from (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1])
    yield from (quote(secret), quote(secret, safe=""), quote_plus(secret))
    with contextlib.suppress(ValueError):  # secret bytes are stored as base64
        yield repr(base64.b64decode(secret, b"-_", validate=True))[2:-1]
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            if not isinstance(part, bool | None) and len(str(part)) >= _SHORTEST_PART:
                yield from _spellings(part)


def _places(root: list[Any], paths: Sequence[JsonPath]) -> Iterator[tuple[Any, str | int]]:
    for path in paths:
        steps: JsonPath = [0, *path]
        holder: Any = root
        for step in steps[:-1]:
            holder = holder[step]
        yield holder, steps[-1]


def digests(text: str) -> dict[str, str]:
    """A fingerprint of each argument, by which a repeat is compared once they are pruned."""
    return {
        name: hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
        for name, value in json.loads(text).items()
    }
