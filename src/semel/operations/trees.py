"""A command with all that is below it: steps, waits, signals and undos."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from semel.core.record import Record
from semel.core.rule import FINISHED
from semel.runtime.engine import Engine
from semel.store import rows, trees, undoing
from semel.store.database import Tx
from semel.store.trees import Asked as Asked
from semel.store.trees import Sent as Sent

MOST_STEPS = 200  # in the whole tree
MOST_OF_ONE = 50  # of one workflow's steps, of its waits and of its signals
MOST_WORKFLOWS = 20  # whose steps are read


@dataclass
class Node:
    record: Record
    is_shared: bool = False  # another caller had accepted it first
    needs_undo: bool = False  # it has an effect and an undo, which has not been ordered yet
    undo: Record | None = None
    steps: list[Node] = field(default_factory=list)
    questions: list[Asked] = field(default_factory=list)
    is_cut: bool = False  # it may have steps or waits that were not read

    def walk(self) -> Iterator[Node]:
        yield self
        for step in self.steps:
            yield from step.walk()


@dataclass
class Tree:
    root: Node
    signals: list[Sent]
    is_relied_on: bool  # by a parent that has not finished


async def read(engine: Engine, record: Record) -> Tree:
    async def job(tx: Tx) -> Tree:
        root = Node(record)
        await _grow(tx, root)
        nodes = list(root.walk())
        undos = await trees.by_ids(tx, [n.record.facts.undo for n in nodes if n.record.facts.undo])
        by_id = {undo.id: undo for undo in undos}
        for node in nodes:
            undo = node.record.facts.undo
            node.undo = by_id.get(undo or "")
            node.needs_undo = not undo and undoing.needs_undo(engine.ledger.policy, node.record)
        await rows.with_stories(tx, [node.record for node in nodes[1:] if _has_waited(node)])
        parents = await trees.by_ids(tx, [record.parent] if record.parent else [])
        return Tree(
            root,
            await trees.signals(tx, record, MOST_OF_ONE) if record.terms.workflow else [],
            any(parent.state not in FINISHED for parent in parents),
        )

    return await engine.ledger.read(job)


def _has_waited(node: Node) -> bool:
    return bool(node.questions or node.record.facts.signals)


async def _grow(tx: Tx, root: Node) -> None:
    """A level at a time, so that it is the deepest that are left out."""
    unread, seen, opened = deque([root]), {root.record.id}, 0
    while unread:
        node = unread.popleft()
        if not node.record.terms.workflow:
            continue
        most = min(MOST_OF_ONE, MOST_STEPS + 1 - len(seen))
        if (opened := opened + 1) > MOST_WORKFLOWS or most <= 0:
            node.is_cut = True
            continue
        id = node.record.id
        found = [Node(step) for step in await trees.steps(tx, id, most + 1)]
        found += [Node(step, is_shared=True) for step in await trees.shared_steps(tx, id, most + 1)]
        node.steps = found[:most]
        node.questions = await trees.questions(tx, id, MOST_OF_ONE)
        node.is_cut = len(found) > most or len(node.questions) >= MOST_OF_ONE
        unread += [step for step in node.steps if step.record.id not in seen]
        seen |= {step.record.id for step in node.steps}
