"""Takes down what a run put up. It is a workflow of its own, since cancelling a run is final."""

from __future__ import annotations

from semel.core import attempts
from semel.core.decisions import Signature
from semel.core.parking import Wait, park_until
from semel.core.rule import WAITING, State
from semel.core.signals import Retry
from semel.kernel import Attempt, Session, undoing
from semel.plans.run import Run, close, locked, stop_steps
from semel.plans.tables import runs
from semel.resources.reverting import named, take_down

# Nothing wakes us when a handler that is past its deadline ends, so we look again this often.
_STRAGGLER_SECONDS = 2.0


async def one_pass(attempt: Attempt, run_id: str) -> str:
    async def job(session: Session) -> bool:
        async with locked(session, attempt.record.app, run_id) as run:
            await session.load([run_id])
            workflow = await session.get(attempt.record.id)
            if attempts.is_current(workflow, attempt.id) and run.row.teardown != "done":
                wait = await _await_the_end(session, run) or await _revert_all(session, run)
                if wait is not None:
                    park_until(workflow, attempt.id, wait, session.now)
        return run.row.teardown == "done"

    if not await attempt.ledger.transact(job, repeatable=True):
        raise Retry(after=0)  # only ends the handler: the job has already parked the workflow
    return "done"


async def _await_the_end(session: Session, run: Run) -> Wait | None:
    row = run.row
    if row.teardown == "waiting":
        for workflow in (await session.load([row.id])).values():
            if not workflow.settled:
                return Wait("Waiting for its run to end.", [workflow])
            if row.ended_at is None:  # its workflow was cancelled as a command, or broke
                state = "cancelled" if workflow.state == State.CANCELLED else "aborted"
                run.end(state, workflow.reason or "Stopped.", session.now)
        if row.state != "completed":
            await stop_steps(session, run)
        row.teardown = "stopping"
    if row.teardown == "stopping":
        found = (await session.load(await runs.unstopped_commands(session.tx, run.actor))).values()
        if busy := [record for record in found if record.live or record.state in WAITING]:
            overdue = any(record.live and record.state != State.RUNNING for record in busy)
            why = f"Teardown waits for {busy[0].action} {busy[0].key!r} to stop."
            run.log_once("teardown", busy[0].id, why)
            return Wait(why, busy, _STRAGGLER_SECONDS if overdue else None)
        close(found, Signature(run.actor), session.now)
    return None


async def _revert_all(session: Session, run: Run) -> Wait | None:
    """One that keeps failing does not hold up the older ones."""
    left = await take_down(session, run.row)
    under_way, stuck = undoing.progress(revert for _, revert in left)
    for resource, revert in left:
        if revert in stuck:
            trouble = (
                f"{named(resource)} could not be taken down: {(revert.reason or '').rstrip('.')}. "
                f"`semel resources --revert {resource.id}` tries again."
            )
            run.log_once(resource.id, (revert.id, revert.attempt), trouble)
    run.row.teardown = "reverting" if under_way else "stuck" if stuck else "done"
    if under_way:
        return Wait("Taking down its resources, newest first.", [under_way[-1], *stuck])
    if stuck:
        return Wait(f"{len(stuck)} of its resources could not be taken down.", stuck)
    run.log("Teardown is done: nothing is left in force.")
    return None
