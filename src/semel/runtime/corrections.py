"""A person's corrections to a command's arguments."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from semel.core.codec import untyped_payload
from semel.core.errors import InvalidInput
from semel.core.payload import Payload
from semel.core.record import Record

if TYPE_CHECKING:
    from semel.runtime.engine import Engine


def corrected(engine: Engine, record: Record, args: Mapping[str, Any]) -> Payload | None:
    """The stored arguments with these laid over them, or None if that changes nothing."""
    if not isinstance(args, Mapping):
        raise InvalidInput("args must be a mapping from parameter names to values")
    stored = json.loads(record.args or "{}")
    if action := engine.action_of(record):
        kept = {name: stored[name] for name in stored if name in action._codec.parameters}
        with contextlib.suppress(ValueError):
            kept = action._codec.arguments.load(record.args or "")
        payload, _ = action._codec.encode_args({**kept, **args})
    else:
        if record.args is not None and (strangers := sorted(args.keys() - stored.keys())):
            raise InvalidInput(f"{record.action} has no argument {', '.join(strangers)}")
        payload = untyped_payload({**stored, **args}, "args")
        # Without the types, an argument that held a secret is treated as one throughout.
        paths = [path[:1] if path[0] in args else path for path in record.facts.secret_args]
        payload = payload._replace(secrets=[*payload.secrets, *(paths if stored else [])])
    if record.args is not None and json.loads(payload.text) == stored:
        return None
    passed = None if record.passed is None else {*record.passed.split(","), *args} - {""}
    return payload._replace(passed=None if passed is None else ",".join(sorted(passed)))
