"""Mistakes that a contributor could make, for `scripts/simulate --plant`.

Each stands in for one function of semel, which it names. It is given that function as `right`, and
then the function's own arguments. Most let it work on a slightly wrong picture of the command.
"""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from semel.core import attempts, derive
from semel.core.rule import State
from semel.store import relatives
from semel.store.database import StoreDown
from semel.store.schedules import ACTIVE, HELD


class Fault(NamedTuple):
    name: str
    place: str  # under semel, as `module:function` or `module:Class.method`
    wrong: Callable[..., Any]
    needs: str  # features without which a seed is not worth running


PLANTED: list[Fault] = []


def fault(place: str, needs: str = "") -> Callable[[Callable[..., Any]], None]:
    return lambda wrong: PLANTED.append(
        Fault(wrong.__name__.replace("_", "-"), place, wrong, needs)
    )


@contextlib.contextmanager
def pretending(holder, **values):
    former = {name: getattr(holder, name) for name in values}
    try:
        for name, value in values.items():
            setattr(holder, name, value)
        yield
    finally:
        for name, value in former.items():
            setattr(holder, name, value)


# The rule.


@fault("core.rule:state_of")
def retry_despite_doubt(right, evidence):
    return right(evidence._replace(forced=True))


@fault("core.rule:state_of")
def stop_clears_doubt(right, evidence):
    return right(evidence._replace(unknown=evidence.unknown and not evidence.stop))


@fault("core.rule:state_of")
def endless_attempts(right, evidence):
    return right(evidence._replace(attempts_remain=True))


@fault("core.rule:state_of", "approval")
def approval_skipped(right, evidence):
    return right(evidence._replace(awaits_approval=False))


@fault("core.derive:last_safe_start", "windowed")
def window_never_closes(right, record):
    return right(record) and right(record) + 900 * record.terms.window


# Attempts.


@fault("core.attempts:_end", "windowed")
def window_from_latest_attempt(right, record, news, now):
    record.facts.token_since = None
    right(record, news, now)


@fault("core.attempts:give_up", "sync")
def started_beside_live_thread(right, record, attempt_id, no_answer, current, now):
    was_running = attempts.is_current(record, attempt_id)
    right(record, attempt_id, no_answer, current, now)
    if was_running:
        record.live = 0
        derive.schedule(record, now)


@fault("core.attempts:_end_without_answer", "prepares")
def silence_means_nothing(right, record, *rest):
    with pretending(record.facts, entered=False):
        right(record, *rest)


@fault("core.attempts:report")
def late_result_dropped(right, record, attempt_id, *rest):
    if attempts.is_current(record, attempt_id):
        right(record, attempt_id, *rest)


@fault("core.attempts:_hear_happened")
def late_result_replaces_answer(right, record, number, news, now, **options):
    right(record, number, news, now, **options)
    attempts.keep_result(record, news.result, news.reason)


@fault("core.attempts:_end", "operator")
def force_lasts(right, record, *rest):
    with pretending(record.facts, forced=record.facts.forced):
        right(record, *rest)


@fault("core.attempts:enter", "prepares operator")
def enters_after_cancel(right, record, *rest):
    with pretending(record.facts, stop=None):
        return right(record, *rest)


# Checks.


@fault("core.checks:not_found", "check")
def absence_trusted_at_once(right, record, inquiry, trust_after, now, **options):
    right(record, inquiry, trust_after and 0.0, now, **options)


@fault("core.checks:not_found", "check")
def absence_trusted_while_alive(right, record, inquiry, trust_after, now, **options):
    with pretending(record, live=0):
        right(
            record, dataclasses.replace(inquiry, handler_alive=False), trust_after, now, **options
        )
    derive.schedule(record, now)


@fault("core.checks:not_found", "check")
def absence_counted_from_answer(right, record, inquiry, trust_after, now, **options):
    right(record, dataclasses.replace(inquiry, at=now), trust_after, now, **options)


# People's decisions.


@fault("core.decisions:require_version", "operator")
def stale_decision_taken(right, record, by):
    pass


@fault("core.decisions:retry", "retried-refusals doubts-settle lost-request")
def token_changes_in_doubt(right, record, *rest, **options):
    with pretending(record.facts, token_doubted=False):
        right(record, *rest, **options)


@fault("core.decisions:retry", "approval operator")
def approval_outlives_arguments(right, record, force, args, by, now, **options):
    was_approved = record.facts.approved
    right(record, force, args, by, now, **options)
    if was_approved and not record.facts.approved:
        record.facts.approved = True
        derive.conclude(record, now)


# The store.


@fault("store.schema:migrate")
async def key_not_unique(right, tx, *rest, **options):
    meta = await right(tx, *rest, **options)
    await tx.run("DROP INDEX semel_by_key")
    await tx.run("CREATE INDEX semel_by_key ON semel_commands (key, action, app)")
    return meta


@fault("store.batch:_finish")
async def success_unconditional(right, session, ops):
    """The fast statement is used although something has happened to the command meanwhile."""
    plain = [op.record.id for op in ops if op.news.result and not op.record.lines]
    sql = "UPDATE semel_commands SET lines = 0 WHERE id IN (?*) AND state = 'running'"
    await session.tx.run(sql, plain)
    await right(session, ops)


@fault("store.ops:Claim.may_have_committed")
def lost_claim_forgotten(right, claim):
    right(claim)
    claim.maybe_begun = []


@fault("store.drivers.sqlite.database:_commit")
def failed_commit_ignored(right, connection):
    with contextlib.suppress(StoreDown):
        right(connection)


@fault("store.writer:Writer._still_wanted", "long")
def outcome_given_up(right, writer, ops, cause):
    with contextlib.ExitStack() as stack:
        for op in ops:
            stack.enter_context(pretending(op, persistent=False))
        return right(writer, ops, cause)


@fault("store.lanes:next_heads", "lanes")
async def lane_newest_first(right, tx, lanes):
    newest = (
        "SELECT q.id FROM semel_commands AS q, semel_commands AS c WHERE c.id = ?"
        " AND q.lane = c.lane AND q.lane_role = 'queued' ORDER BY q.seq DESC LIMIT 1"
    )
    return [await tx.value(newest, head) for head in await right(tx, lanes)]


@fault("core.record:Record.settled", "lanes")
def lane_passes_doubt(right, record):
    return right(record) or record.state == State.IN_DOUBT


@fault("store.session:Session._wake_waiters", "workflows")
def parked_never_woken(right, session, record):
    pass


@fault("store.fast_statements:is_plain_success", "hooks")
def hook_lost_on_short_path(right, policy, op):
    return right(dataclasses.replace(policy, subscriptions={}), op)


@fault("core.attempts:may_go_on", "workflows")
def child_of_stopped_workflow(right, parent, attempt_id):
    return parent is not None


@fault("store.allowance:places_taken", "concurrency")
async def concurrency_not_counted(right, *args, **options):
    return []


# The runtime.


@fault("runtime.recovery:_why_no_answer", "short-lease freeze-in-a-handler")
def lapsed_lease_is_death(right, live, now, **options):
    lapsed = (live.lease_until or now) <= now
    return right(live._replace(deadline=None) if lapsed else live, now, **options)


@fault("runtime.classify:of_error", "prepares")
def retry_after_block_believed(right, attempt, error, **options):
    with pretending(attempt, may_have_acted=False):
        return right(attempt, error, **options)


@fault("runtime.request:require_same_arguments")
def other_arguments_taken(right, action, draft, record):
    pass


# Undoing, repairs and approvals.


@fault("core.undoing:still_busy", "undo")
def undo_passes_doubt(right, records):
    return [record for record in right(records) if record.state != State.IN_DOUBT]


@fault("store.undoing:accept_undos", "undo")
async def undoes_what_did_not_happen(right, session, undoer, covered):
    with contextlib.ExitStack() as stack:
        for record in covered:
            if record.facts.cleared and record.facts.undo is None:
                stack.enter_context(pretending(record, state=State.SUCCEEDED))
        await right(session, undoer, covered)


@fault("store.undoing:accept_undos", "undo")
async def undone_by_each_undoing(right, session, undoer, covered):
    for record in covered:
        if not record.terms.workflow and not undoer.facts.notes.get(record.id):
            record.facts.undo, undoer.facts.notes[record.id] = None, True
    with contextlib.ExitStack() as stack:
        for record in covered:
            stack.enter_context(pretending(record, key=f"{record.key}/{undoer.id}"))
        await right(session, undoer, covered)


@fault("store.undoing:covered_by", "undo")
async def undo_oldest_first(right, session, root):
    return (await right(session, root))[::-1]


@fault("core.undoing:queue_behind", "undo")
def undos_side_by_side(right, undo, newer, now):
    pass


@fault("core.undoing:has_landed_late", "undo operator")
def late_effect_not_undone(right, record, former_state):
    return False


@fault("core.undoing:has_come_to_nothing", "undo operator")
def cancel_undoes_nothing(right, workflow):
    return workflow.state == State.FAILED


@fault("store.repairs:retry", "undo operator")
async def retried_while_undoing(right, session, record, by, **options):
    with contextlib.ExitStack() as stack:
        for each in (record, *await relatives.steps_below(session, record)):
            stack.enter_context(pretending(each.facts, undoing=None))
        await right(session, record, by, **options)


@fault("store.repairs:_failed_by", "workflows no-undo retried-refusals")
async def parent_stays_failed(right, session, record, force):
    return []


@fault("store.repairs:_require_awaited", "fallbacks no-undo retried-refusals")
async def retried_beside_its_fallback(right, session, record, ancestors):
    pass


@fault("store.family:_if_still_failed", "fallbacks no-undo retried-refusals")
async def fallback_beside_a_retry(right, session, told):
    return list((await session.load(failure.child for failure in told)).values())


@fault("core.approval:why_not_approve", "people operator")
def anyone_approves(right, record, name):
    return None


@fault("core.approval:add", "people")
def one_approval_is_enough(right, record, name):
    with pretending(record.facts, people=1):
        right(record, name)


@fault("runtime.corrections:approval_needed", "people workflows operator")
async def corrected_step_not_held(right, session, engine, record, args):
    return (await right(session, engine, record, args))._replace(people_above=None)


# Schedules.


@fault("runtime.schedules.ticks:_miss", "schedule")
async def missed_tick_not_recorded(right, *args):
    return None


@fault("runtime.schedules.declared:ActionTarget.under_way", "schedule")
async def overlap_ignored(right, target, session, schedule):
    return None


@fault("runtime.schedules.ticks:fire", "schedule")
async def late_tick_started(right, session, schedule, target, due):
    with pretending(schedule, missed="run_once"):
        return await right(session, schedule, target, due)


@fault("runtime.schedules.ticks:next_fire_time", "schedule")
def held_schedule_fires(right, schedule):
    with pretending(schedule, state=ACTIVE if schedule.state == HELD else schedule.state):
        return right(schedule)


@fault("runtime.schedules.keeper:_same_work", "schedule")
def renamed_schedule_is_another(right, one, other):
    return False


@fault("runtime.schedules.ticks:put", "schedule")
async def deploy_forgets_overdue_tick(right, session, wanted, former, target):
    return await right(session, wanted, None, target)


@fault("runtime.schedules.keeper:Keeper.look_if_due", "schedule")
async def old_version_never_replaced(right, keeper):
    return None


# Plans.


@fault("core.budgets:caps_of_children", "plan")
def child_not_charged(right, workflow):
    return None


@fault("plans.tables.runs:caps", "plan")
def run_has_no_caps(right, run, amounts):
    return {}


@fault("core.charges:settle", "plan")
def doubt_returns_budget(right, record, now):
    if record.state != State.IN_DOUBT:
        return right(record, now)
    with pretending(record, state=State.FAILED), pretending(record.facts, doubts=[]):
        return right(record, now)


@fault("store.undoing:line_up", "plan")
async def reverts_side_by_side(right, session, drafts):
    return [(await right(session, [draft]))[0] for draft in drafts]


@fault("resources.tables:change_if_in_force", "plan")
async def stale_resource_orphaned(right, tx, seen, state):
    version = await tx.value("SELECT version FROM semel_resources WHERE id = ?", seen.id)
    return await right(tx, seen._replace(version=version), state)


@fault("resources.teardown:_await_the_end", "plan")
async def teardown_does_not_wait(right, session, run):
    wait = await right(session, run)
    only_running = wait and run.row.teardown == "stopping" and all(r.live for r in wait.on)
    return None if only_running else wait


@fault("resources.tables:of_run", "plan")
async def teardown_oldest_first(right, tx, run):
    return (await right(tx, run))[::-1]
