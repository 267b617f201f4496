"""An agent with one guarded tool. Its model is scripted, and repeats itself at any moment."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any

import semel
from simulation.histories.target import Args

if TYPE_CHECKING:
    from simulation.histories.history import History

TOOL = "semel.tool:refund"


@dataclass
class Chat:
    """A ledger that forgets keys, as documented, would repeat its calls. So a new one begins."""

    id: str
    messages: list[dict[str, str]] = field(default_factory=list)
    seen_done: set[str] = field(default_factory=set)  # since the user last spoke
    is_trimmed: bool = False

    def work(self, cents: int) -> str:
        return f"the refund of {cents} in {self.id}"


def _user_speaks(history: History, chat: Chat) -> None:
    history.say("the user speaks")
    chat.messages.append({"role": "user", "content": "Again, please."})
    while chat.seen_done:
        work = chat.seen_done.pop()
        history.model.repeats_allowed[work] = len(history.target.effects[work])


async def _call(history: History, guard: Any, chat: Chat, cents: int) -> None:
    work, effects = chat.work(cents), history.target.effects[chat.work(cents)]
    acted, shown = len(effects), list(chat.messages)
    is_wanted = acted <= history.model.repeats_allowed[work] and not chat.is_trimmed

    async def refund(cents: int) -> str:
        token = semel.agents.context().token
        return await history.target.call(TOOL, work, Args(cents, "USD"), token)

    with contextlib.suppress(semel.Error):
        told = await guard.call(refund, {"cents": cents}, conversation=chat.id, history=shown)
        history.say(f"  the model is told: {told}")
        chat.messages.append({"role": "tool", "content": told})
        if "Receipt" in told and ("Done." in told or "already done" in told):
            if not effects or (is_wanted and len(effects) == acted):
                history.fail("an agent is told the truth", f"{work} is called done, and is not")
            if len(effects) > history.model.repeats_allowed[work]:
                chat.seen_done.add(work)


def call_a_tool(history: History, chance: Random) -> None:
    if not hasattr(semel.App, "tools"):  # histories also run on releases that have no guard
        return
    chat, cents = history.chat, chance.choice((5, 5, 6))
    if chance.random() < 0.4:
        _user_speaks(history, chat)
    if chance.random() < 0.1:
        history.say("the conversation is trimmed")
        chat.messages, chat.is_trimmed = chat.messages[len(chat.messages) // 2 :], True
    history.say(f"the model asks for {chat.work(cents)}")
    history.counts["tool calls"] += 1

    async def begin() -> None:
        for _ in range(chance.choice((1, 1, 2))):
            call = _call(history, history.program.guard, chat, cents)
            history.program.tasks.append(asyncio.create_task(call))

    history.call(begin())
    history.wait(chance.choice((0.003, 0.2, 0.2)))


def decide_about_tools(history: History, chance: Random) -> None:
    """A person approves what is held, and settles doubts as the target's books have them."""
    if not hasattr(semel.App, "tools"):
        return
    for command in history.call(history.app.list(subject=history.chat.id, limit=1000)):
        with contextlib.suppress(semel.InvalidInput, semel.Stale):
            if command.state == "held":
                history.call(history.app.approve(command.id, version=command.version))
            elif command.state == "in_doubt":
                work = history.chat.work(command.args["cents"])
                if not history.target.on_the_way[work]:
                    verdict = history.target.look_up(work, command.token)
                    history.say(f"resolve {work} as {type(verdict).__name__}")
                    history.call(history.app.resolve(command.id, verdict, version=command.version))


STEPS = {"call a tool": (call_a_tool, 3), "decide about tools": (decide_about_tools, 1)}
