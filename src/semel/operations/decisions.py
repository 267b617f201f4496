"""An operator's decisions about one command."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from semel.core.command import Command
from semel.core.decisions import Signature, dismiss
from semel.core.payload import plain
from semel.core.record import Record
from semel.core.signals import Verdict
from semel.core.undoing import is_failed_undo
from semel.inbox.tables import letters
from semel.operations import cancelling
from semel.operations.keyed import Answer, KeyedControl, control_once, follow_up_once
from semel.runtime import deciding, signatures
from semel.runtime.engine import Engine
from semel.store import workers
from semel.store.ledger import Job
from semel.store.session import Session

# Takes an argument's name, the text that was typed for it, its stored value, and the kinds of
# value that its type allows, if the ledger knows them.
ArgumentParser = Callable[[str, str, Any, set[str] | None], Any]


@dataclass(frozen=True)
class Retry:
    force: bool = False
    args: Mapping[str, Any] | None = None  # corrections


@dataclass(frozen=True)
class RetryWithText:
    """A retry whose corrections were typed, and can be parsed only beside the stored values."""

    force: bool
    texts: Mapping[str, str]
    parse: ArgumentParser


@dataclass(frozen=True)
class Resolve:
    verdict: Verdict
    retry: bool = False


@dataclass(frozen=True)
class Cancel:
    final: bool = True  # or else a later retry lifts it
    interrupt: bool = False


class Approve:
    """Let a held command run."""


class Undo:
    """Its answer is the workflow that does the undoing."""


class Dismiss:
    """Take a dead letter or a failed undo off the list of what waits for a person."""


Decision = Retry | RetryWithText | Resolve | Cancel | Approve | Undo | Dismiss


class Decided(NamedTuple):
    record: Record
    has_worker: bool  # whether a live worker serves its action
    stopping: cancelling.Stopping | None = None  # of a cancel


async def decide(engine: Engine, command: str, decision: Decision, by: Signature) -> Command:
    return await deciding.decide(engine, lambda s: _apply(s, engine, command, decision, by))


async def decide_once(
    engine: Engine,
    keyed: KeyedControl[Decided],
    command: str,
    decision: Decision,
    by: Signature,
    *,
    attempt: int | None = None,
    stopping_in: Callable[[Answer], cancelling.Stopping | None],
) -> Answer:
    """`stopping_in` reads back from a stored answer what `keyed.render` put there."""

    async def step(session: Session) -> Decided:
        await cancelling.require_attempt(session, engine, command, by, attempt)
        if not isinstance(decision, Cancel):
            return await _decided(session, await _apply(session, engine, command, decision, by))
        called_off = await cancelling.call_off(
            session, engine, command, by, final=decision.final, interrupt=decision.interrupt
        )
        return await _decided(session, *called_off)

    answer = await control_once(engine, keyed, step)
    ordered = stopping_in(answer) if isinstance(decision, Cancel) and decision.interrupt else None
    if ordered is None or not ordered.running:
        return answer

    # The order had to be committed before a worker could obey it, so its outcome is stored apart.
    async def outcome() -> Job[Decided]:
        stopping = await cancelling.see_through(engine, ordered)

        async def look(session: Session) -> Decided:
            return await _decided(session, await session.get(command), stopping)

        return look

    return (await follow_up_once(engine, keyed, outcome))._replace(replayed=answer.replayed)


async def _decided(
    session: Session, record: Record, stopping: cancelling.Stopping | None = None
) -> Decided:
    known = await workers.read_all(session.tx, record.app)
    return Decided(record, any(worker.serves(record.action) for worker in known), stopping)


async def _apply(
    session: Session, engine: Engine, command: str, decision: Decision, by: Signature
) -> Record:
    match decision:
        case Retry(force, args):
            return await deciding.retry(session, engine, command, by, force=force, args=args)
        case RetryWithText(force):
            args = await _parsed(session, command, decision) if decision.texts else None
            return await deciding.retry(session, engine, command, by, force=force, args=args)
        case Resolve(verdict, retry):
            return await deciding.resolve(session, engine, command, verdict, by, then_retry=retry)
        case Cancel(final, interrupt):
            off = cancelling.call_off(
                session, engine, command, by, final=final, interrupt=interrupt
            )
            return (await off)[0]
        case Approve():
            return await deciding.approve(session, engine, command, by)
        case Undo():
            return await deciding.undo(session, engine, command, by)
        case Dismiss() if is_failed_undo(await session.get(command)):
            record = await deciding.lock_for_decision(session, engine, command, by)
            dismiss(record, by, session.now)
            return record
        case Dismiss():
            return await letters.dismiss(session, engine, command, by)


async def _parsed(session: Session, command: str, retry: RetryWithText) -> dict[str, Any]:
    record = await session.get(command)
    known, stored = await signatures.read(session.tx, record), plain(record.args or "{}")
    return {
        name: retry.parse(name, text, stored.get(name), known and known.arguments.kinds([name]))
        for name, text in retry.texts.items()
    }
