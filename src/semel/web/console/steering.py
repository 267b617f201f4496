"""The buttons that signal, interrupt and undo. What they would reach is read from the tree."""

from __future__ import annotations

from collections.abc import Sequence

from semel.core.interrupting import may_be_acting
from semel.core.record import Record
from semel.core.rule import FINISHED, State
from semel.core.undoing import is_part_of_undoing
from semel.operations.findings import some_of
from semel.operations.runs import drives_a_plan
from semel.operations.trees import Node, Tree
from semel.web.console.buttons import Button
from semel.web.console.rendering import Visit


def for_tree(visit: Visit, tree: Tree) -> list[Button]:
    root = tree.root.record
    if drives_a_plan(root):  # a run has controls of its own
        return []
    found = [*to_signal(visit, root), *to_interrupt(visit, root), *_to_undo(visit, tree)]
    own = [node.record for node in tree.root.walk() if not node.is_shared]
    acting = [_named(visit, record) for record in own if _is_acting(record)]
    if root.terms.workflow and acting and root.state not in (State.SUCCEEDED, State.FAILED):
        found.append(_interrupt(visit, root)._replace(remark=f"Under way now: {some_of(acting)}."))
    return found


def _named(visit: Visit, record: Record) -> str:
    return f"{visit.shown_name(record.action)} {record.key}"


def to_signal(visit: Visit, workflow: Record, name: str | None = None) -> list[Button]:
    """Without a name, the dialog asks for one.

    Every signal raises the version, so two people who answer the same wait send one id. An answer
    also names the version, so that it never goes to a later wait than the one that was seen.
    """
    action = visit.shown_name(workflow.action)
    takes_signals = workflow.terms.workflow and action in visit.engine.registry.public()
    if not takes_signals or workflow.state in FINISHED:
        return []
    body = {"workflow": action, "key": workflow.key, "id": f"console-{workflow.version}"}
    subject = _named(visit, workflow)
    if name is None:
        return [Button("signal", "Send a signal", subject, "signals", body)]
    answer = {**body, "name": name, "stateVersion": workflow.version}
    return [Button("answer", "Send it", f"{name} to {subject}", "signals", answer)]


def _is_acting(record: Record) -> bool:
    return bool(record.live) and may_be_acting(record)


def to_interrupt(visit: Visit, record: Record) -> list[Button]:
    is_open = _is_acting(record) and record.state not in (State.SUCCEEDED, State.FAILED)
    return [_interrupt(visit, record, attempt=record.attempt)] if is_open else []


def _interrupt(visit: Visit, record: Record, **guard: int) -> Button:
    """It names no version, as progress raises that and the interrupt would be refused as stale."""
    body = {"action": "cancel-attempt", "command": record.id, "stateVersion": None}
    body_with_order = {**body, "interrupt": True, **guard}
    subject = _named(visit, record)
    return Button("interrupt", "Interrupt", subject, "runner", body_with_order, "danger")


def _to_undo(visit: Visit, tree: Tree) -> list[Button]:
    root, nodes = tree.root, list(tree.root.walk())
    record, is_cut = root.record, any(node.is_cut for node in nodes)
    is_undoing = record.facts.undo and (root.undo is None or root.undo.state not in FINISHED)
    if record.state not in FINISHED or tree.is_relied_on or is_undoing or record.args is None:
        return []
    may_have_more = is_cut and not record.facts.undo
    if is_part_of_undoing(record) or not (may_have_more or any(n.needs_undo for n in nodes)):
        return []
    body = {"action": "undo", "command": record.id, "stateVersion": record.version}
    remark = _reach(visit, nodes) if record.terms.workflow else ""
    return [Button("undo", "Undo", _named(visit, record), "runner", body, "danger", remark)]


def _reach(visit: Visit, nodes: Sequence[Node]) -> str:
    steps = [node for node in nodes if not node.record.terms.workflow and not node.undo]
    steps.sort(key=lambda node: (node.record.finished_at or visit.now, node.record.seq))
    groups = {
        "It takes back, in this order": [n for n in steps if n.needs_undo and not n.is_shared],
        "These are shared, and stand while another caller has them": [
            n for n in steps if n.needs_undo and n.is_shared
        ],
        "These have no undo, and stand": [
            n for n in steps if not n.needs_undo and n.record.state == State.SUCCEEDED
        ],
    }
    told = [
        f"{heading}: {some_of(_named(visit, node.record) for node in reversed(group))}."
        for heading, group in groups.items()
        if group
    ]
    if any(node.is_cut for node in nodes):
        told.append("It also reaches the steps that this page leaves out.")
    return " ".join(told)
