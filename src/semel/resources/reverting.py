"""Taking resources down: all of a run's, or one on a person's order."""

from __future__ import annotations

import json
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from semel.core import decisions
from semel.core.errors import NotAllowed, NotFound
from semel.core.intake import Draft
from semel.core.limits import storable
from semel.core.payload import Payload, scrubbed
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, WAITING, State
from semel.core.signals import Refused, Retry, Unknown, Unsettled
from semel.core.terms import FOR_EVER_SECONDS, Terms
from semel.kernel import (
    Attempt,
    Context,
    Invocation,
    Session,
    context_state,
    describe,
    is_async,
    undoing,
    wake,
)
from semel.plans.declarations import REVERT_PREFIX
from semel.plans.tables import plans, runs
from semel.plans.tables.runs import RunRow
from semel.resources import tables
from semel.resources.model import Gone, Resource
from semel.resources.tables import IN_FORCE, ORPHANED, REVERTED, ResourceRow

# The worker that begins a revert replaces these with the terms that its app declares.
_REVERT_TERMS = Terms(window=FOR_EVER_SECONDS)
# By running attempt: the resources that a connector reported gone. They count as gone whatever
# the user's revert function returns.
_found_gone: weakref.WeakKeyDictionary[Attempt, set[str]] = weakref.WeakKeyDictionary()


def found_gone(ctx: Context, resource: Resource) -> None:
    if (attempt := context_state(ctx).attempt) is not None:
        _found_gone.setdefault(attempt, set()).add(resource.id)


def named(resource: ResourceRow) -> str:
    return f"{resource.action} {resource.ref!r}"


def orphaned_line(resource: ResourceRow) -> str:
    return f"{named(resource)} is orphaned: the target no longer has it."


async def tell(session: Session, run: RunRow | None, line: str, *, news: bool = False) -> None:
    """Add to a locked run's log. With `news`, its teardown looks at its resources again."""
    if run is not None:
        await plans.write_log(session.tx, run.id, session.now, [line])
        if news:
            await wake(session, run.teardown_command)


def as_resource(row: ResourceRow) -> Resource:
    return Resource(row.id, row.ref, row.stamp, json.loads(row.payload), row.run)


async def call(ctx: Context, function: Callable[..., Any], argument: object) -> Any:
    """Call a user's revert or reconcile function, sync or async, inside its built-in command."""
    invocation = Invocation(lambda ctx: function(ctx, argument), ctx, {}, context_state(ctx).record)
    await invocation.run(context_state(ctx).host, (), threaded=not is_async(function))
    invocation.require_ended()
    if invocation.error is not None:
        raise invocation.error
    return invocation.value


def _draft(session: Session, resource: ResourceRow, actor: str | None) -> Draft:
    args = Payload(json.dumps({"resource": resource.id, "ref": resource.ref}))
    action, key = REVERT_PREFIX + resource.action, f"{resource.id}/{resource.version}"
    return Draft(session.host.new_id(), resource.app, action, key, args, _REVERT_TERMS, actor)


async def _was_never_created(session: Session, resource: ResourceRow) -> bool:
    """Its command did not happen, so what the target has by that name is not ours."""
    creators = (await session.load([resource.command])).values()
    return any(c.state in DID_NOT_HAPPEN and not c.terms.workflow for c in creators)


async def _drop(session: Session, run: RunRow | None, row: ResourceRow) -> None:
    await tables.delete(session.tx, row.id)
    await tell(session, run, f"{named(row)} was never put up, so there is nothing to take down.")


async def take_down(session: Session, run: RunRow) -> list[tuple[ResourceRow, Record]]:
    """Have the kernel undo a locked run's resources, newest first, as children of its teardown.

    Returns those that are still in force, each with its revert. Call it again as those end.
    """
    rows = [row for row in await tables.of_run(session.tx, run.id) if row.state == IN_FORCE]
    reverts = await session.load(row.revert_command for row in rows if row.revert_command)
    left, unsent = [], []
    for row in rows:
        revert = reverts.get(row.revert_command or "")
        if revert is not None and undoing.progress([revert])[0]:
            left.append((row, revert))
        elif await _was_never_created(session, row):
            await _drop(session, run, row)
        elif revert is None:
            unsent.append(row)
        elif revert.state == State.SUCCEEDED:  # a person resolved it, so no handler updated the row
            await tables.change_if_in_force(session.tx, row, REVERTED)
            await tell(session, run, f"{named(row)} is said to have been taken down.")
        else:
            left.append((row, revert))
    if not undoing.progress(revert for _, revert in left)[0]:  # format 4 sent one at a time
        parent = run.teardown_command
        drafts = [replace(_draft(session, row, run.actor), parent=parent) for row in unsent]
        for row, revert in zip(unsent, await undoing.line_up(session, drafts), strict=True):
            await tables.set_revert_command(session.tx, row.id, revert.id)
            left.append((row, revert))
    return left


async def revert(ctx: Context, function: Callable[..., Any], resource_id: str) -> str:
    """The handler of a revert command. It returns the state in which it leaves the resource."""
    attempt = context_state(ctx).own_attempt("revert")

    async def claim(session: Session) -> ResourceRow | None:
        seen = await tables.get(session.tx, resource_id)
        run = await runs.lock(session.tx, seen and seen.run)
        if seen and seen.state == IN_FORCE and await _was_never_created(session, seen):
            await _drop(session, run, seen)  # it was in doubt when it was sent here
        await tables.set_revert_command(session.tx, resource_id, attempt.record.id)
        return await tables.get(session.tx, resource_id)

    permit = attempt.permit
    found = await attempt.ledger.transact(claim, permit=permit, repeatable=True)
    if found is None:
        return "dropped"
    if (row := found).state != IN_FORCE:
        return row.state
    try:
        answer = await call(ctx, function, as_resource(row))
    except Exception as error:
        if secrets := json.loads(row.secrets):
            raise _without_secrets(error, row.payload, secrets) from None
        raise
    gone = answer is Gone or isinstance(answer, Gone) or row.id in _found_gone.get(attempt, ())
    state, line = (ORPHANED, orphaned_line(row)) if gone else (REVERTED, f"Took down {named(row)}.")

    async def record(session: Session) -> None:
        run = await runs.lock(session.tx, row.run)
        if await tables.change_if_in_force(session.tx, row, state):
            await tell(session, run, line)

    await attempt.ledger.transact(record, permit=permit, repeatable=True)
    return state


def _without_secrets(error: Exception, payload: str, secrets: Any) -> Exception:
    """Mask the payload's secrets. The executor masks only those of the command's arguments."""
    if not isinstance(error, Retry | Refused | Unknown | Unsettled):
        return Unsettled(scrubbed(describe(error), payload, secrets))
    error.reason = scrubbed(str(error.reason), payload, secrets)
    return error


async def order_revert(
    session: Session, app: str | None, resource_id: str, by: decisions.Signature
) -> Record:
    """Try a failed revert again, or take down a resource that belongs to no run."""
    tx = session.tx
    seen = await tables.get(tx, storable(resource_id))
    if seen is None or app not in (None, seen.app):
        raise NotFound(f"there is no resource with the id {resource_id!r:.80}")
    run = await runs.lock(tx, seen.run)
    row = await tables.get(tx, seen.id, lock=True) or seen
    if row.state != IN_FORCE:
        raise NotAllowed(f"{named(row)} is {row.state}, so there is nothing to take down")
    if run is not None and run.teardown != "done" and row.revert_command is None:
        raise NotAllowed(f"{named(row)} is left to the teardown of the run {run.id}")
    known = await session.load(filter(None, [row.command, row.revert_command]))
    if (creator := known.get(row.command)) and (creator.live or creator.state in WAITING):
        raise NotAllowed(f"{named(row)} is still being put up")
    if await _was_never_created(session, row):
        raise NotAllowed(f"{named(row)} was never put up")
    command = known.get(row.revert_command or "")
    if command is not None and command.state in (State.PENDING, State.RUNNING):
        return command
    if command is None or decisions.why_not_retryable(command) or command.args is None:
        (command,) = await undoing.line_up(
            session, [_draft(session, row, run.actor if run else by.actor)]
        )
        await tables.set_revert_command(tx, row.id, command.id)
    else:  # forcing is safe, since a revert may be repeated
        signed = decisions.Signature(by.actor, by.note, command.version)
        decisions.retry(command, True, None, signed, session.now)
    line = by.says(f"Another try at taking down {named(row)} was ordered")
    await tell(session, run, line, news=True)
    return command
