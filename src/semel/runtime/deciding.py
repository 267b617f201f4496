"""People's decisions. Each is a step in a session, so a door can store its own rows beside it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from semel.core import decisions, parking
from semel.core.approval import Demand
from semel.core.command import Command
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotAllowed, NotFound
from semel.core.limits import checked_id, checked_name, cut_reason
from semel.core.record import Record
from semel.core.rule import State, Stop
from semel.core.signals import DidNotHappen, Happened, Verdict
from semel.runtime import corrections, reading, recovery
from semel.runtime.app_ledger import AppLedger
from semel.runtime.workflow import gives_result
from semel.store import audit, family, marks, policy, relatives, repairs, rows, undoing, workers
from semel.store.database import Tx
from semel.store.extensions import EXTENSIONS
from semel.store.ledger import Job
from semel.store.session import Session


def signature(actor: str | None, note: str | None, version: int | None) -> Signature:
    if version is not None and (isinstance(version, bool) or not isinstance(version, int)):
        raise InvalidInput(f"version must be a whole number, not {version!r:.80}")
    actor = None if actor is None else checked_name(actor, "actor")
    return Signature(actor, cut_reason(str(note)) if note else None, version)


async def decide(engine: AppLedger, step: Job[Record]) -> Command:
    """Commit one decision by itself."""
    return await reading.full_view(engine, await engine.ledger.transact(step))


async def lock_for_decision(
    session: Session, engine: AppLedger, command: str, by: Signature
) -> Record:
    """Lock a command, and refuse if what the person saw of it may be out of date."""
    await _require_no_lost_commits(session, engine)
    record = await session.get(checked_id(command))
    if engine.scope not in (None, record.app):
        raise NotFound(f"the command {command} belongs to the app {record.app!r}")
    if by.version not in (None, record.version):
        (with_history,) = await rows.with_stories(session.tx, [copy.copy(record)])
        decisions.require_version(with_history, by)
    if record.live:  # its worker may have died with no other there to notice
        await recovery.recover_one(session, engine, record)
    return record


async def _require_no_lost_commits(session: Session, engine: AppLedger) -> None:
    """An older copy shows as pending what has run since, so a cancel would deny a real effect."""
    ledger = engine.ledger
    own = ledger.marks.last if ledger.marks else None
    for mark in (own, ledger.mark_left_here()):
        if mark is not None and await marks.is_ahead(session.tx, mark):
            raise NotAllowed(
                f"the ledger at {ledger.label} has lost commits, so what it shows may have run "
                "since; run `semel restored`, and look at the command again"
            )


async def resolve(
    session: Session,
    engine: AppLedger,
    command: str,
    verdict: Verdict,
    by: Signature,
    *,
    then_retry: bool = False,
) -> Record:
    if not isinstance(verdict, Happened | DidNotHappen):
        raise InvalidInput("resolve takes semel.Happened(result) or semel.DidNotHappen()")
    if not isinstance(then_retry, bool):
        raise InvalidInput(f"retry must be true or false, not {then_retry!r:.80}")
    if then_retry and isinstance(verdict, Happened):
        raise InvalidInput("a command that happened cannot be retried, so leave out retry")
    record = await lock_for_decision(session, engine, command, by)
    if isinstance(verdict, DidNotHappen):
        decisions.resolve_absent(record, by, session.now)
        if then_retry:  # nothing is written in between, so no workflow or hook sees a failure
            await retry(session, engine, command, Signature(by.actor, by.note))
        return record
    result, why = None, None
    try:
        result = await corrections.given_result(session, engine, record, verdict.result)
    except InvalidInput:
        if verdict.result is not None:
            raise
        why = "It was resolved as happened, with no result given."
    if result is not None and verdict.result is not None and _awaits_result(engine, record):
        decisions.supply_result(record, result, by, session.now)
    else:
        decisions.resolve_happened(record, result, why, by, session.now)
    return record


def _awaits_result(engine: AppLedger, record: Record) -> bool:
    """Whether it succeeded, but no caller can have been given a result."""
    if record.state != State.SUCCEEDED or record.args is None:
        return False
    if action := engine.action_of(record):
        return not gives_result(action, record)
    # Without the types, "no result" was stored as null, and a parked workflow shows a misfit.
    said_none = record.facts.confirmed and record.result == "null"
    return record.lacks_result or said_none or bool(record.facts.waiters)


async def retry(
    session: Session,
    engine: AppLedger,
    command: str,
    by: Signature,
    *,
    force: bool = False,
    args: Mapping[str, Any] | None = None,
) -> Record:
    record = await lock_for_decision(session, engine, command, by)
    corrected = None if args is None else await corrections.corrected(session, engine, record, args)
    demand = Demand()
    if corrected is not None:
        demand = await corrections.approval_needed(session, engine, record, corrected)
    await repairs.retry(session, record, by, force=force, args=corrected, demand=demand)
    return record


async def cancel(
    session: Session, engine: AppLedger, command: str, by: Signature, *, final: bool = True
) -> Record:
    """Unless `final`, a stop that a retry lifts."""
    record = await lock_for_decision(session, engine, command, by)
    for extension in EXTENSIONS:
        extension.check_cancel(record)
    stop = Stop.CANCELLED if final else Stop.STOPPED
    await undoing.step_out_of_line(session, record)
    decisions.call_off(record, stop, by, session.now)
    await family.call_off_descendants(session, record, stop, Signature(by.actor, by.note))
    return record


async def approve(session: Session, engine: AppLedger, command: str, by: Signature) -> Record:
    record = await lock_for_decision(session, engine, command, by)
    if record.state != State.HELD:  # the person may mean a step of it that was corrected
        for step in await relatives.steps_below(session, record):
            if step.state == State.HELD:
                raise NotAllowed(
                    f"{decisions.named(record)} is {record.state}, not held for approval; its "
                    f"step {decisions.named(step)} is, with the id {step.id}"
                )
    decisions.approve(record, by, session.now)
    return record


async def undo(session: Session, engine: AppLedger, command: str, by: Signature) -> Record:
    record = await lock_for_decision(session, engine, command, by)
    return await repairs.order_undo(session, record, Signature(by.actor, by.note))


async def set_paused(session: Session, app: str, action: str, paused: bool, by: Signature) -> bool:
    """Whether that changed anything."""
    tx, stored = session.tx, session.policy.stored_name(app, action)
    if paused:
        changed = await policy.pause(tx, policy.Pause(app, stored, session.now, by.actor, by.note))
    else:
        changed = await policy.resume(tx, app, stored)
        session.made_due = True
    if changed:
        await audit.add(tx, session.now, app, "paused" if paused else "resumed", by, stored)
    return changed


async def pause(engine: AppLedger, app: str, action: str, by: Signature) -> bool:
    transact = engine.ledger.transact
    return await transact(lambda s: set_paused(s, app, action, True, by), repeatable=True)


async def resume(engine: AppLedger, app: str, action: str, by: Signature | None = None) -> bool:
    transact, by = engine.ledger.transact, by or Signature()
    return await transact(lambda s: set_paused(s, app, action, False, by), repeatable=True)


async def known_action(engine: AppLedger, name: str) -> str:
    """Refuse a name that neither app nor ledger knows: pausing a typo would stop nothing."""
    app, stored = engine.registry.name, engine.stored_name(checked_name(name, "the action's name"))

    async def is_in_ledger(tx: Tx) -> bool:
        served = any(stored in worker.actions for worker in await workers.read_all(tx, app))
        return served or await policy.has_commands(tx, app, stored)

    if name not in engine.registry.actions and (app, stored) not in engine.ledger.policy.paused:
        if not await engine.ledger.read(is_in_ledger):
            engine.registry.require(name)
    return name


async def wake(session: Session, command: str) -> None:
    """Make a parked or sleeping workflow due. One that is running will see the change anyway."""
    for workflow in (await session.load([command])).values():
        parking.wake_early(workflow, session.now)
