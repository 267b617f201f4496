"""The step in which the target sends a true list of all that it did, and a person applies it."""

from __future__ import annotations

import time
from datetime import UTC, datetime
from random import Random
from typing import TYPE_CHECKING

import semel
from simulation.histories.decisions import shown_args
from simulation.histories.program import ACTIONS
from simulation.histories.target import LATEST_SECONDS

if TYPE_CHECKING:
    from simulation.histories.history import History


def settle(history: History, chance: Random) -> None:
    if not hasattr(semel, "Line"):  # histories also run on releases that have no statements
        return
    role, retry, late_by = (
        chance.choice([role for role in ACTIONS if role in history.program.actions]),
        chance.random() < 0.6,
        chance.choice((0, 9)),
    )
    works, effects = history.model.works, history.target.effects
    written_at = history.machine.now - late_by
    lines = [
        semel.Line(f"REF {effect.token.upper()}", effect.receipt)
        for work in list(effects)
        for effect in effects[work]
        if effect.at <= written_at and (work not in works or works[work].role == role)
    ]
    covers = datetime(2000, 1, 1, tzinfo=UTC), datetime.fromtimestamp(time.time() - late_by, UTC)
    with history.deciding():
        before = history.commands()
        history.say(f"settle {role} from {len(lines)} lines{', with retry' * retry}")
        action = history.program.actions[role]
        call = action.settle(lines, covers=covers, lag=LATEST_SECONDS + 1, apply=True, retry=retry)
        try:
            report = history.call(call)
        except semel.InvalidInput as refusal:
            history.say(f"  refused: {refusal}")
            return
        history.say(f"  {report}")
        history.counts["settle"] += 1
        retried = {item.id for item in report.did_not_happen if retry and item.reason is None}
        for work, command in before.items():
            if command.id in retried:
                history.model.retried(work, shown_args(history, command))


STEPS = {"settle": (settle, 3)}
