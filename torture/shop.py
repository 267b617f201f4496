"""The app under torture: one action of each kind, written against the public surface alone.

`ctx.deps()` tells the run that a handler is at the target.
"""

import contextlib
import functools
import os
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import semel
from torture import timing, wire, workload

CONCURRENCY = 32
# Relative to the run's folder, so that the app can be declared once, before any worker is forked.
TARGET = Path("target")
# Few attempts, so that some commands run out of them and must fail truthfully.
_USUAL = {"timeout": timing.TIMEOUT, "max_attempts": 2, "backoff": 0.05}
# A wait that doubled would outlast the run for the one command in thousands that is killed often.
_FOR_EVER = {"max_attempts": 1_000, "backoff": lambda spent: 0.05}


def _request(ctx: semel.Context, key: str, token: str | None, detail: Any) -> dict[str, Any]:
    about = {"process": os.getpid(), "attempt": ctx.attempt, "detail": detail}
    return {"act": key, "token": token, **about}


def _receipt(answer: dict[str, str]) -> str:
    if answer.get("declined") == "busy":
        raise semel.Retry("the target is busy")
    if answer.get("declined"):
        raise semel.Refused("the target refused")
    return answer["receipt"]


async def _act_on(
    ctx: semel.Context, key: str, token: str | None = None, detail: Any = None
) -> str:
    with ctx.deps():
        return _receipt(await wire.ask(TARGET, _request(ctx, key, token, detail)))


async def act(ctx: semel.Context, number: int) -> str:
    return await _act_on(ctx, ctx.key)


async def act_with_token(ctx: semel.Context, number: int) -> str:
    return await _act_on(ctx, ctx.key, ctx.token)


def act_in_thread(ctx: semel.Context, number: int) -> str:
    with ctx.deps():
        return _receipt(wire.ask_blocking(TARGET, _request(ctx, ctx.key, None, None)))


async def prepare_and_act(ctx: semel.Context, number: int) -> str:
    await ctx.note(prepared_in=ctx.attempt)
    async with ctx.irreversible():
        return await act(ctx, number)


async def spend(ctx: semel.Context, account: str, cents: int) -> str:
    return await _act_on(ctx, ctx.key, detail={"account": account, "cents": cents})


async def wire_money(ctx: semel.Context, number: int) -> str:
    return await _act_on(ctx, ctx.key, detail={"reference": ctx.token, "number": number})


async def credit(ctx: semel.Context, coin: str) -> str:
    return await _act_on(ctx, ctx.key, detail={"coin": coin})


async def announce(ctx: semel.Context, command: semel.Command) -> None:
    await _act_on(ctx, workload.hook_key(command.key), ctx.token)


async def take_back(ctx: semel.Context, command: semel.Command) -> str:
    return await _act_on(ctx, workload.undo_key(command.key))


class Shop:
    def __init__(self, flaws: frozenset[str]) -> None:
        self.flaws = flaws
        self.app = semel.App("torture", concurrency=CONCURRENCY, lease=timing.LEASE)
        self.actions: dict[str, semel.Action] = {}
        self._declare_actions()
        self._declare_spending()
        self._declare_pair()
        self._declare_order()
        self._declare_tally()

    async def _look_for(self, key: str) -> Any:
        if "mute-check" in self.flaws:
            return None
        receipt = None if "blind-check" in self.flaws else await wire.ask(TARGET, {"find": key})
        return semel.Happened(receipt) if receipt else semel.DidNotHappen()

    def _declare(
        self, name: str, handler: Any, *, checked: bool = True, **options: Any
    ) -> semel.Action:
        async def find(ctx: semel.Context, **arguments: Any) -> Any:
            return await self._look_for(ctx.key)

        self.actions[name] = action = self.app.action(name=name, **_USUAL | options)(handler)
        if checked:
            action.check(trust_absence_after=timing.TRUST_ABSENCE_AFTER)(find)
        return action

    def _declare_actions(self) -> None:
        declare = self._declare
        declare(
            "plain",
            act,
            checked=False,
            idempotent="idempotent" in self.flaws,
            refuse_on=ConnectionError if "refusal" in self.flaws else (),
        )
        declare("idempotent", act_with_token, checked=False, idempotent=True, **_FOR_EVER)
        declare("wired", wire_money, checked=False)  # only a statement settles its doubts
        declare("threaded", act_in_thread)
        declare("prepared", prepare_and_act, prepares=True)
        declare("ordered", act)
        declare("limited", act, concurrency=8)
        declare("approved", act, approval=True)
        declare("cancellable", act)
        declare("checked", act)
        declare("hooked", act).on("succeeded")(announce)

    def _declare_spending(self) -> None:
        """Each account runs into its cap. The total never does, so its count must be exact."""
        self.app.budget("account", cap=workload.ACCOUNT_CAP, per="account")
        self.app.budget("total", cap=10**15)
        unit = 100 if "cheap-cost" in self.flaws else 1
        self._declare(
            "spent", spend, cost=lambda cents: dict.fromkeys(("account", "total"), cents // unit)
        )

    def _declare_pair(self) -> None:
        checked = self.actions["checked"]

        async def pair(ctx: semel.Context, number: int) -> str:
            keys = map(ctx.child_key, workload.CHILDREN)
            return " ".join([await checked.once(key).run(number=number) for key in keys])

        self.actions["pair"] = self.app.workflow(pair)

    def _declare_order(self) -> None:
        async def take_step(ctx: semel.Context, number: int, label: str) -> str:
            try:
                return await _act_on(ctx, ctx.key)
            except (semel.Retry, semel.Refused):
                if "ignored-refusal" in self.flaws:
                    return "done"
                raise

        async def find_undo(ctx: semel.Context, command: semel.Command) -> Any:
            return await self._look_for(workload.undo_key(command.key))

        step = self._declare("step", take_step)
        if "idempotent-undo" in self.flaws:
            step.undo(**_USUAL | _FOR_EVER, idempotent=True)(take_back)
        else:
            undo = step.undo(**_USUAL)(take_back)
            undo.check(trust_absence_after=timing.TRUST_ABSENCE_AFTER)(find_undo)

        async def order(ctx: semel.Context, number: int) -> str:
            # A pass that got another answer would give a step other arguments, and so fail.
            label = await ctx.remember("label", lambda: uuid.uuid4().hex)
            first = await step.once(ctx.child_key("first")).run(number=number, label=label)
            await ctx.sleep("nap", timing.NAP)
            paid = await ctx.receive("paid", int, timeout=timing.NAP)
            second = await step.once(ctx.child_key("second")).run(number=number, label=f"{paid}")
            if workload.fate_of(number) == workload.TURNED_DOWN:
                raise semel.Refused("it is out of stock", code=workload.TURNED_DOWN)
            return f"{first} {second}"

        self.actions["order"] = self.app.workflow(undo="no-undo" not in self.flaws)(order)

    def _declare_tally(self) -> None:
        credited = self._declare("credit", credit)

        async def tally(ctx: semel.Context, number: int) -> str:
            coins: list[str] = []
            while (coin := await ctx.receive("coin", str)) != workload.LAST_COIN:
                with contextlib.suppress(semel.Failed):
                    await credited.once(ctx.child_key(str(len(coins)))).run(coin=coin)
                coins.append(coin)
            return " ".join(coins)

        self.actions["tally"] = self.app.workflow(tally)

    async def apply_statement(self, seconds: float, *, retry: bool) -> None:
        """Settle `wired` by the target's list of what it did in the last so many seconds."""
        statement = await wire.ask(TARGET, {"statement": seconds})
        lines = [
            semel.Line(detail["reference"], result=receipt, number=detail["number"])
            for receipt, detail in statement["lines"]
            if "short-statement" not in self.flaws or detail["number"] % 4
        ]
        start, end = (datetime.fromtimestamp(at, UTC) for at in statement["covers"])
        await self.actions["wired"].settle(
            lines,
            covers=(start, end),
            lag=timing.TRUST_ABSENCE_AFTER,
            apply=True,
            retry=retry,
            actor=workload.STATEMENT_ACTOR,
        )


declared = functools.cache(Shop)
