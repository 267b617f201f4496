"""Applies many ops in one transaction, with set-based statements.

The common life of a command (accepted, begun once, returned) is written by `fast_statements`. All
else is loaded into the `Session`, changed by a transition of `core`, and written whole.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from semel.core import attempts
from semel.store import accepting, claiming, family, fast_statements
from semel.store.fast_statements import is_plain_success
from semel.store.ops import Accept, Change, Claim, Finish, Grouped, Op
from semel.store.session import Session


class LastBatch:
    """If most keys of the last batch were taken, the next looks its keys up before it inserts."""

    mostly_repeats = False


async def apply(session: Session, ops: Sequence[Op], last_batch: LastBatch | None = None) -> None:
    by_kind: defaultdict[type, list[Any]] = defaultdict(list)
    for op in ops:
        by_kind[type(op)].append(op)
    if finishes := by_kind[Finish]:
        await _finish(session, finishes)
    if changes := by_kind[Change]:
        found = await session.load({c for op in changes for c in (op.command, *op.others)})
        for op in changes:
            op.record = found.get(op.command)
            op.found = [found[other] for other in op.others if other in found]
            if op.record is not None:
                op.answer = op.apply(op.record, session.now)
                if op.then is not None:
                    await op.then(session, op.record)
    for kind, group in by_kind.items():
        if issubclass(kind, Grouped):
            await kind.apply(session, group)
    if accepts := by_kind[Accept]:
        await session.flush()  # an outcome above may have paused an action
        look_first = last_batch is not None and last_batch.mostly_repeats
        unanswered = await accepting.answer_repeats(session, accepts) if look_first else accepts
        await accepting.accept(session, unanswered)
        if last_batch is not None:
            repeats = [op for op in accepts if op.record and op.record.id != op.draft.id]
            last_batch.mostly_repeats = 2 * len(repeats) > len(accepts)
    for claim in by_kind[Claim]:
        await session.flush()
        await claiming.claim(session, claim)


async def _finish(session: Session, ops: list[Finish]) -> None:
    now = session.now
    plain: list[Finish] = []
    general: list[Finish] = []
    for op in ops:
        (plain if is_plain_success(session.policy, op) else general).append(op)
    if await fast_statements.succeed(session.tx, plain, now) != len(plain):
        plain, general = [], ops  # reporting again on those that were written changes nothing
    found = await session.load([op.record.id for op in general])
    for op in general:
        if record := found.get(op.record.id):
            news = await family.end_pass(session, record, op) if op.news.told else op.news
            attempts.report(record, op.attempt_id, news, now)
            session.written[record.id] = record

    def update_callers_records() -> None:
        for op in plain:
            assert op.news.result is not None
            attempts.finish_first(op.record, op.news.result.text, now)
            session.written[op.record.id] = op.record
        for op in general:
            op.record = found.get(op.record.id, op.record)

    session.after_commit.append(update_callers_records)
