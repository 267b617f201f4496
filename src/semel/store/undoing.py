"""Undoing a command or a workflow: which commands it covers, and the order of their undos.

An *undoing* is a workflow of semel's own. It is accepted in the transaction in which a workflow
fails or is cancelled, so no crash can lose it, and no app's code is needed to begin it. That
transaction marks every command that it covers, which makes them final. A worker then runs its
passes (`runtime/undoing.py`), and accepts the undos as its children. In the code, `undoer` is the
record of that workflow, and `root` is the command or workflow that it undoes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Protocol

from semel.core import undoing
from semel.core.decisions import Signature, named
from semel.core.identity import UNDO_ACTION, UNDO_PREFIX, child_key
from semel.core.intake import Draft
from semel.core.payload import Payload, compact_json, joined, secrets_of
from semel.core.record import Line, Record
from semel.core.rule import DID_NOT_HAPPEN, FINISHED, State
from semel.core.terms import Terms
from semel.core.undoing import progress as progress
from semel.core.undoing import still_busy as still_busy
from semel.store import relatives
from semel.store.policy import UNDO, Policy
from semel.store.relatives import Locking

UNDOING_TERMS = Terms(workflow=True, max_attempts=20)
# The worker that begins an undo replaces these with the terms that its app declares.
_UNDO_TERMS = Terms()


class Accepting(Locking, Protocol):
    """As much of a `Session` as is used here."""

    policy: Policy

    async def accept(self, drafts: Sequence[Draft]) -> list[Record]: ...


def declares_undo(policy: Policy, record: Record) -> bool:
    """Whether its code did when it last ran, or does now. For a workflow, that is `undo=True`."""
    return record.terms.undo or bool(policy.hooks(record.app, record.action, UNDO))


def needs_undo(policy: Policy, record: Record) -> bool:
    """Whether it has an effect to undo, or may yet turn out to have one."""
    acted = not record.terms.workflow and record.state not in DID_NOT_HAPPEN
    return acted and declares_undo(policy, record)


def is_to_be_undone(policy: Policy, record: Record) -> bool:
    is_new = record.terms.workflow and record.facts.undoing is None
    return is_new and undoing.has_come_to_nothing(record) and declares_undo(policy, record)


def follows_from(
    policy: Policy, record: Record, former_state: str | None, lines: Sequence[Line]
) -> bool:
    """Whether `follow` has anything to do about a record that has just been written."""
    if record.action == UNDO_ACTION:
        return record.state in FINISHED
    if record.terms.workflow:
        is_due = is_to_be_undone(policy, record)
        return is_due and undoing.has_just_ended(record, former_state, lines)
    return undoing.has_landed_late(record, former_state) and declares_undo(policy, record)


async def follow(session: Accepting, record: Record, *, headed_its_lane: bool) -> None:
    if record.action == UNDO_ACTION:
        for root in (await session.load(filter(None, [undoing.subject_of(record)]))).values():
            undoing.release_lane(root, session.now)
    elif record.terms.workflow:
        if (undoer := await _begin_if_due(session, record)) and headed_its_lane:
            undoing.keep_lane(record, undoer)
    else:
        await _catch_up(session, record)


async def _begin_if_due(session: Accepting, workflow: Record) -> Record | None:
    """With nothing to undo, the workflow ends as any other does, and can still be retried."""
    if not is_to_be_undone(session.policy, workflow):
        return None
    steps = await relatives.steps_below(session, workflow)
    # A child workflow that has not finished, as one that is held, could still take steps.
    may_act = any(step.terms.workflow and step.state not in FINISHED for step in steps)
    if not (may_act or any(needs_undo(session.policy, step) for step in steps)):
        return None
    how = "failed" if workflow.state == State.FAILED else "was cancelled"
    return await begin(session, workflow, Signature(note=f"{named(workflow)} {how}."))


async def _catch_up(session: Accepting, late: Record) -> None:
    """It happened after it was ruled out, perhaps when the undoing was over or never needed."""
    if late.facts.undoing is None:
        for workflow in reversed(await relatives.workflows_above(session, late)):
            if workflow.terms.undo:  # as it was declared when it ended, and not since
                await _begin_if_due(session, workflow)
    elif late.facts.undo is None:
        await begin(session, late, Signature(note="It happened late."))


async def begin(session: Accepting, root: Record, by: Signature) -> Record:
    """Accept the undoing of a locked command, or return the one that it has."""
    name = child_key(root.action, root.key, "undo")
    draft = _draft_about(session, root, UNDO_ACTION, name, UNDOING_TERMS, by.actor)
    (accepted,) = await _accept_about(session, [(draft, root)])
    undoer = (await session.load([accepted.id])).get(accepted.id, accepted)
    if undoer.state != State.PENDING or undoer.attempt or root.facts.undoing == undoer.id:
        return undoer
    above = await relatives.workflows_above(session, root)
    earlier = await session.load(filter(None, [root.facts.undoing]))
    undoing.include(root, undoer.id, by, session.now)
    covered = await _include_steps(session, root, undoer, by)
    undoing.set_subject(undoer, root, [*covered, *above, *earlier.values()])
    if root.terms.workflow:
        undoing.assign(root, undoer, session.now)
    return undoer


async def _include_steps(
    session: Accepting, root: Record, undoer: Record, by: Signature
) -> list[Record]:
    """A step that several workflows asked for stands until the last of them is undone."""
    covered = {root.id: root}
    workflows = [root]
    while workflows:
        steps = await relatives.steps_of(session, workflows.pop())
        askers = await relatives.askers_of(session, steps)
        for step in steps:
            is_free = step.parent and all(asker.facts.undoing for asker in askers[step.id])
            if is_free and step.id not in covered:
                undoing.include(step, undoer.id, by, session.now)
                covered[step.id] = step
                workflows += [step] if step.terms.workflow else []
    return list(covered.values())


async def covered_by(session: Accepting, root: Record) -> list[Record]:
    """The root and the steps that are undone with it, newest first."""
    steps = await relatives.steps_below(session, root)
    covered = [root, *(step for step in steps if step.facts.undoing)]
    return sorted(covered, key=lambda r: (r.finished_at or session.now, r.seq), reverse=True)


async def undos_of(session: Accepting, records: Iterable[Record]) -> list[Record]:
    ids = [r.facts.undo for r in records if r.facts.undo and not r.terms.workflow]
    return list((await session.load(ids)).values())


async def accept_undos(session: Accepting, undoer: Record, covered: Sequence[Record]) -> None:
    """For each of these that happened, declares an undo and has none yet."""
    pairs = []
    for record in covered:
        is_due = record.state == State.SUCCEEDED and record.facts.undo is None
        if is_due and needs_undo(session.policy, record):
            action = UNDO_PREFIX + record.action
            draft = _draft_about(session, record, action, record.key, _UNDO_TERMS, undoer.actor)
            pairs.append((replace(draft, parent=undoer.id), record))
    undos = await _queue(session, await _accept_about(session, pairs))
    for (_, record), undo in zip(pairs, undos, strict=True):
        undoing.assign(record, undo, session.now)
        undoing.set_subject_of_undo(undo, record)


def _draft_about(
    session: Accepting, about: Record, action: str, key: str, terms: Terms, actor: str | None
) -> Draft:
    text = compact_json({"command": about.id})
    if not terms.workflow and (secrets := secrets_of(about)):  # for errors to be scrubbed of
        text = joined(text, {"secrets": secrets}, "an undo's arguments")
    draft = Draft(session.host.new_id(), about.app, action, key, Payload(text), terms, actor)
    draft.subject, draft.trace = about.subject, about.trace
    return draft


async def _accept_about(session: Accepting, pairs: Sequence[tuple[Draft, Record]]) -> list[Record]:
    """Keys come from keys and not from ids, so that a restored ledger makes the same tokens."""
    holders = await session.accept([draft for draft, _ in pairs]) if pairs else []
    for n, (draft, about) in enumerate(pairs):
        # An earlier command had this key, and was undone and then forgotten by pruning.
        if holders[n].created_at < about.created_at and undoing.subject_of(holders[n]) != about.id:
            (holders[n],) = await session.accept([replace(draft, key=about.id)])
    return holders


async def line_up(session: Accepting, drafts: Sequence[Draft]) -> list[Record]:
    """Accept commands that run one at a time, in this order. A stuck one holds up no other."""
    return await _queue(session, await session.accept(drafts) if drafts else [])


async def _queue(session: Accepting, accepted: Sequence[Record]) -> list[Record]:
    locked = await session.load(record.id for record in accepted)
    records = [locked.get(record.id, record) for record in accepted]
    for newer, older in pairwise(filter(undoing.is_under_way, records)):
        if older.state == State.PENDING and not (older.attempt or older.facts.behind):
            undoing.queue_behind(older, newer, session.now)
    return records


async def step_out_of_line(session: Accepting, undo: Record) -> None:
    """It is about to be cancelled. The one behind it must still wait for those in front."""
    if undo.facts.parked and undo.facts.behind:
        found = await session.load([undo.facts.behind, *undo.facts.waiters])
        if (newer := found.get(undo.facts.behind)) and undoing.is_under_way(newer):
            for older in [r for r in found.values() if r.facts.behind == undo.id]:
                undoing.move_up(older, undo, newer, session.now)
