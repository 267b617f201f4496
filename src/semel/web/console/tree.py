"""Lays a workflow's steps, waits and undos out as rows along one axis of time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from semel.core.payload import masked
from semel.core.record import Record
from semel.core.rule import FINISHED, State
from semel.operations.attention import is_failed_undo
from semel.operations.trees import Asked, Node, Sent, Tree
from semel.web.console import buttons, steering
from semel.web.console.buttons import Button
from semel.web.console.rendering import Visit
from semel.web.console.timeline import places_of

_DEEPEST_INDENT = 6
_BETWEEN_TICKS = 22.0  # percent of the axis, so that their labels do not touch


@dataclass
class Row:
    id: str
    depth: int
    kind: str  # "step", "undo", "sleep", "receive", "remember", or "more" for what is left out
    name: str
    began_at: float
    ended_at: float
    state: str = "succeeded"
    outcome: str | None = None  # in place of the state's name
    command: str | None = None
    key: str = ""
    words: str | None = None
    until: float | None = None  # the end of its timer, which has yet to come
    is_shared: bool = False
    buttons: Sequence[Button] = ()


class Drawing(NamedTuple):
    rows: list[Row]
    places: dict[float, float]  # of each moment, in percent
    ticks: list[float]  # the moments that the axis names
    signals: list[tuple[Sent, Any]]  # each with its value, masked


def drawing_of(visit: Visit, tree: Tree) -> Drawing | None:
    """None for a command that has nothing below it."""
    root = tree.root
    if not (root.record.terms.workflow or root.undo):
        return None
    rows = list(_rows(visit, root, root.record, 0, "tree"))
    moments = {at for row in rows for at in (row.began_at, row.ended_at, row.until) if at}
    places = places_of(sorted(moments | {signal.sent_at for signal in tree.signals}))
    ticks: list[float] = []
    for at in reversed(places):
        if not ticks or places[ticks[-1]] - places[at] >= _BETWEEN_TICKS:
            ticks.append(at)
    ticks[-1] = min(places)
    signals = [(s, s.value and masked(s.value.text, s.value.secrets)) for s in tree.signals]
    return Drawing(rows, places, ticks[::-1], signals)


def _rows(visit: Visit, node: Node, above: Record, depth: int, path: str) -> Iterator[Row]:
    """A shared step may stand in the tree twice, so a row's id names its workflow too."""
    record, inner = node.record, min(depth + 1, _DEEPEST_INDENT)
    own = _command(visit, record, f"{path}-{record.id}", depth)
    own.key, own.is_shared = record.key.removeprefix(f"{above.action}/{above.key}/"), node.is_shared
    own.key = "" if own.key == own.name else own.key
    # The page itself says why the root stands as it does, and has its decisions.
    yield own if depth else replace(own, words=None, buttons=(), command=None)
    if node.is_cut:
        at = record.created_at
        yield Row(f"more-{own.id}", inner, "more", "", at, at, command=record.id)
    branches = [[row] for row in _waits(visit, node, inner, own.id)]
    for step in sorted(node.steps, key=lambda step: step.record.seq):
        branches.append(list(_rows(visit, step, record, inner, f"step-{record.id}")))
    for branch in sorted(branches, key=lambda rows: rows[0].began_at):
        yield from branch
    if node.undo is not None:
        undo = _command(visit, node.undo, f"undo-{own.id}", inner)
        if record.terms.workflow:  # each undo has a row of its own, under its step
            yield replace(undo, kind="undo", name="Undoing of its steps", buttons=())
        else:
            yield replace(undo, kind="undo", name=f"Undo of {own.name}")


def _command(visit: Visit, record: Record, id: str, depth: int) -> Row:
    ended_at = record.finished_at or max(visit.now, record.created_at)
    row = Row(id, depth, "step", visit.shown_name(record.action), record.created_at, ended_at)
    row.state, row.command = record.state, record.id
    if record.conflict:
        row.state, row.outcome = State.FAILED, "Conflict"
    if record.state != State.SUCCEEDED:
        row.words = record.reason
    needs_a_person = record.state in (State.IN_DOUBT, State.HELD) or record.has_diverged
    if needs_a_person or record.conflict or is_failed_undo(record):
        row.buttons = buttons.for_command(visit.engine, record)
    row.buttons = [*row.buttons, *steering.to_interrupt(visit, record)]
    return row


def _waits(visit: Visit, node: Node, depth: int, path: str) -> Iterator[Row]:
    """The ledger has when each wait ended. When it began is read from the workflow's history."""
    workflow, last_ends = node.record, dict[tuple[str, str], float]()
    parkings = [
        (line.at, line.text or "") for line in workflow.story or () if line.event == "nothing"
    ]
    for number, asked in enumerate([*_answered(node), *_open(node)]):
        ended_at = asked.answered_at or max(visit.now, workflow.changed_at)
        since = last_ends.get(asked[:2], -math.inf)
        last_ends[asked[:2]] = ended_at
        during = [(at, why) for at, why in parkings if since <= at <= ended_at]
        began_at = next((at for at, why in during if f" {asked.name!r}" in why), None)
        if began_at is None:  # it did not have to wait, or it waits beside another branch
            began_at = during[-1][0] if during and not asked.answered_at else ended_at
        if asked.kind == "remember":
            began_at = ended_at
        row = Row(f"wait-{path}-{number}", depth, asked.kind, asked.name, began_at, ended_at)
        row.state, row.outcome = _state_of_wait(asked, workflow)
        row.until = asked.ends_at if asked.ends_at and asked.ends_at > ended_at else None
        if asked.kind == "receive" and asked.answered_at is None:
            row.buttons = steering.to_signal(visit, workflow, asked.name)
        yield row


def _answered(node: Node) -> list[Asked]:
    return [asked for asked in node.questions if asked.answered_at is not None]


def _open(node: Node) -> list[Asked]:
    """A timer stays in the ledger when its branch is cancelled, so it alone proves no wait."""
    workflow = node.record
    if workflow.state in FINISHED:
        return []
    timers = [asked for asked in node.questions if asked.answered_at is None]
    timeouts = {asked.name: asked.ends_at for asked in timers if asked.kind == "receive"}
    names = workflow.facts.signals if workflow.is_waiting else []
    receives = [Asked("receive", name, None, timeouts.get(name)) for name in dict.fromkeys(names)]
    return [*(asked for asked in timers if asked.kind == "sleep"), *receives]


def _state_of_wait(asked: Asked, workflow: Record) -> tuple[str, str]:
    if asked.kind == "remember":
        return "none", "Kept"
    if asked.kind == "sleep" and asked.answered_at is None:
        is_named = f"Sleeping in {asked.name!r}" in (workflow.reason or "")
        return ("running", "Sleeping") if is_named else ("pending", "Timer set")
    if asked.kind == "sleep":
        return "none", "Slept"
    if asked.answered_at is None:
        return "running", "Waiting"
    return ("succeeded", "Received") if asked.has_signal else ("warning", "Timed out")
