"""A request as a command, and what a repeat of it must match."""

from __future__ import annotations

import json
from typing import NamedTuple

from semel.core.attempts import AttemptResult, Outcome
from semel.core.limits import DURATION_SECONDS, cut_reason
from semel.core.payload import Payload, digests
from semel.core.record import Record
from semel.core.rule import State, Stop
from semel.core.terms import Terms

ACTION = "semel.request"
# The longest timeout there is: a handler is given up only when its process or its lease is gone.
TERMS = Terms(timeout=DURATION_SECONDS, max_attempts=1, secret_result=True)


class KeyedRequest(NamedTuple):
    key: str  # of the command: the client's key within its caller's scope
    args: Payload  # the method, the path, a fingerprint, and perhaps the digests of cookies


def difference(request: KeyedRequest, record: Record) -> str | None:
    """How the request differs from the one that holds its key, or None if it is a repeat."""
    if record.args == request.args.text or record.facts.any_args:
        return None
    if record.args is None:  # pruned, and the response with it
        ours, theirs = digests(request.args.text), record.facts.digests or {}
    else:
        ours, theirs = json.loads(request.args.text), json.loads(record.args)
    if ours["fingerprint"] != theirs.get("fingerprint"):
        return "another method, path, query or body"
    # Cookies change between a request and its retry, so a scope made of them would let it run
    # twice. They may be credentials all the same, so a repeat must bring those of the original.
    if record.args is not None and not set(theirs.get("cookies", ())) <= {*ours.get("cookies", ())}:
        return "other cookies"
    return None


def may_run_again(request: KeyedRequest, record: Record) -> bool:
    """Whether nothing has happened under the key, or an operator has forced one more attempt."""
    if record.live or record.state not in (State.FAILED, State.PENDING):
        return False
    return not record.facts.doubts or difference(request, record) is None


def nothing(reason: str, code: str | None = None) -> AttemptResult:
    """The result of a handler that did nothing. It leaves the key free for the next request."""
    return AttemptResult(Outcome.NOTHING, reason, code=code and cut_reason(code), stop=Stop.REFUSED)
