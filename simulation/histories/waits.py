"""Workflows that begin with a remembered value, a sleep or a receive, and signals for them."""

from __future__ import annotations

from random import Random
from typing import TYPE_CHECKING, Any

import semel

if TYPE_CHECKING:
    from simulation.histories.history import History


class Waits:
    def __init__(self, history: History) -> None:
        self._history = history
        self._answers: dict[str, list[Any]] = {}  # by work

    async def begin_pass(self, ctx: semel.Context, work: str) -> None:
        history, chance = self._history, Random(f"{self._history.seed}/waits/{work}")
        if chance.random() < 0.6:
            return
        self._told(work, 0, await ctx.remember("number", lambda: next(history.serials)))
        for place in (1, 2):
            if chance.random() < 0.3:
                self._told(work, place, await ctx.sleep("nap", chance.choice((0.5, 4))))
            else:
                self._told(work, place, await ctx.receive("go", int, timeout=chance.choice((0, 6))))

    def _told(self, work: str, place: int, answer: int | None) -> None:
        history, answers = self._history, self._answers.setdefault(work, [])
        if place == len(answers):
            if answer is not None and answer in answers:
                history.fail("a signal counts once", f"{work} received {answer} twice")
            answers.append(answer)
            history.counts["answers to passes"] += 1
        elif answers[place] != answer:
            text = f"{work} was told {answers[place]} at first, and now {answer}"
            history.fail("every pass is told the same", text)

    def forget(self, work: str) -> None:
        self._answers.pop(work, None)

    def restore(self) -> None:
        """What the backup lacks is asked for anew, as documented."""
        self._answers.clear()


def signal(history: History, chance: Random) -> None:
    """Its workflow may be waiting, finished, pruned or yet to come. Some are repeats."""
    role, key = chance.choice(("order", "order", "review")), str(chance.randint(1, 3))
    value = -chance.randint(1, 4)  # no remembered number is negative
    history.say(f"signal {value} to {role}-{key}")
    history.call(history.program.actions[role].signal(key, "go", value, id=str(value)))


STEPS = {"signal": (signal, 3)}
