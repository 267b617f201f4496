"""A context with no ledger behind it, for calling a handler or a check alone."""

from __future__ import annotations

import inspect
import json
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from semel.core import unannotated
from semel.core.codec import untyped_payload
from semel.core.errors import InvalidInput
from semel.core.intake import Draft, new_record
from semel.core.limits import ATTEMPTS, checked_count, checked_name
from semel.core.payload import Payload, masked
from semel.core.record import Record
from semel.host import Host
from semel.loops import run_inline
from semel.plans.declarations import REVERT_PREFIX
from semel.resources.model import Resource
from semel.runtime.action import Action, binding_of_action, definition_of
from semel.runtime.attempt import ENTERED_ONCE, Attempt, Interrupted
from semel.runtime.context import Context, Irreversible, context_state
from semel.runtime.definition import Definition
from semel.runtime.journal import Answer, Journal, Question
from semel.runtime.registry import Registry

T = TypeVar("T")


def context(
    action: Action[..., Any],
    key: str = "test",
    *,
    deps: Any = None,
    attempt: int = 1,
    actor: str | None = None,
    notes: Mapping[str, Any] | None = None,
    stop_requested: bool = False,
    check: bool = False,
    version: int | None = None,
    signals: Mapping[str, Sequence[Any]] | None = None,
) -> LoneContext:
    """What `action.handler` would be given under this key, or with `check`, its check.

    For a workflow, `signals` has the values that each name's receives get, and sleeps end at once.
    """
    if not isinstance(action, Action):
        raise InvalidInput(f"context takes an action first, not {type(action).__name__}")
    if not isinstance(notes, Mapping | None):
        raise InvalidInput(f"notes maps names to values, not {notes!r:.80}")
    definition, registry = definition_of(action), binding_of_action(action).registry
    host, terms = Host(), definition.terms
    app, name = registry.name, definition.renamed_from or action.name
    draft = Draft(host.new_id(), app, name, checked_name(key, "the key"), Payload("{}"), terms)
    record = new_record(draft, host.time())
    record.attempt = checked_count(attempt, "attempt", ATTEMPTS)
    record.actor = None if actor is None else checked_name(actor, "actor")
    noted = untyped_payload(dict(notes or {}), "notes")
    record.facts.notes = masked(noted.text, noted.secrets)
    ends_at = None if terms.workflow else host.monotonic() + terms.timeout
    lone = None if check else _LoneAttempt(definition, registry, record, stop_requested)
    ctx = LoneContext(record, deps, ends_at, host, lone)
    if not terms.workflow and (version is not None or signals is not None):
        raise InvalidInput(f"version and signals are for workflows, and {action.name} is not one")
    if version is not None:
        record.facts.accepted_version = checked_count(version, "version", terms.version)
    context_state(ctx).journal = _LoneJournal(signals or {})
    return ctx


class _LoneJournal(Journal):
    """Values are stored and read back as in a ledger, but nothing waits."""

    def __init__(self, signals: Mapping[str, Sequence[Any]]) -> None:
        if not isinstance(signals, Mapping) or not all(
            isinstance(values, list | tuple) for values in signals.values()
        ):
            raise InvalidInput(f"signals maps each name to a list of values, not {signals!r:.80}")
        self._signals = {name: deque(values) for name, values in signals.items()}
        self._answers, self._counts = {}, Counter()

    def block_on(self, work: Coroutine[Any, Any, T], method: str) -> T:
        return run_inline(work)

    async def _call(self, function: Callable[[], Any]) -> Any:
        return await value if inspect.isawaitable(value := function()) else value

    async def _answer(self, question: Question, why: str) -> Answer:
        value, name = question.value, question.signal
        if name is not None and question.accept and self._signals.get(name):
            sent = self._signals[name].popleft()
            value = question.accept(unannotated.stored(sent, "a signal", for_receiver=True))
        elif name is not None and question.seconds is None and question.date is None:
            raise InvalidInput(f"the workflow would wait for ever: give it the signal {name!r}")
        return Answer(0.0, 0, value)


class _LoneAttempt(Attempt):
    """Enforces the same rules on a handler as a real attempt does, but writes nothing."""

    def __init__(
        self, action: Definition, registry: Registry, record: Record, stop_requested: bool
    ) -> None:
        self.action, self.registry, self.record = action, registry, record
        self.stop_reason = "The test asked it to stop." if stop_requested else None

    async def note(self, notes: dict[str, Any]) -> None:
        """The context itself remembers them."""

    async def note_if_current(self, notes: dict[str, Any]) -> bool:
        return True

    async def record_entry(self) -> None:
        if self.entered or self.action.terms.workflow:
            raise InvalidInput(ENTERED_ONCE)

    def step_inside(self) -> None:
        if self.action.terms.prepares and self.stop_requested:
            raise Interrupted
        self.entered = True


class _LoneBlock(Irreversible):
    def __enter__(self) -> None:
        run_inline(self.__aenter__())


class LoneContext(Context):
    """`tracked` lists what the handler has given to `track`, as its revert would get it."""

    def __init__(
        self, record: Record, deps: Any, ends_at: float | None, host: Host, attempt: Attempt | None
    ) -> None:
        super().__init__(record, deps, ends_at, host, attempt)
        self.tracked: list[Resource] = []

    def note_sync(self, /, **facts: Any) -> None:
        run_inline(self.note(**facts))

    async def track(self, ref: str, /, *, stamp: str | None = None, **payload: Any) -> None:
        self.track_sync(ref, stamp=stamp, **payload)

    def track_sync(self, ref: str, /, *, stamp: str | None = None, **payload: Any) -> None:
        attempt = self._state.own_attempt("track")
        assert isinstance(attempt, _LoneAttempt)
        action = attempt.action
        if REVERT_PREFIX + action.name not in attempt.registry.actions:
            raise InvalidInput(
                f"{action.name} tracks a resource, so it needs a function under .revert"
            )
        stored = json.loads(untyped_payload(payload, "a resource's payload").text)
        ref = checked_name(ref, "a resource's ref")
        self.tracked.append(Resource(self._state.host.new_id(), ref, stamp or None, stored, None))

    def irreversible(self) -> Irreversible:
        return _LoneBlock(self._state.own_attempt("irreversible"))
