"""One call to a target, and what its failure says about the attempt as a whole.

`Retry` and `Refused` assert that the whole attempt did nothing, while a connector knows only about
its own call. So every connector words its failures here, where the attempt's other calls are known.
"""

from __future__ import annotations

import contextlib
import inspect
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from semel.core import attempts
from semel.core.errors import Error, InvalidInput
from semel.core.payload import MASK
from semel.core.signals import Refused, Retry, Unknown, Unsettled, UnsettledForNow
from semel.kernel import Change, context_state, describe

if TYPE_CHECKING:
    from semel.kernel import Attempt, Context

GIVEN_UP = "not retried, because a repeat could act twice"
EXPLANATION_CHARS = 1_000
# A wait that the target asks for spends no attempt, so without a floor "0" would be a busy loop.
SHORTEST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 86_400.0
_WORKFLOW_READ_SECONDS = 30.0
# A call ends before its attempt does, or the deadline would turn "never connected" into a doubt.
_MARGIN_SECONDS = 1.0
_MARGIN_SHARE = 0.1
_CREDENTIAL = re.compile("auth|cookie|key|secret|token", re.IGNORECASE)
_SHORTEST_SECRET_CHARS = 4  # masking a shorter one would garble every reason

# For each running attempt, the target of the call that had its effect, or may have had it.
_effects: weakref.WeakKeyDictionary[Attempt, str] = weakref.WeakKeyDictionary()
# The effect that the code now running may carry out through another connector.
_delegated: ContextVar[Call | None] = ContextVar("semel_delegated", default=None)


def credentials_in(fields: Mapping[str, object]) -> list[str]:
    """What a target must not echo into a reason: of `Bearer abc`, the `abc`."""
    found = (value for name, value in fields.items() if _CREDENTIAL.search(str(name)))
    return [str(value).rpartition(" ")[2] for value in found]


def cause_of(error: BaseException) -> str:
    if isinstance(error, TimeoutError) and not error.args:
        return "the action's timeout ran out"
    return str(error) if isinstance(error, InvalidInput | Unsettled) else describe(error)


class Call:
    """`effect` is True for the attempt's effect, and False for a call that cannot act.

    None is for a call that should not act but might, such as a GET: it may be one of many, yet if
    it does not come back, the outcome is unknown.
    """

    def __init__(
        self, ctx: Context, target: str, effect: bool | None, secrets: Iterable[str | None] = ()
    ) -> None:
        self._ctx = ctx
        self.attempt = attempt = context_state(ctx).attempt
        self._target = target
        self._secrets = [s for s in secrets if s and len(s) >= _SHORTEST_SECRET_CHARS]
        self._is_the_effect = False
        cannot_act = attempt is None or attempt.harmless_so_far
        self.is_read = effect is False or (effect is None and cannot_act)
        if effect:
            self._become_the_effect()
        left = context_state(ctx).seconds_left()
        left = _WORKFLOW_READ_SECONDS if left is None else left
        self.seconds = left - min(_MARGIN_SECONDS, left * _MARGIN_SHARE)
        if self.seconds <= 0:
            raise self.retry("not sent, as the deadline had passed")

    def _become_the_effect(self) -> None:
        attempt = self.attempt
        if attempt is None:
            raise self.refused("not sent, as a check only asks")
        if attempt.action.terms.workflow:
            raise self.refused("not sent, as a workflow has no effect of its own; use a child")
        if attempt.harmless_so_far:
            raise self.refused("not sent, as the effect belongs inside ctx.irreversible()")
        outer = _delegated.get()
        if outer is not None and outer.attempt is attempt:
            outer.rule_out()
        if attempt in _effects:
            raise Unknown(
                self.reason(
                    f"not sent, as an action has one effect and {_effects[attempt]} came first; "
                    "make each a child of a workflow"
                )
            )
        _effects[attempt] = self._target
        self._is_the_effect = True

    @contextlib.contextmanager
    def delegating(self) -> Iterator[None]:
        """Let code inside the block send this effect through another connector."""
        former = _delegated.set(self)
        try:
            yield
        finally:
            _delegated.reset(former)
            # The user's code may also have acted without a connector. So this call still counts as
            # the effect, even if a connector inside it found that its own request did nothing.
            if self.attempt is not None and self.attempt not in _effects:
                _effects[self.attempt], self._is_the_effect = self._target, True

    def rule_out(self) -> None:
        """This call has not acted, so another may be the attempt's effect."""
        if self.attempt is not None and self._is_the_effect:
            self._is_the_effect = False
            del _effects[self.attempt]

    async def is_accepted_by(self, sort: Callable[[Any], Any] | None, answer: object) -> bool:
        """Ask the user's `sort` function. If it has a bug, the outcome stays unknown."""
        try:
            verdict = sort and sort(answer)
            return bool(await verdict if inspect.isawaitable(verdict) else verdict)
        except (Retry, Refused) as signal:
            raise self.did_nothing(signal) from None
        except Unknown:
            raise
        except Exception as error:
            why = f"it answered, but sort failed: {cause_of(error)}"
            raise self.unknown(why, transient=False) from error

    def reason(self, why: str) -> str:
        # Masked before it is cut, as half a secret would no longer be recognised.
        for secret in self._secrets:
            why = why.replace(secret, MASK).replace(quote(secret, safe=""), MASK)
        if len(why) > EXPLANATION_CHARS:
            why = why[:EXPLANATION_CHARS] + "…"
        return f"{self._target}: {' '.join(why.split())}"

    def retry(self, why: str, after: float | None = None) -> Exception:
        return self.did_nothing(Retry(self.reason(why), _bounded(after)))

    def refused(self, why: str, code: str | int | None = None) -> Exception:
        return self.did_nothing(Refused(self.reason(why), code))

    def did_nothing(self, signal: Retry | Refused) -> Exception:
        """What to raise. If an earlier call of this attempt may have acted, that is "unknown"."""
        attempt = self.attempt
        self.rule_out()
        if attempt is None or attempt not in _effects:
            return signal
        return Unsettled(f"{signal.reason}; but before it, {_effects[attempt]} may have acted")

    def unknown(self, why: str, *, transient: bool = True, after: float | None = None) -> Exception:
        """`transient` says that the trouble is of a kind that another try might get past."""
        if self.is_read:
            return self.retry(why, after)
        given_up = transient and self._gives_up_a_retry()
        reason = self.reason(why) + (f"; {GIVEN_UP}" if given_up else "")
        wait = _bounded(after)
        return Unsettled(reason) if wait is None else UnsettledForNow(reason, wait)

    def _gives_up_a_retry(self) -> bool:
        record = context_state(self._ctx).record
        return (
            not (record.terms.window or record.terms.resend)
            and record.spent < record.terms.max_attempts
        )

    def in_flight(self, why: str, after: float | None) -> Exception:
        """The target is still working on an earlier attempt."""
        why = f"{why}; the first request with this token is still in flight"
        if context_state(self._ctx).record.facts.doubts:
            return self.retry(why, after)
        # The ledger knows of no such attempt. So one was ruled out too soon, or a gateway sent this
        # one twice, and either way the effect may happen.
        return self.unknown(why, transient=False, after=after)

    @property
    def token_may_have_arrived(self) -> bool:
        facts = context_state(self._ctx).record.facts
        return facts.token_doubted and bool(facts.doubts or facts.cleared)

    async def keep_token(self) -> None:
        """The target may hold a request under this token, so a retry must not bring a new one."""
        if self.is_read or (attempt := self.attempt) is None:
            return
        generation = attempt.record.generation

        op = Change(attempt.record.id, lambda record, now: attempts.keep_token(record, generation))
        try:
            await attempt.ledger.perform(op, attempt.permit)
        except Error as error:
            why = f"it may know this token, and the ledger could not note that: {error}"
            raise self.unknown(why, transient=False) from None


def _bounded(wait: float | None) -> float | None:
    return None if wait is None else min(max(wait, SHORTEST_WAIT_SECONDS), LONGEST_WAIT_SECONDS)
