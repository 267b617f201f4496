"""Arguments and results as stored: their text, and where in it the secrets are.

The text's first line is the JSON that people see. A second line, if there is one, is a JSON object
with what the first cannot say, such as time zones. docs/contributing/architecture.md lists its
members.
"""

import base64
import contextlib
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from semel.core.encrypted import is_encrypted
from semel.core.errors import InvalidInput
from semel.core.identity import shortened
from semel.core.limits import NESTING, PAYLOAD_BYTES
from semel.core.record import LOST, JsonPath, Record

MASK = "**********"
_SECOND_LINE_BYTES = 8 * PAYLOAD_BYTES
_BY_VALUE = ""  # among the digests; no parameter has this name
_SHORTEST_PART = 4  # of a secret list or mapping; shorter ones would mask ordinary words
# Pydantic quotes a long input by its two ends, which no spelling of a secret would match.
_CUT_INPUT = re.compile(r"(?<=input_value=).{1,25}\.\.\..{1,24}(?=, input_type=)")
# Made once: `json.dumps` with options builds a new encoder at each call.
_in_key_order = json.JSONEncoder(sort_keys=True).encode
compact_json = json.JSONEncoder(separators=(",", ":")).encode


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


def joined(text: str, rest: dict[str, Any], what: str) -> str:
    line = compact_json(rest)
    if len(line) > _SECOND_LINE_BYTES:
        raise InvalidInput(
            f"{what}: what JSON cannot say of it is over the limit of {_SECOND_LINE_BYTES:,} bytes"
        )
    return f"{text}\n{line}"


def split(text: str) -> tuple[str, dict[str, Any]]:
    first, _, second = text.partition("\n")
    return first, json.loads(second) if second else {}


def plain(text: str) -> Any:
    """The JSON value, with its secrets."""
    if is_encrypted(text):
        raise InvalidInput(
            "the ledger is encrypted, and this process has no key for this value;"
            " set SEMEL_ENCRYPTION_KEYS"
        )
    return json.loads(text.partition("\n")[0])


def is_lost(text: str) -> bool:
    """Whether this is only as much of a result as could be stored."""
    return text.endswith(LOST)


def for_client(text: str) -> dict[str, Any] | None:
    """The second line of a result as a viewer may have it, or None if it holds hidden data."""
    rest = split(text)[1]
    shown: dict[str, Any] | None = rest.get("remote", rest)
    return shown


def values_at(text: str, paths: Sequence[JsonPath]) -> list[Any]:
    return [holder[step] for holder, step in _places([plain(text)], paths)] if paths else []


def masked(text: str, secrets: Sequence[JsonPath]) -> Any:
    """The JSON value, fit to be shown."""
    root = [plain(text)]
    for holder, step in _places(root, secrets):
        holder[step] = MASK
    return root[0]


def scrubbed(message: str, text: str | None, secrets: Sequence[JsonPath]) -> str:
    """The message without the payload's secrets, which exceptions like to quote."""
    if text is not None and (secrets or '"secrets":' in text.partition("\n")[2]):
        message = _CUT_INPUT.sub(MASK, message)
        found = [*values_at(text, secrets), *split(text)[1].get("secrets", ())]
        spellings = {spelling for secret in found for spelling in _spellings(secret) if spelling}
        for spelling in sorted(spellings, key=len, reverse=True):  # one may be part of another
            message = message.replace(spelling, MASK)
    return message


def without_secrets(message: str, record: Record) -> str:
    return scrubbed(message, record.args, record.facts.secret_args)


def secrets_of(record: Record) -> list[Any]:
    """Every secret among its arguments and in its result."""
    whole: list[JsonPath] = [[]] if record.terms.secret_result else []
    stored = (
        (record.args, record.facts.secret_args),
        (record.result, whole or record.facts.secret_results),
    )
    return [
        secret
        for text, paths in stored
        if text is not None
        for secret in (*values_at(text, paths), *split(text)[1].get("secrets", ()))
    ]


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


def digest(value: Any) -> str:
    return shortened(hashlib.sha256(_in_key_order(value).encode()).hexdigest())


def digests(text: str) -> dict[str, str]:
    """A fingerprint of each argument, by which a repeat is compared once they are pruned."""
    found = {name: digest(value) for name, value in plain(text).items()}
    if by_value := split(text)[1].get("digests"):
        found[_BY_VALUE] = compact_json(by_value)
    return found


def kept_digests(kept: dict[str, str]) -> tuple[dict[str, str], dict[str, list[Any]]]:
    """Those of each argument's JSON, and those of its value where it has several spellings."""
    written = dict(kept)
    return written, json.loads(written.pop(_BY_VALUE, "{}"))
