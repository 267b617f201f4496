"""Mistakes about sleeps, signals, remembered values and deploys. See `planted.py`."""

import dataclasses

from simulation.planted import fault, pretending


@fault("store.journal:ask", "waits")
async def timer_ends_early(right, session, asked):
    for _, question in asked:
        question.seconds = question.seconds and question.seconds / 2
    return await right(session, asked)


@fault("store.journal:ask", "waits")
async def timer_starts_again(right, session, asked):
    await session.tx.run("DELETE FROM semel_timers")
    return await right(session, asked)


@fault("store.journal:ask", "waits")
async def timeout_forgotten(right, session, asked):
    await right(session, asked)
    await session.tx.run("DELETE FROM semel_answers WHERE question LIKE 'rec%' AND value IS NULL")


@fault("store.journal:ask", "waits")
async def value_made_again(right, session, asked):
    await right(session, asked)
    await session.tx.run("DELETE FROM semel_answers WHERE question LIKE 'remember%'")


@fault("runtime.signalling:Sending.signal", "waits")
def repeated_signal_counts(right, sending, engine, app, stored_name):
    with pretending(sending, id=None):
        return right(sending, engine, app, stored_name)


@fault("store.signals:next_waiting", "waits")
async def late_signal_beats_timeout(right, tx, wanted):
    return [signal and signal._replace(sent_at=0.0) for signal in await right(tx, wanted)]


@fault("store.signals:next_waiting", "waits")
async def slow_pass_loses_signal(right, tx, wanted):
    now = await tx.now()
    return [signal and signal._replace(sent_at=now) for signal in await right(tx, wanted)]


@fault("core.parking:signalled", "waits")
def signal_wakes_nobody(right, workflow, name, signal, actor, now):
    with pretending(workflow.facts, signals=[]):
        return right(workflow, name, signal, actor, now)


@fault("core.parking:park", "waits")
def signal_missed_while_parking(right, workflow, attempt_id, children, parking, now):
    return right(workflow, attempt_id, children, dataclasses.replace(parking, version=None), now)


@fault("runtime.earlier:EarlierChildren.any_unasked", "deploys")
def divergence_unnoticed(right, earlier, action):
    return False


@fault("runtime.idling:Idling._look", "waits")
def slower_branch_diverges(right, idling):
    is_held_back = any(wait.diverges for wait in idling.waits)
    return idling._park(idling._parking()) if is_held_back else right(idling)


@fault("runtime.earlier:EarlierChildren.renamed", "deploys")
def former_name_ignored(right, earlier, former, key):
    return key


@fault("store.diverged:try_again", "deploys")
async def mended_code_never_tried(right, session, workflows):
    return None


@fault("runtime.context:Context.version", "deploys")
def version_follows_the_code(right, ctx):
    return ctx._state.record.terms.version


@fault("core.attempts:begin", "deploys")
def older_code_runs_it(right, record, *rest, **named):
    with pretending(record.facts, accepted_version=1):
        return right(record, *rest, **named)


@fault("store.fast_statements:accept", "workflows operator")
async def plain_step_outruns_cancel(right, tx, drafts, now, *, has_steps):
    sql = "SELECT coalesce(facts_text, '') FROM semel_commands WHERE id = ?"
    for draft, _ in drafts if has_steps else ():
        draft.parent_facts = await tx.value(sql, draft.parent)
    return await right(tx, drafts, now, has_steps=has_steps)
