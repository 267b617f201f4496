"""What undoing does to the records of a workflow, of its steps and of their undos."""

from collections.abc import Iterable

from semel.core import approval
from semel.core.decisions import Signature, call_off, named
from semel.core.derive import schedule
from semel.core.identity import UNDO_ACTION, UNDO_PREFIX
from semel.core.payload import plain
from semel.core.record import Line, Record
from semel.core.rule import DID_NOT_HAPPEN, FINISHED, WAITING, State, Stop


def is_part_of_undoing(record: Record) -> bool:
    return record.action == UNDO_ACTION or record.action.startswith(UNDO_PREFIX)


def is_failed_undo(record: Record) -> bool:
    return record.state == State.FAILED and record.action.startswith(UNDO_PREFIX)


def subject_of(record: Record) -> str | None:
    """The id of the command that an undo, or a whole undoing, is about."""
    subject: str | None = record.facts.undoes or plain(record.args or "{}").get("command")
    return subject


def has_come_to_nothing(workflow: Record) -> bool:
    """Whether it has failed or is cancelled for good. One that is only stopped may yet go on."""
    cancelled = workflow.facts.stop == Stop.CANCELLED and workflow.state != State.SUCCEEDED
    return cancelled or workflow.state == State.FAILED


def has_just_ended(workflow: Record, former_state: str | None, lines: Iterable[Line]) -> bool:
    """An old failure must not be undone merely because its row is written after a deploy."""
    called_off = any(line.event in (Stop.CANCELLED, "closed") for line in lines)
    return workflow.state != former_state or (called_off and workflow.state != State.FAILED)


def has_landed_late(record: Record, former_state: str | None) -> bool:
    """Whether it has just succeeded, after its workflow was free to take it that it had not."""
    ignored = former_state == State.IN_DOUBT and record.terms.ignore_doubt
    return record.state == State.SUCCEEDED and (former_state in DID_NOT_HAPPEN or ignored)


def include(member: Record, undoing: str, by: Signature, now: float) -> None:
    """Put it under this undoing: it starts nothing more, and whatever it did will be undone."""
    is_new, member.facts.undoing = member.facts.undoing is None, undoing
    if is_new:
        if member.state not in FINISHED:
            call_off(member, Stop.CANCELLED, by, now)
        member.log(now, "undoing", by.says("Undoing began"), actor=by.actor)
        member.touch(now)


def set_subject(undoing: Record, root: Record, related: Iterable[Record]) -> None:
    """If a restore has touched a related command, these undos may have run in the lost time."""
    undoing.facts.undoes = root.id
    undoing.facts.restored = any(record.facts.restored for record in related)


def set_subject_of_undo(undo: Record, subject: Record) -> None:
    """Whoever asked for the effect counts as a requester of its undo, and may not approve that."""
    undo.facts.undoes = subject.id
    approval.add_requesters(undo, [subject.actor])


def keep_lane(workflow: Record, undoing: Record) -> None:
    """The next in its lane must not find this one's effects half undone."""
    undoing.facts.outer_lanes = [workflow.lane] if workflow.lane else []
    workflow.facts.keeps_lane, workflow.lane_role = True, "head"


def release_lane(workflow: Record, now: float) -> None:
    if workflow.facts.keeps_lane:
        workflow.facts.keeps_lane = False
        workflow.log(now, "released", "Undoing has ended, so its lane moves on.")
        schedule(workflow, now)


def assign(record: Record, undo: Record, now: float) -> None:
    """A command gets one undo, ever."""
    if record.facts.undo is None:
        record.facts.undo = undo.id
        record.log(now, "undo", f"The command {undo.id} undoes it.")
        record.touch(now)


def queue_behind(undo: Record, newer: Record, now: float) -> None:
    """Park it until the other has finished or is in doubt."""
    undo.facts.parked, undo.facts.behind = True, newer.id
    undo.reason = f"Waiting for {named(newer)}, which undoes a newer effect."
    schedule(undo, now)
    if undo.id not in newer.facts.waiters:
        newer.facts.waiters.append(undo.id)


def move_up(undo: Record, leaving: Record, newer: Record, now: float) -> None:
    """The undo in front of it is leaving the queue, so it waits for the one in front of that."""
    leaving.facts.waiters.remove(undo.id)
    queue_behind(undo, newer, now)


def still_busy(records: Iterable[Record]) -> list[Record]:
    """Those of which it cannot be said yet whether they happened."""
    return [record for record in records if not record.settled]


def is_under_way(undo: Record) -> bool:
    return undo.state in WAITING or undo.state == State.RUNNING


def progress(undos: Iterable[Record]) -> tuple[list[Record], list[Record]]:
    """The undos that are under way, and those that are stuck: failed, cancelled or in doubt."""
    left = [undo for undo in undos if undo.state != State.SUCCEEDED]
    return [u for u in left if is_under_way(u)], [u for u in left if not is_under_way(u)]
