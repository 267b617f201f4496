"""Steps that bring work, through each door, and that let time pass."""

from __future__ import annotations

from random import Random
from typing import TYPE_CHECKING, Any

import semel
from simulation.histories.program import INBOX, SHARED_ARGS, shared_work
from simulation.histories.target import TOO_MUCH, Args
from simulation.histories.undoing import SALE

if TYPE_CHECKING:
    from simulation.histories.history import History

_ROLES = ("order", "order", SALE) * 2 + (
    "review",
    "review",
    "pay",
    "pay",
    "ship",
    "ship",
    "mail",
    "wire",
    "text",
)


def _draw(history: History, chance: Random, role: str) -> tuple[str, str, Args] | None:
    """A key, its work and its arguments. Actions have the same few keys, so some are repeats."""
    key = str(chance.randint(1, 3))
    work = f"{role}-{key}"
    its = Random(f"{history.seed}/{work}")
    args = Args(its.choice((500, 501, 5 * TOO_MUCH)), its.choice(("USD", "JPY", "JPY")))
    key = work if role == INBOX else key
    if (role, key) in history.model.by_key and work not in history.model.works:
        return None  # a forgotten key would run again, as documented
    return key, work, args


def _submit(history: History, role: str, key: str, work: str, args: Args, **options: Any) -> None:
    history.model.given(role, key, work, args)
    try:
        history.call(history.program.actions[role].once(key, **options).submit(work, *args))
    except semel.KeyConflict:
        history.model.met_a_conflict(work)
    history.model.accepted(work)


def submit(history: History, chance: Random, roles: tuple[str, ...] = _ROLES) -> None:
    role = chance.choice(roles + ("gift",) * 8 * ("gift" in history.release.names))
    if drawn := _draw(history, chance, role):
        options = chance.choice(({}, {}, {}, {"delay": 10}, {"lane": "one"}))
        if hasattr(semel.App, "erase"):
            options["subject"] = f"customer-{drawn[0]}"
        history.say(f"submit {drawn[1]} with {drawn[2].cents} {drawn[2].currency} {options or ''}")
        _submit(history, role, *drawn, **options)


def submit_a_workflow(history: History, chance: Random) -> None:
    submit(history, chance, ("order", "order", SALE, SALE, "review"))


def submit_shared(history: History, chance: Random) -> None:
    child = shared_work(chance)
    history.say(f"submit {child.work}")
    _submit(history, child.role, child.work, child.work, SHARED_ARGS)


def outbox(history: History, chance: Random) -> None:
    role, commit = chance.choice(_ROLES), chance.random() < 0.7
    if not (drawn := _draw(history, chance, role)):
        return
    key, work, args = drawn
    if commit:
        history.model.given(role, key, work, args)
    history.say(f"submit {work} in a transaction, and {'commit' if commit else 'roll back'}")
    action = history.program.actions[role]
    try:
        history.call(
            history.ledger.submit_in_transaction(action, key, (work, *args), commit=commit)
        )
    except semel.KeyConflict:
        history.model.met_a_conflict(work)
    history.counts["transactions"] += 1
    history.model.accepted(work)


def inbox(history: History, chance: Random) -> None:
    if drawn := _draw(history, chance, INBOX):
        key, work, args = drawn
        history.say(f"the provider delivers {work}")
        history.model.given(INBOX, key, work, args)
        history.undelivered.append((work, args))
        history.counts["deliveries"] += 1


def wait(history: History, chance: Random) -> None:
    history.wait(chance.choice((0.003, 0.02, 0.2, 1, 1, 3, 3, 12)))


STEPS = {
    "submit": (submit, 4),
    "submit a workflow": (submit_a_workflow, 1),
    "submit shared": (submit_shared, 1),
    "outbox": (outbox, 1),
    "inbox": (inbox, 1.5),
    "wait": (wait, 12),
}
