"""What a correction changes, in words for the history."""

import json
from collections.abc import Sequence
from typing import Any

from semel.core.payload import MASK, Payload, plain, scrubbed, without_secrets
from semel.core.record import JsonPath, Record

_SHOWN_CHARS = 200  # of one value


def describe_changes(record: Record, args: Payload) -> str:
    """Each changed value, old and new. What is a secret in either is masked in both."""
    secrets = [*record.facts.secret_args, *args.secrets]

    def shown(value: Any, path: JsonPath) -> str:
        if value is ...:
            return "(pruned)" if record.args is None else "(none)"
        text = json.dumps(_masked(value, path, secrets), ensure_ascii=False)
        text = scrubbed(without_secrets(text, record), args.text, args.secrets)
        return text if len(text) <= _SHOWN_CHARS else f"{text[: _SHOWN_CHARS - 1]}…"

    return "; ".join(
        f"{'.'.join(map(str, path))} from {shown(old, path)} to {shown(new, path)}"
        for path, old, new in _differences(
            plain(record.args or "{}"), plain(args.text), [], secrets
        )
    )


def _differences(
    old: Any, new: Any, path: JsonPath, secrets: Sequence[JsonPath]
) -> list[tuple[JsonPath, Any, Any]]:
    """By the smallest parts that differ, so that no change is cut off by a long value."""
    if path not in secrets:
        if isinstance(old, list) and isinstance(new, list):
            old, new = dict(enumerate(old)), dict(enumerate(new))
        if isinstance(old, dict) and isinstance(new, dict):
            parts = ((old.get(key, ...), new.get(key, ...), [*path, key]) for key in old | new)
            return [found for part in parts for found in _differences(*part, secrets)]
    return [] if type(old) is type(new) and old == new else [(path, old, new)]


def _masked(value: Any, path: JsonPath, secrets: Sequence[JsonPath]) -> Any:
    below = [secret for secret in secrets if secret[: len(path)] == path]
    if not below or value is None:
        return value
    if path in below or not isinstance(value, dict | list):
        return MASK
    if isinstance(value, list):
        return [_masked(item, [*path, n], below) for n, item in enumerate(value)]
    return {key: _masked(item, [*path, key], below) for key, item in value.items()}
