"""An operator's keyed controls on actions, workers, resources, plans and runs."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from semel.core import errors
from semel.core.decisions import Signature
from semel.core.limits import checked_name
from semel.operations import actions, catalogue, run_controls, workers
from semel.operations.keyed import Answer, KeyedControl, control_once
from semel.operations.plans import publishing_job
from semel.operations.runs import Json, run_summary
from semel.plans.source import Source
from semel.plans.tables import runs
from semel.resources import tables as resources
from semel.resources.reverting import order_revert
from semel.runtime import deciding
from semel.runtime.engine import Engine
from semel.store import policy
from semel.store.ledger import Job
from semel.store.policy import Pause
from semel.store.session import Session

Name = Literal["pause", "resume", "drain", "revert", "publish", "start", "hold", "release"]


class Control(NamedTuple):
    action: Name
    target: str  # the name of the action or plan, or the id of the worker or resource
    source: str | None = None  # to publish
    destructive: bool = False  # confirms the destructive steps of a plan to publish
    event: dict[str, Any] | None = None  # stands in for the trigger of a run to start


class Controlled(NamedTuple):
    version: int  # of the target, afterwards
    run: str | None = None  # that was started
    command: str | None = None  # of a revert


async def control_run(
    engine: Engine,
    keyed: KeyedControl[Json],
    run: str,
    control: run_controls.Control,
    by: Signature,
    *,
    step: str | None,
    force: bool,
) -> Answer:
    async def job(session: Session) -> Json:
        row = await run_controls.apply(session, engine, run, control, by, step=step, force=force)
        return run_summary(row)

    return await control_once(engine, keyed, job)


async def control_target(
    engine: Engine, keyed: KeyedControl[Controlled], control: Control, by: Signature
) -> Answer:
    checked_name(control.target, "target")
    return await control_once(engine, keyed, await _job(engine, control, keyed.action_id, by))


async def _job(engine: Engine, control: Control, action_id: str, by: Signature) -> Job[Controlled]:
    """Make the checks that cannot run in a transaction, and return the step that follows them.

    If they fail, the step raises their error. So a repeat still gets its first answer.
    """
    try:
        if control.action == "publish":
            return await _publishing(engine, control, by)
        if control.action in ("pause", "resume"):
            await deciding.known_action(engine, control.target)
    except errors.InvalidInput as error:
        refusal = error

        async def refuse(session: Session) -> Controlled:
            raise refusal

        return refuse
    if control.action in ("start", "hold", "release"):
        return lambda session: _on_plan(session, engine, control, action_id, by)
    step = {"drain": _drain, "revert": _revert}.get(control.action, _set_paused)
    return lambda session: step(session, engine, control, by)


def _require_version(what: str, version: int, by: Signature, now: str) -> None:
    if by.version not in (None, version):
        raise errors.Stale(f"{what} has changed since you saw it: {now}; look at it again")


async def _set_paused(
    session: Session, engine: Engine, control: Control, by: Signature
) -> Controlled:
    tx, app, stored = session.tx, engine.registry.name, engine.stored_name(control.target)
    await tx.lock([f"pause/{app}/{stored}"])
    pause = (await policy.current(tx)).paused.get((app, stored))
    now = f"it was paused{f' by {pause.by}' if pause.by else ''}" if pause else "it was resumed"
    _require_version(f"the action {control.target}", actions.version_of(pause), by, now)
    if control.action == "resume":
        pause = None
    elif pause is None:
        pause = Pause(app, stored, session.now, by.actor, by.note)
    await deciding.set_paused(session, app, control.target, pause is not None, by)
    return Controlled(actions.version_of(pause))


async def _drain(session: Session, engine: Engine, control: Control, by: Signature) -> Controlled:
    worker = await workers.require_in(session, engine, control.target)
    now = "it has left" if worker.state == "left" else f"it is {worker.state}"
    _require_version(f"the worker {worker.id}", workers.version_of(worker), by, now)
    if (state := workers.state_of(workers.as_proven(engine, worker))) in ("dead", "lapsed"):
        cause = "is dead" if state == "dead" else "has stopped answering"
        raise errors.NotAllowed(f"the worker {worker.id} {cause}, so it cannot be drained")
    return Controlled(workers.version_of(await workers.drain_in(session, worker)))


async def _revert(session: Session, engine: Engine, control: Control, by: Signature) -> Controlled:
    tx = session.tx
    if (seen := await resources.get(tx, control.target)) and seen.app == engine.scope:
        await runs.lock(tx, seen.run)
        seen = await resources.get(tx, seen.id, lock=True) or seen
        now = f"it is {seen.state.replace('_', ' ')}"
        now += ", and its revert has been ordered" if seen.state == "in_force" else ""
        _require_version(f"the resource {seen.ref!r}", seen.version, by, now)
    command = await order_revert(session, engine.scope, control.target, by)
    if not command.live:  # a revert under way records its end against the version that it read
        await resources.set_revert_command(tx, control.target, command.id)
    resource = await resources.get(tx, control.target)
    return Controlled(resource.version if resource else 0, command=command.id)


async def _publishing(engine: Engine, control: Control, by: Signature) -> Job[Controlled]:
    source = control.source or ""

    async def ready() -> Engine:
        return engine

    store = await publishing_job(engine.registry, ready, source, control.destructive, by)
    if (name := Source(source).data["name"]) != control.target:
        raise errors.InvalidInput(f"the source is of the plan {name!r}, not {control.target!r}")

    async def job(session: Session) -> Controlled:
        return Controlled((await store(session)).version)

    return job


async def _on_plan(
    session: Session, engine: Engine, control: Control, action_id: str, by: Signature
) -> Controlled:
    plan = await catalogue.lock(session.tx, engine.scope, control.target)
    if by.version not in (None, plan.version):
        now = (await catalogue.last_publication(session.tx, plan)).rstrip(".")
        _require_version(f"the plan {plan.called}", plan.version, by, now)
    if control.action == "start":
        key, event = checked_name(action_id, "the key"), control.event
        if event is not None:  # without the ledger's keys it would be stored unencrypted
            engine.ledger.refuse_work_without_keys()
        run, _ = await catalogue.start_by_hand(session, engine.registry, plan, key, event, by)
        return Controlled(plan.version, run=run)
    held = control.action == "hold"
    if not await catalogue.hold(session, plan.app, plan.name, held, by):
        raise errors.NotAllowed(f"its schedule is {'already' if held else 'not'} held")
    return Controlled(plan.version)
