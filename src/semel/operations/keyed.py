"""Requests that are applied once however often they are sent, such as an operator's controls.

Each is itself a keyed command, whose result is the answer to replay. The answer commits together
with the change, so the face passes in the functions that render it.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

from semel.core.errors import Error, InvalidInput, KeyConflict, Stale
from semel.core.intake import Draft, finished_record
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.terms import Terms
from semel.runtime.engine import Engine
from semel.store import rows
from semel.store.session import Session

T = TypeVar("T")
Json = dict[str, Any]

CONTROL_ACTION = "semel.control"
_TERMS = Terms(max_attempts=1)


class AnswerPruned(Error):
    """This request was answered, but its answer has been pruned. It was not applied again."""


class _Refused(Exception):
    """Takes the answer, and whom it is about, out of a transaction that is rolled back."""


class Answer(NamedTuple):
    status: int  # HTTP's
    body: Json
    replayed: bool = False


class KeyedRequest(NamedTuple):
    action: str
    key: str
    actor: str
    request: Json  # what a repeat must equal; it may hold secrets, so only its hash is stored
    shown: Json  # the command's arguments
    if_reused: str  # what to tell someone who sends another request under this key
    subject: str | None = None  # by default, that of the commands that its step locks

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.request, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class KeyedControl(Generic[T]):
    """What makes a control safe to repeat. `request` and `shown` are as in `KeyedRequest`."""

    action_id: str
    actor: str
    request: Json
    shown: Json
    render: Callable[[T], Answer]
    render_refusal: Callable[[Error], Answer]


async def apply_once(
    engine: Engine, keyed: KeyedRequest, step: Callable[[Session], Awaitable[Answer]]
) -> Answer:
    """Commit the step together with its answer. If it raises, neither is recorded."""
    identity = (engine.registry.name, keyed.action, keyed.key)
    own_id, fingerprint = engine.host.new_id(), keyed.fingerprint

    async def job(session: Session) -> Record:
        # Of two requests with one key, the second waits here and then finds the first's answer.
        await session.tx.lock([json.dumps(identity)])
        if earlier := (await rows.by_keys(session.tx, [identity])).get(identity):
            return earlier
        answer = await step(session)
        draft = Draft(
            own_id,
            *identity,
            Payload(json.dumps(keyed.shown)),
            _TERMS,
            keyed.actor,
            door={"request": fingerprint},
            subject=keyed.subject or session.subject(),  # the answer may quote that command
        )
        result = json.dumps({"status": answer.status, "body": answer.body})
        return (await session.insert([finished_record(draft, keyed.actor, result, session.now)]))[0]

    record = await engine.ledger.transact(job, repeatable=True)
    if record.facts.door.get("request", fingerprint) != fingerprint:  # erasing drops it
        raise KeyConflict(keyed.if_reused)
    if record.result is None:
        raise AnswerPruned
    return Answer(**json.loads(record.result), replayed=record.id != own_id)


async def control_once(
    engine: Engine, control: KeyedControl[T], step: Callable[[Session], Awaitable[T]]
) -> Answer:
    """A refusal is stored as the answer too, once all that the step had done is rolled back."""

    async def answer(session: Session) -> Answer:
        try:
            done = await step(session)
        except (InvalidInput, Stale) as error:
            raise _Refused(control.render_refusal(error), session.subject()) from None
        return control.render(done)

    key = control.action_id
    reused = f"the actionId {key!r} was already used for another request; nothing was changed"
    keyed = KeyedRequest(CONTROL_ACTION, key, control.actor, control.request, control.shown, reused)
    try:
        return await apply_once(engine, keyed, answer)
    except _Refused as refused:
        refusal, subject = refused.args

    async def refuse(session: Session) -> Any:
        return refusal

    return await apply_once(engine, keyed._replace(subject=subject), refuse)


async def follow_up_once(
    engine: Engine,
    control: KeyedControl[T],
    prepare: Callable[[], Awaitable[Callable[[Session], Awaitable[T]]]],
) -> Answer:
    """A second answer to a control, which replaces the first. `prepare` may take its time."""
    second = replace(control, action_id=f"{control.action_id}/outcome")  # no actionId has a slash
    identity = (engine.registry.name, CONTROL_ACTION, second.action_id)
    stored = await engine.ledger.read(lambda tx: rows.by_keys(tx, [identity]), quick=True)

    async def pruned_meanwhile(session: Session) -> T:
        raise AnswerPruned

    return await control_once(engine, second, pruned_meanwhile if stored else await prepare())
