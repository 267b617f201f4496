"""Takes down what a run put up. It is a workflow of its own, since cancelling a run is final."""

from __future__ import annotations

from semel.core import attempts
from semel.core.decisions import Signature
from semel.core.record import Record
from semel.core.rule import DID_NOT_HAPPEN, WAITING, State
from semel.core.signals import Retry
from semel.kernel import Attempt, Session
from semel.plans.resources import named, send_to_revert
from semel.plans.run import Run, Wait, close, locked, stop_steps
from semel.plans.tables import resources, runs
from semel.plans.tables.resources import IN_FORCE, REVERTED, ResourceRow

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
                    wait.park(workflow, attempt.id, session.now)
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
    """One at a time, newest first. One that keeps failing does not hold up the older ones."""
    stuck: list[Record] = []
    run.row.teardown = "reverting"
    for resource in await resources.of_run(session.tx, run.row.id):
        if resource.state != IN_FORCE or await _was_never_created(session, run, resource):
            continue
        known = await session.load(filter(None, [resource.revert_command]))
        revert = known.get(resource.revert_command or "") or await send_to_revert(
            session, resource, run.actor, run.row.teardown_command
        )
        if revert.state == State.SUCCEEDED:  # a person resolved it, so no handler updated the row
            await resources.change_if_in_force(session.tx, resource, REVERTED)
            run.log(f"{named(resource)} is said to have been taken down.")
        elif revert.state in (*DID_NOT_HAPPEN, State.IN_DOUBT):
            trouble = (
                f"{named(resource)} could not be taken down: {(revert.reason or '').rstrip('.')}. "
                f"`semel resources --revert {resource.id}` tries again."
            )
            run.log_once(resource.id, (revert.id, revert.attempt), trouble)
            stuck.append(revert)
        else:
            return Wait(f"Taking down {named(resource)}.", [revert, *stuck])
    if stuck:
        run.row.teardown = "stuck"
        return Wait(f"{len(stuck)} of its resources could not be taken down.", stuck)
    run.row.teardown = "done"
    run.log("Teardown is done: nothing is left in force.")
    return None


async def _was_never_created(session: Session, run: Run, resource: ResourceRow) -> bool:
    """If its command did not happen, drop its row: what the target has by that name is not ours."""
    for creator in (await session.load([resource.command])).values():
        if creator.state in DID_NOT_HAPPEN and not creator.terms.workflow:
            await resources.delete(session.tx, resource.id)
            run.log(f"{named(resource)} was never put up, so there is nothing to take down.")
            return True
    return False
