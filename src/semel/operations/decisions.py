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
from semel.operations.keyed import Answer, KeyedControl, control_once
from semel.runtime import deciding, signatures
from semel.runtime.engine import Engine
from semel.store import workers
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


async def decide(engine: Engine, command: str, decision: Decision, by: Signature) -> Command:
    return await deciding.decide(engine, lambda s: _apply(s, engine, command, decision, by))


async def decide_once(
    engine: Engine, keyed: KeyedControl[Decided], command: str, decision: Decision, by: Signature
) -> Answer:
    async def step(session: Session) -> Decided:
        record = await _apply(session, engine, command, decision, by)
        known = await workers.read_all(session.tx, record.app)
        return Decided(record, any(worker.serves(record.action) for worker in known))

    return await control_once(engine, keyed, step)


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
        case Cancel(final):
            return await deciding.cancel(session, engine, command, by, final=final)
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
