"""What a handler's ending proves, and what a command's state means for a request."""

from __future__ import annotations

import json
import logging
from collections.abc import Collection, Iterable
from typing import NamedTuple

from semel.core.attempts import AttemptResult, Outcome
from semel.core.record import Record
from semel.core.rule import State
from semel.core.signals import Refused, Retry
from semel.middleware.requests import difference, nothing
from semel.web.idempotency import responses
from semel.web.idempotency.requests import Request
from semel.web.idempotency.responses import REPLAYED, Header, Response, problem

log = logging.getLogger("semel")

RETRY_AFTER_SECONDS = 1

_OUTCOME_HEADER = "idempotency-outcome"
_OUTCOME_WORDS = {"nothing": Outcome.NOTHING, "unknown": Outcome.UNKNOWN}


class Head(NamedTuple):
    """The start of a handler's response, and what it says about the effect."""

    status: int
    headers: list[Header]
    outcome: Outcome
    doubt_declared: bool  # by the outcome header, and not just by a 500 that a framework sent


class Ending(NamedTuple):
    result: AttemptResult
    instead: Response | None = None  # given to the client in place of the handler's response


def read_head(status: int, headers: Iterable[Header], release_on: Collection[int]) -> Head:
    # Frameworks turn an exception into a 500 before any middleware around them can see it.
    outcome = Outcome.UNKNOWN if status == 500 else Outcome.HAPPENED
    if status in release_on:
        outcome = Outcome.NOTHING
    kept, doubt_declared = [], False
    for header in headers:
        if header[0].lower() == _OUTCOME_HEADER:
            outcome = _OUTCOME_WORDS.get(header[1].strip().lower(), Outcome.UNKNOWN)
            doubt_declared = outcome is Outcome.UNKNOWN
        else:
            kept.append(header)
    return Head(status, kept, outcome, doubt_declared)


def of_response(command: str, head: Head, body: bytes | None) -> Ending:
    """`body` is None if it was too large to keep."""
    if head.outcome is Outcome.HAPPENED:
        if body is None:
            reason = f"The handler answered {head.status}, with a response too large to keep."
            return Ending(AttemptResult(Outcome.HAPPENED, reason))
        result = responses.stored(Response(head.status, head.headers, body))
        return Ending(AttemptResult(Outcome.HAPPENED, None, result))
    reason = f"The handler answered {head.status}."
    if head.outcome is Outcome.NOTHING:
        return Ending(nothing(reason, str(head.status)))
    return Ending(AttemptResult(Outcome.UNKNOWN, reason), in_doubt(command))


def of_error(command: str, error: BaseException | None) -> Ending:
    """Without an `error`, the handler returned before its response was complete."""
    if isinstance(error, Refused):
        refusal = problem(400, "refused", error.reason or "It was refused.", code=error.code)
        return Ending(nothing("The handler refused it.", error.code), refusal)
    if isinstance(error, Retry):
        after = RETRY_AFTER_SECONDS if error.after is None else error.after
        later = problem(503, "unavailable", error.reason or "Try later.", retry_after=after)
        return Ending(nothing("The handler asked for a retry."), later)
    return unknown(command, error)


def unknown(command: str, error: BaseException | None) -> Ending:
    # Only the type: the message may quote the request's body.
    what = f"raised {type(error).__name__}" if error else "gave no complete response"
    log.error("the handler of the request %s %s; it is in doubt", command, what, exc_info=error)
    return Ending(AttemptResult(Outcome.UNKNOWN, f"The handler {what}."), in_doubt(command))


def answer(request: Request, record: Record, busy_status: int) -> Response:
    """For a request that does not get to run."""
    command = record.id
    if record.state == State.CANCELLED:
        detail = "An operator called this request off, and it did not happen."
        return problem(403, "cancelled", detail, command=command)
    did_nothing = record.state in (State.FAILED, State.PENDING) and not record.facts.doubts
    if not did_nothing and (what := difference(request.keyed, record)):
        return problem(422, "key-conflict", f"This Idempotency-Key was used with {what}.")
    if record.state == State.IN_DOUBT:
        return _as_replay(in_doubt(command))
    if record.state != State.SUCCEEDED:
        detail = "A request with this Idempotency-Key is still being handled."
        return problem(
            busy_status, "still-running", detail, retry_after=RETRY_AFTER_SECONDS, command=command
        )
    if (result := json.loads(record.result or "null")) is None:
        detail = "This request was carried out, but its response is not available."
        return _as_replay(problem(410, "result-unavailable", detail, command=command))
    return responses.replayed(result, request.headers)


def in_doubt(command: str) -> Response:
    detail = (
        "This request is in doubt: it may have taken effect. Do not send it under a new key. "
        "This key gets the outcome once an operator has resolved it."
    )
    return problem(500, "in-doubt", detail, title="Request in doubt", command=command)


def unavailable(why: str) -> Response:
    detail = f"{why} Send the request again with the same Idempotency-Key."
    return problem(503, "unavailable", detail, retry_after=RETRY_AFTER_SECONDS)


def _as_replay(response: Response) -> Response:
    return response._replace(headers=[*response.headers, REPLAYED])
