"""Entering a resource in the ledger, and reverting one."""

from __future__ import annotations

import hashlib
import json
import weakref
from collections.abc import Callable
from typing import Any

from semel.core import attempts, decisions
from semel.core.codec import untyped_payload
from semel.core.errors import Error, InvalidInput, NotAllowed, NotFound
from semel.core.intake import Draft
from semel.core.limits import NOTES_BYTES, checked_name, storable
from semel.core.payload import Payload, checked_text, scrubbed
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, WAITING, State
from semel.core.signals import Refused, Retry, Unknown, Unsettled
from semel.core.terms import FOR_EVER_SECONDS, Terms
from semel.kernel import Attempt, Context, Invocation, Session, context_state, describe, is_async
from semel.plans.declarations import REVERT_PREFIX, Gone, Resource
from semel.plans.run import ACTOR_PREFIX, run_of, wake
from semel.plans.tables import plans, resources, runs
from semel.plans.tables.resources import IN_FORCE, ORPHANED, REVERTED, ResourceRow

MOST_IN_A_RUN = 1_000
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


def as_resource(row: ResourceRow) -> Resource:
    return Resource(row.id, row.ref, row.stamp, json.loads(row.payload), row.run)


async def call(ctx: Context, function: Callable[..., Any], argument: object) -> Any:
    """Call a user's revert or reconcile function, sync or async, inside its built-in command."""
    invocation = Invocation(lambda ctx: function(ctx, argument), ctx, {}, context_state(ctx).record)
    await invocation.run(context_state(ctx).host, (), threaded=not is_async(function))
    if invocation.error is not None:
        raise invocation.error
    return invocation.value


async def track(attempt: Attempt, ref: str, stamp: str | None, facts: dict[str, Any]) -> None:
    record, name = attempt.record, attempt.action.name
    if REVERT_PREFIX + name not in attempt.app.registry.actions:
        raise InvalidInput(f"{name} tracks a resource, so it needs a function under .revert")
    ref = checked_name(ref, "a resource's ref")
    stamp = None if stamp in (None, "") else checked_name(stamp, "a resource's stamp")
    payload = untyped_payload(facts, "a resource's payload")
    checked_text(payload.text.encode(), "a resource's payload", NOTES_BYTES)
    resource_id = record.id + hashlib.sha256(ref.encode()).hexdigest()[:16]
    what = (resource_id, record.app, record.action, ref, stamp, payload.text)

    async def job(session: Session) -> None:
        tx, ordinal = session.tx, 0
        run = await run_of(tx, record.id, lock=True)
        if not attempts.is_current(await session.get(record.id), attempt.id):
            raise Error("this attempt has been given up, so it must put nothing more up")
        if (
            run is not None
            and (ordinal := await resources.last_ordinal(tx, run.id)) >= MOST_IN_A_RUN
        ):
            raise InvalidInput(f"the run already has the limit of {MOST_IN_A_RUN:,} resources")
        where = (run.id if run else None, record.id, session.now, ordinal + 1)
        await resources.track(tx, ResourceRow(*what, json.dumps(payload.secrets), *where))

    await attempt.ledger.transact(job, permit=attempt.permit, repeatable=True)


async def send_to_revert(
    session: Session, resource: ResourceRow, actor: str | None, parent: str | None = None
) -> Record:
    draft = Draft(
        session.host.new_id(),
        resource.app,
        REVERT_PREFIX + resource.action,
        f"{resource.id}/{resource.version}",
        Payload(json.dumps({"resource": resource.id, "ref": resource.ref})),
        _REVERT_TERMS,
        actor,
        parent=parent,
    )
    (record,) = await session.accept([draft])
    await resources.set_revert_command(session.tx, resource.id, record.id)
    return await session.get(record.id)


async def revert(ctx: Context, function: Callable[..., Any], resource_id: str) -> str:
    """The handler of a revert command. It returns the state in which it leaves the resource."""
    attempt = context_state(ctx).own_attempt("revert")

    async def claim(session: Session) -> ResourceRow | None:
        await resources.set_revert_command(session.tx, resource_id, attempt.record.id)
        return await resources.get(session.tx, resource_id)

    permit = attempt.permit
    found = await attempt.ledger.transact(claim, permit=permit, repeatable=True)
    if found is None:
        raise Refused("the ledger no longer holds this resource")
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
        run = await runs.get(session.tx, row.run, lock=True) if row.run else None
        if await resources.change_if_in_force(session.tx, row, state) and run:
            await plans.write_log(session.tx, run.id, session.now, [line])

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
    seen = await resources.get(tx, storable(resource_id))
    if seen is None or app not in (None, seen.app):
        raise NotFound(f"there is no resource with the id {resource_id!r:.80}")
    run = await runs.get(tx, seen.run, lock=True) if seen.run else None
    row = await resources.get(tx, seen.id, lock=True) or seen
    if row.state != IN_FORCE:
        raise NotAllowed(f"{named(row)} is {row.state}, so there is nothing to take down")
    if run is not None and run.teardown != "done" and row.revert_command is None:
        raise NotAllowed(f"{named(row)} is left to the teardown of the run {run.id}")
    known = await session.load(filter(None, [row.command, row.revert_command]))
    if (creator := known.get(row.command)) and (creator.live or creator.state in WAITING):
        raise NotAllowed(f"{named(row)} is still being put up")
    if creator and creator.state in DID_NOT_HAPPEN and not creator.terms.workflow:
        raise NotAllowed(f"{named(row)} was never put up")
    command = known.get(row.revert_command or "")
    if command is not None and command.state in (State.PENDING, State.RUNNING):
        return command
    if command is None or decisions.why_not_retryable(command) or command.args is None:
        command = await send_to_revert(session, row, ACTOR_PREFIX + run.id if run else by.actor)
    else:  # forcing is safe, since a revert may be repeated
        signed = decisions.Signature(by.actor, by.note, command.version)
        decisions.retry(command, True, None, signed, session.now)
    if run is not None:
        line = by.says(f"Another try at taking down {named(row)} was ordered")
        await plans.write_log(tx, run.id, session.now, [line])
        await wake(session, run.teardown_command)
    return command
