"""A decision made once. It is itself a keyed command, whose result is the answer to replay."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from starlette.responses import Response

from semel.core.errors import InvalidInput, KeyConflict, Stale
from semel.core.intake import Draft, finished_record
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.terms import Terms
from semel.runtime.engine import Engine
from semel.store import rows
from semel.store.session import Session
from semel.web.api.failures import AnswerPruned, problem_of, problem_response
from semel.web.api.wire import json_response

CONTROL_ACTION = "semel.control"
_TERMS = Terms(max_attempts=1)


class Answer(NamedTuple):
    status: int
    body: dict[str, Any]


class Decision(NamedTuple):
    action: str
    key: str
    actor: str
    request: dict[str, Any]  # what a repeat must equal; it may hold secrets, so is not stored
    shown: dict[str, Any]  # the command's arguments
    if_reused: str  # what to tell someone who sends another request under this key

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.request, sort_keys=True).encode()).hexdigest()


async def decide_once(
    engine: Engine, decision: Decision, step: Callable[[Session], Awaitable[Answer]]
) -> Response:
    """Commit the step together with its answer. If it raises, neither is recorded."""
    identity = (engine.registry.name, decision.action, decision.key)
    own_id, fingerprint = engine.host.new_id(), decision.fingerprint

    async def job(session: Session) -> Record:
        # Of two requests with one key, the second waits here and then finds the first's answer.
        await session.tx.lock([json.dumps(identity)])
        if earlier := (await rows.by_keys(session.tx, [identity])).get(identity):
            return earlier
        answer = await step(session)
        draft = Draft(
            own_id,
            *identity,
            Payload(json.dumps(decision.shown)),
            _TERMS,
            decision.actor,
            door={"request": fingerprint},
        )
        record = finished_record(draft, decision.actor, json.dumps(answer._asdict()), session.now)
        return (await session.insert([record]))[0]

    record = await engine.ledger.transact(job, repeatable=True)
    if record.facts.door.get("request") != fingerprint:
        raise KeyConflict(decision.if_reused)
    if record.result is None:
        raise AnswerPruned
    status, body = Answer(**json.loads(record.result))
    headers = {} if record.id == own_id else {"Idempotent-Replayed": "true"}
    return json_response(body, status, headers) if status < 400 else problem_response(body, headers)


async def control_once(
    engine: Engine,
    actor: str,
    action_id: str,
    step: Callable[[Session], Awaitable[dict[str, Any]]],
    *,
    request: dict[str, Any],
    shown: dict[str, Any],
) -> Response:
    """An operator's control. A refusal is its answer too, so a step refuses before it writes."""

    async def answer(session: Session) -> Answer:
        try:
            return Answer(200, {**await step(session), "actionId": action_id})
        except (InvalidInput, Stale) as refusal:
            problem = problem_of(refusal, actionId=action_id)
            return Answer(problem["status"], problem)

    reused = f"the actionId {action_id!r} was already used for another request; nothing was changed"
    decision = Decision(CONTROL_ACTION, action_id, actor, request, shown, reused)
    return await decide_once(engine, decision, answer)
