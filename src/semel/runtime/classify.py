"""Turns what a handler did into evidence: happened, nothing or unknown."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import traceback
from typing import Any

from semel.core import answers, errors
from semel.core.attempts import AttemptResult, Outcome
from semel.core.codec import Codec
from semel.core.durations import spoken
from semel.core.limits import NAME_CHARS, storable
from semel.core.payload import Payload
from semel.core.record import INTERRUPTED
from semel.core.rule import Stop
from semel.core.signals import Refused, ResultLost, Retry, Unknown, Unsettled, UnsettledForNow
from semel.runtime.attempt import Attempt, Interrupted
from semel.runtime.invoke import describe

log = logging.getLogger("semel")


def stored_result(
    codec: Codec, value: Any, *, from_outside: bool = False
) -> tuple[Payload | None, str | None]:
    """The result, or what is left of it and why. The effect has happened either way."""
    try:
        return (codec.encode_given_result if from_outside else codec.encode_result)(value), None
    except Exception as error:  # a user's serializer may raise anything
        remains = None if from_outside else codec.remains_of_result(value)
        return remains, f"The result could not be stored: {error}"


def overdue_reason(timeout: float) -> str:
    return f"No answer within the timeout of {spoken(timeout)}."


def of_value(attempt: Attempt, value: Any) -> AttemptResult:
    result, why = stored_result(attempt.action.codec, value)
    if log.isEnabledFor(logging.DEBUG):
        attempt.log(logging.DEBUG, "happened")
    return AttemptResult(Outcome.HAPPENED, why and attempt.scrubbed(why), result)


def of_error(attempt: Attempt, error: BaseException, *, started: bool) -> AttemptResult:
    """Logged too, and without the command's secrets."""
    if isinstance(error, ResultLost) and not attempt.action.terms.workflow:
        attempt.log(logging.WARNING, f"happened: {attempt.scrubbed(str(error))!r}")
        return AttemptResult(Outcome.HAPPENED, attempt.scrubbed(str(error)))
    if started:
        news = _of_handler_error(attempt, error)
    else:
        reason = f"Before the handler started: {describe(error)}"
        news = AttemptResult(Outcome.NOTHING, reason, delay=attempt.backoff())
    if attempt.cut_off and news.outcome is Outcome.UNKNOWN:
        news.code = INTERRUPTED
    news.reason = news.reason and attempt.scrubbed(news.reason)
    news.code = news.code and attempt.scrubbed(news.code)[:NAME_CHARS]
    expected = not isinstance(error, Exception) or type(error).__module__.startswith("semel.")
    level = logging.INFO if expected and news.outcome is Outcome.NOTHING else logging.WARNING
    if level == logging.INFO and attempt.record.facts.silent:  # its handler does its own logging
        level = logging.DEBUG
    if log.isEnabledFor(level):
        trace = "" if expected else "\n" + "".join(traceback.format_exception(error)).rstrip()
        what = "did nothing" if news.outcome is Outcome.NOTHING else "has an unknown outcome"
        attempt.log(level, f"{what}: {news.reason!r}{attempt.scrubbed(trace)}")
    return news


def _of_handler_error(attempt: Attempt, error: BaseException) -> AttemptResult:
    declared = attempt.action.declared
    reason = _reason(attempt, error)
    if declared.terms.workflow:
        if news := _of_workflow_error(error, reason):
            return news
    elif isinstance(error, Unknown):
        return AttemptResult(Outcome.UNKNOWN, reason, stop=Stop.UNKNOWN)
    elif attempt.may_have_acted or isinstance(error, Unsettled):
        asked = error.after if isinstance(error, UnsettledForNow) else 0.0
        return AttemptResult(Outcome.UNKNOWN, reason, delay=max(attempt.backoff(), asked))
    if isinstance(error, Retry) and error.after is not None:
        with contextlib.suppress(errors.InvalidInput):  # a subclass may have set it to anything
            delay = Retry(after=error.after).after or 0.0
            return AttemptResult(Outcome.NOTHING, reason, delay=delay, refund=True)
    if isinstance(error, Refused):
        code = None if error.code is None else storable(str(error.code))
        return AttemptResult(Outcome.NOTHING, reason, code=code, stop=Stop.REFUSED)
    if not isinstance(error, Retry) and _is_refusal(error, declared.refuse_on, declared.retry_on):
        return AttemptResult(Outcome.NOTHING, reason, stop=Stop.REFUSED)
    if attempt.harmless_so_far and _was_stopped_cleanly(attempt, error):
        return AttemptResult(Outcome.NOTHING, reason, refund=True)
    did_nothing = attempt.harmless_so_far or isinstance(error, (Retry, *declared.retry_on))
    return AttemptResult(
        Outcome.NOTHING if did_nothing else Outcome.UNKNOWN, reason, delay=attempt.backoff()
    )


def _is_refusal(
    error: BaseException,
    refuse_on: tuple[type[Exception], ...],
    retry_on: tuple[type[Exception], ...],
) -> bool:
    """Where both lists fit, the one that names the closer class decides."""
    if not isinstance(error, refuse_on):
        return False
    return next((c for c in type(error).__mro__ if c in refuse_on + retry_on), None) not in retry_on


def _was_stopped_cleanly(attempt: Attempt, error: BaseException) -> bool:
    if isinstance(error, errors.ShuttingDown):
        return True
    return attempt.stop_requested and not attempt.overdue and not isinstance(error, Exception)


def _of_workflow_error(error: BaseException, reason: str) -> AttemptResult | None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Interrupted) and error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, errors.Unavailable | errors.ShuttingDown):
        delay = 1.0 if isinstance(error, errors.Unavailable) else 0.0
        return AttemptResult(Outcome.NOTHING, reason, delay=delay, refund=True)
    if isinstance(error, answers.CommandError):
        child = error.command
        return AttemptResult(
            Outcome.NOTHING, str(error), None, child.code, Stop.REFUSED, culprit=child.id
        )
    if isinstance(error, errors.Error | Unknown):  # the same pass would only meet it again
        return AttemptResult(Outcome.NOTHING, reason, stop=Stop.REFUSED)
    return None


def _reason(attempt: Attempt, error: BaseException) -> str:
    if isinstance(error, Retry | Refused | Unknown | Unsettled):
        return str(error.reason or type(error).__name__)
    if isinstance(error, asyncio.CancelledError | Interrupted):
        if attempt.overdue:
            return overdue_reason(attempt.action.terms.timeout)
        if attempt.stop_reason and attempt.harmless_so_far:
            return attempt.stop_reason
        if attempt.cut_off:
            return "It was interrupted in its effect."
        if attempt.stop_reason:  # an earlier cancel's reason would claim that nothing had begun
            return "Its worker was shutting down, and cut it off in its effect."
    return describe(error)
