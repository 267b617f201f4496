"""What an operator may do to a run. A refused control changes nothing."""

from __future__ import annotations

import re
from typing import Literal

from semel import kernel
from semel.core.decisions import Signature
from semel.core.errors import InvalidInput, NotAllowed, NotFound, Stale
from semel.core.rule import State
from semel.core.spelling import no_such
from semel.kernel import Engine, Session, wake
from semel.plans import running
from semel.plans.run import Run, locked, stop_steps
from semel.plans.tables import plans
from semel.plans.tables.runs import RunRow

Control = Literal["pause", "resume", "cancel", "skip", "retry"]
# How the lines begin that a control writes in the log.
_DECIDED = re.compile(r"(Paused|Resumed|Cancelled|Step .+ was (skipped|retried))( by |[.:])")


async def apply(
    session: Session,
    engine: Engine,
    run_id: str,
    control: Control,
    by: Signature,
    *,
    step: str | None = None,
    force: bool = False,
) -> RunRow:
    async with locked(session, engine.scope, run_id) as run:
        row, unversioned = run.row, Signature(by.actor, by.note)
        # Whoever stops a run need not have seen its latest progress, only others' decisions.
        oldest = max(run.steered, 1) if control in ("pause", "cancel") else row.version
        if by.version is not None and not oldest <= by.version <= row.version:
            raise await _stale(session, row)
        if (control, row.state) == ("cancel", "cancelled"):
            return row
        if row.ended_at is not None:
            raise NotAllowed(f"the run is {row.state} already")
        if control == "cancel":
            run.end("cancelled", by.says("Cancelled"), session.now)
            await stop_steps(session, run)
            if not (await session.get(run_id)).settled:
                await kernel.cancel(session, engine, run_id, unversioned)
        elif control == "skip":
            name = await _step_in_question(session, run, step)
            await running.skip(session, engine, run, name, unversioned)
            run.log(by.says(f"Step {name} was skipped"))
        elif control == "retry":
            await _retry(session, engine, run, step, unversioned, force)
        else:
            _set_paused(run, control == "pause", by)
        run.steered = row.version + 1 if run.has_changed() else run.steered
        await wake(session, run_id)
    return row


async def _stale(session: Session, row: RunRow) -> Stale:
    lines = [
        words for _, words in await plans.read_log(session.tx, row.id) if _DECIDED.match(words)
    ]
    last = f" The last decision: {lines[-1].rstrip('.')}." if lines else ""
    return Stale(
        f"the run has changed since you saw it, and is now {row.state}.{last} Look at it again"
    )


def _set_paused(run: Run, paused: bool, by: Signature) -> None:
    row = run.row
    if not paused and not row.paused and row.state == "paused":
        raise NotAllowed(f"{row.reason} Skip, retry or resolve that step, and the run goes on")
    if row.paused != paused:
        row.paused, row.state = int(paused), "paused" if paused else "running"
        row.reason = by.says("Paused" if paused else "Resumed")
        run.log(row.reason)


async def _step_in_question(session: Session, run: Run, given: str | None) -> str:
    """The one that is named, or else the only one that the run is waiting on."""
    names = [name for phase in run.plan.phases for name in phase.named_steps()]
    if given is None:
        waiting = [name for name, entry in run.entries.items() if entry.outcome is None]
        if len(waiting) != 1:
            raise InvalidInput(f"name the step: {', '.join(waiting or names)}")
        given = waiting[0]
    if given not in names:
        raise NotFound(no_such("step", given, names))
    if (entry := run.entries.get(given)) is not None:
        record = await session.get(entry.command) if entry.command and not entry.outcome else None
        if entry.outcome or (record and record.state == State.SUCCEEDED):
            raise NotAllowed(f"the step {given} is over: {entry.outcome or 'succeeded'}")
        if record and record.live and not record.terms.workflow:
            raise NotAllowed(f"the step {given} is running; wait for its outcome")
    return given


async def _retry(
    session: Session, engine: Engine, run: Run, given: str | None, by: Signature, force: bool
) -> None:
    name = await _step_in_question(session, run, given)
    if (entry := run.entries.get(name)) is None:
        raise NotAllowed(f"the run has not come to the step {name} yet")
    if entry.command is None:
        del run.entries[name]
    else:
        record = await session.get(entry.command)
        if record.state == State.IN_DOUBT and not force:
            raise NotAllowed(
                f"the step {name} is in doubt, so a retry could act twice. "
                f"Resolve the command {record.id}, or retry with force"
            )
        signed = Signature(by.actor, by.note, record.version)
        await kernel.retry(session, engine, record.id, signed, force=force)
    run.row.reason = by.says(f"Step {name} was retried")
    run.log(run.row.reason)
