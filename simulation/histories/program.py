"""The user's program: a few actions, workflows of seeded shapes, and an inbox.

Each piece of work has a label, such as `order-1/0/2`, which it carries to the target. The label
says what the user means to be done once, whatever key or token semel has for it.
"""

from __future__ import annotations

import asyncio
import json
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

import semel
from semel.inbox import Message, Poller
from simulation.histories.target import LATEST_SECONDS, WINDOW_SECONDS, Args
from simulation.histories.undoing import SALE, UNDONE_ROLES

if TYPE_CHECKING:
    from simulation.histories.history import History

ACTIONS: dict[str, dict[str, Any]] = {
    "pay": {},
    "ship": {},
    "mail": {"idempotent": WINDOW_SECONDS},  # the target drops repeats of a token
    "wire": {"approval": True},
    "text": {"rate": "1/s"},
    "gift": {},  # declared only once it can take a name that another action has given up
}
REVIEWED_OVER = 500  # cents
WORKFLOWS: dict[str, dict[str, Any]] = {
    "order": {},
    "review": {"approval": semel.Approval(when=lambda cents: cents > REVIEWED_OVER, people=2)},
    SALE: {"undo": True},
}
INBOX = "news"
SHARED_ARGS = Args(7, "EUR")
_DEEPEST = 3
_STEPS = ("pay", "pay", "ship", "ship", "ship", "mail", "wire", "text")
_MANNERS = ("await", "await", "await", "submit", "submit", "gather", "fall back", "refund")


@dataclass
class Release:
    """What a deploy may change. An action's role is the name that it had at first."""

    names: dict[str, str] = field(
        default_factory=lambda: {r: r for r in (*ACTIONS, *WORKFLOWS, INBOX) if r != "gift"}
    )
    former: dict[str, str] = field(default_factory=dict)
    terms: dict[str, dict[str, Any]] = field(default_factory=dict)
    checked: frozenset[str] = frozenset({"ship", "wire"})

    def role_of(self, name: str) -> str | None:
        name = name.removeprefix("inbox:")
        return next((role for role, its in self.names.items() if its == name), None)


class Child(NamedTuple):
    work: str
    role: str
    keyed_by: str = "child_key"
    own_args: bool = False  # or else its parent's
    delay: float | None = None


def shared_work(chance: Random) -> Child:
    role = chance.choice(("pay", "ship"))
    return Child(f"shared-{role}", role, "a shared key", own_args=True)


def shape(seed: int, work: str) -> list[tuple[str, Child, Child]]:
    """A workflow's steps: a manner, a child, and the second child that some manners need."""
    chance = Random(f"{seed}/shape/{work}")

    def child(name: str, *, may_share: bool, may_nest: bool = True) -> Child:
        if may_share and chance.random() < 0.25:
            return shared_work(chance)
        nests = may_nest and work.count("/") + 1 < _DEEPEST and chance.random() < 0.35
        return Child(
            f"{work}/{name}",
            chance.choice(("order", "order", SALE, "review") if nests else _STEPS),
            chance.choice(("child_key", "child_key", "token")),
            own_args=chance.random() < 0.5,
            delay=chance.choice((None, None, None, None, None, 5.0)),
        )

    steps = []
    for n in range(chance.randint(1, 3)):
        manner = chance.choice(_MANNERS)
        first = child(f"{n}", may_share=manner in ("await", "submit"))
        steps.append((manner, first, child(f"{n}b", may_share=False, may_nest=manner == "gather")))
    return steps


class Provider(Poller):
    """It delivers a message until that has been acknowledged."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self._history = history

    async def poll(self, store: Any) -> None:
        waiting = self._history.undelivered
        while True:
            if not waiting:
                await asyncio.sleep(0.5)
                continue
            work, args = waiting[0]
            body = json.dumps(args).encode()
            await store([Message(work, body, topic="all" if args.cents % 2 else None)])
            self._history.model.accepted(work)
            waiting.pop(0)


class Program:
    def __init__(self, history: History, release: Release) -> None:
        self._history = history
        self.app = semel.App("shop", url=history.ledger.url, concurrency=4)
        self.actions: dict[str, semel.Action[..., Any]] = {}
        self.guard = self.app.tools() if hasattr(self.app, "tools") else None
        self.tasks: list[asyncio.Task[None]] = []  # the agent's calls
        for role, name in release.names.items():
            options = {**(ACTIONS | WORKFLOWS).get(role, {}), "max_attempts": 3}
            options |= {"renamed_from": release.former.get(role), **release.terms.get(role, {})}
            if role == INBOX:
                declare = self.app.inbox(name, source=Provider(history), **options)
                self.actions[role] = declare(self._on_message)
            elif role in WORKFLOWS:
                self.actions[role] = self.app.workflow(name=name, **options)(self._workflow(role))
            else:
                declare = self.app.action(name=name, **{"timeout": 10, **options})
                self.actions[role] = action = declare(self._handler(role))
                if role in UNDONE_ROLES:
                    history.undoing.declare(role, action)
                if role in release.checked:
                    action.check(trust_absence_after=LATEST_SECONDS + 1)(self._check)

    def _handler(self, role: str) -> Any:
        history = self._history

        async def handler(ctx: semel.Context, work: str, cents: int, currency: str = "USD") -> str:
            await history.between_decisions()
            history.model.starts(role, work, Args(cents, currency), ctx.attempt)
            return await history.target.call(role, work, Args(cents, currency), ctx.token)

        return handler

    async def _check(self, ctx: semel.Context, work: str, cents: int, currency: str = "USD") -> Any:
        verdict = self._history.target.look_up(work, ctx.token)
        self._history.say(f"  the check of {work} says {type(verdict).__name__}")
        return verdict

    def _workflow(self, role: str) -> Any:
        async def workflow(ctx: semel.Context, work: str, cents: int, currency: str = "USD") -> str:
            return await self._pass(ctx, role, work, Args(cents, currency))

        return workflow

    async def _on_message(self, ctx: semel.Context, message: Message) -> str:
        return await self._pass(ctx, INBOX, message.id, Args(*message.json()))

    async def _pass(self, ctx: semel.Context, role: str, work: str, args: Args) -> str:
        history = self._history
        await history.between_decisions()
        history.say(f"  {work} begins a pass with {args.cents} {args.currency}")
        history.model.starts(role, work, args, ctx.attempt)
        await history.waits.begin_pass(ctx, work)

        async def ask(child: Child, *, submit: bool = False) -> None:
            name = child.work.rpartition("/")[2]
            keys = {"child_key": ctx.child_key, "token": lambda name: f"{ctx.token}-{name}"}
            key = keys.get(child.keyed_by, str)(name)
            its = SHARED_ARGS if child.own_args else args
            history.model.asked(work, args, child.role, key, child.work, its)
            call = self.actions[child.role].once(key, delay=child.delay)
            try:
                await (call.submit if submit else call.run)(child.work, *its)
            except semel.KeyConflict:
                history.model.met_a_conflict(child.work)
                raise
            except semel.ResultUnavailable:
                history.model.found_no_result(work, child.work)
                raise
            if not submit:
                history.model.got_result(work, child.work)

        for manner, child, second in shape(history.seed, work):
            if manner == "gather":
                await asyncio.gather(ask(child), ask(second))
            elif manner in ("await", "submit"):
                await ask(child, submit=manner == "submit")
            else:
                try:
                    await ask(child)
                except (semel.Failed, semel.Cancelled):
                    history.say(f"  {work} catches the failure of {child.work}, to {manner}")
                    history.model.stands_in_for[second.work] = child.work
                    await ask(second)
                    if manner == "refund":
                        raise
        return f"{work} is done"
