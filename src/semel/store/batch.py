"""Applies many ops in one transaction, with set-based statements.

Three narrow statements carry the common life of a command: accepted, begun once, returned. They
write what the general path through `Session` would write; a test holds the two together.
"""

from collections.abc import Sequence

from semel.core import attempts
from semel.core.attempts import Outcome
from semel.core.intake import new_record
from semel.core.record import Record
from semel.store import claiming, family, rows
from semel.store.database import Batch
from semel.store.extensions import EXTENSIONS
from semel.store.ops import Accept, Change, Claim, Finish, Op
from semel.store.policy import Policy
from semel.store.session import Session

_ACCEPT_COLUMNS = (
    "id text, app text, action text, key text, actor text, args text, passed text,"
    " terms_text text, worker text, deadline float8"
)
_ACCEPT_IF_KEY_IS_FREE = (
    "INSERT INTO semel_commands (id, app, action, key, actor, args, passed, terms_text, worker,"
    " deadline, created_at, changed_at, state, version, attempt, live, attempt_id, began_at,"
    " due_at) SELECT batch.*, ?, ?, {} FROM batch WHERE true ON CONFLICT DO NOTHING"
)
_ACCEPT = _ACCEPT_IF_KEY_IS_FREE.format("'pending', 1, 0, 0, NULL, NULL, ?")
_ACCEPT_AND_BEGIN = _ACCEPT_IF_KEY_IS_FREE.format("'running', 2, 1, 1, id, ?, NULL")
_SUCCEED_IF_UNTOUCHED = (
    "UPDATE semel_commands SET state = 'succeeded', result = batch.result, live = 0,"
    " version = version + 1, finished_at = ?, changed_at = ? FROM batch"
    " WHERE semel_commands.id = batch.id AND semel_commands.attempt_id = batch.attempt_id"
    " AND state = 'running' AND lines = 0"
)


class LastBatch:
    """What the last batch was like. It only chooses between two ways to the same answer."""

    mostly_repeats = False


async def apply(session: Session, ops: Sequence[Op], last_batch: LastBatch | None = None) -> None:
    if finishes := [op for op in ops if type(op) is Finish]:
        await _finish(session, finishes)
    if changes := [op for op in ops if type(op) is Change]:
        found = await session.load({c for op in changes for c in (op.command, *op.others)})
        for op in changes:
            op.record = found.get(op.command)
            op.found = [found[other] for other in op.others if other in found]
            if op.record is not None:
                op.answer = op.apply(op.record, session.now)
    if accepts := [op for op in ops if type(op) is Accept]:
        await session.flush()  # an outcome above may have paused an action
        look_first = last_batch is not None and last_batch.mostly_repeats
        if unanswered := await _answer_repeats(session, accepts) if look_first else accepts:
            await _accept(session, unanswered)
        if last_batch is not None:
            repeats = [op for op in accepts if op.record and op.record.id != op.draft.id]
            last_batch.mostly_repeats = 2 * len(repeats) > len(accepts)
    for claim in (op for op in ops if type(op) is Claim):
        await session.flush()
        await claiming.claim(session, claim)


def is_plain_success(policy: Policy, op: Finish) -> bool:
    record, result = op.record, op.news.result
    return (
        op.news.outcome is Outcome.HAPPENED
        and result is not None
        and op.news.reason is None
        and not (result.secrets or record.lines or record.lane or record.terms.pause_after)
        and not policy.hooks(record.app, record.action, "succeeded")
        and not (policy.watchers and record.facts.door)
    )


async def _finish(session: Session, ops: list[Finish]) -> None:
    now = session.now
    plain: list[Finish] = []
    general: list[Finish] = []
    for op in ops:
        (plain if is_plain_success(session.policy, op) else general).append(op)
    values = [(op.record.id, op.attempt_id, op.news.result and op.news.result.text) for op in plain]
    batch = Batch("id text, attempt_id text, result text", values)
    if await session.tx.run(_SUCCEED_IF_UNTOUCHED, now, now, batch=batch) != len(plain):
        plain, general = [], ops  # for those just written, the report finds nothing left to do
    found = await session.load([op.record.id for op in general])
    for op in general:
        if record := found.get(op.record.id):
            attempts.report(record, op.attempt_id, op.news, now)
            session.written[record.id] = record

    def mirror() -> None:
        for op, (_, _, result) in zip(plain, values, strict=False):
            assert result is not None
            attempts.finish_first(op.record, result, now)
            session.written[op.record.id] = op.record
        for op in general:
            op.record = found.get(op.record.id, op.record)

    session.after_commit.append(mirror)


async def _answer_repeats(session: Session, ops: list[Accept]) -> list[Accept]:
    """Spare a replay the insert that would do nothing. Returns the ops that are left."""
    identities = [(op.draft.app, op.draft.action, op.draft.key) for op in ops]
    found = await rows.by_keys(session.tx, identities)
    left = []
    for op, identity in zip(ops, identities, strict=True):
        op.record = record = found.get(identity)
        if record is None or op.unsure or op.only_if or op.draft.parent:
            left.append(op)
    return left


async def _accept(session: Session, ops: list[Accept]) -> None:
    now, paused = session.now, session.policy.paused
    parents = await session.load({op.draft.parent for op in ops if op.draft.parent})
    groups: dict[str | None, list[tuple[Accept, Record]]] = {}
    for op in ops:
        if op.only_if is not None and not op.only_if(session.policy):
            op.record = None
            continue
        draft = op.draft
        parent = parents.get(draft.parent) if draft.parent else None
        if draft.parent_attempt is not None and not _may_have_children(
            parent, draft.parent_attempt
        ):
            op.record = (await session.load([draft.id])).get(draft.id) if op.unsure else None
            continue
        if parent is not None and draft.moved_past:
            await family.mark_moved_past(session, parent, draft)
        if parent is not None and parent.facts.door:
            refusals = (each.on_accept_child(parent, draft) for each in EXTENSIONS)
            draft.refusal = next(filter(None, refusals), None)
            if draft.refusal:
                op.record = None
                continue
        record = new_record(draft, now, parent)
        statement = _ACCEPT
        if op.worker and record.due_at == now and (draft.app, draft.action) not in paused:
            if record._facts is None or record.facts.start_by is None:
                attempts.begin_first(record, draft.id, op.worker, draft.terms, now)
                statement = _ACCEPT_AND_BEGIN
        groups.setdefault(statement if record._facts is None else None, []).append((op, record))
    for narrow, group in groups.items():
        records = [record for _, record in group]
        holders = await (_insert(session, narrow, records) if narrow else session.insert(records))
        for (op, _), holder in zip(group, holders, strict=True):
            op.record = holder
            if op.draft.parent_attempt is not None and holder.id != op.draft.id:
                op.record = await family.ask_again(session, op.draft, holder)


def _may_have_children(parent: Record | None, attempt_id: str) -> bool:
    return parent is not None and attempts.is_current(parent, attempt_id) and not parent.facts.stop


async def _insert(session: Session, statement: str, records: list[Record]) -> list[Record]:
    values = [
        (
            r.id,
            r.app,
            r.action,
            r.key,
            r.actor,
            r.args,
            r.passed,
            r.terms_text,
            r.worker,
            r.deadline,
        )
        for r in records
    ]
    now = session.now
    count = await session.tx.run(statement, now, now, now, batch=Batch(_ACCEPT_COLUMNS, values))
    session.made_due |= count > 0 and statement is _ACCEPT
    return records if count == len(records) else await session.holders(records)
