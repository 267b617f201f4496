"""The app under test, written as a careful user would write it, against the model target."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

import semel
from semel.core.codec import Codec
from semel.loops import run_inline, settle
from simulation import itinerary
from simulation.controls import CASH
from simulation.process import EPOCH, Process
from simulation.scenario import BUDGET, EVENT, LARGE, UNDO, Kind
from simulation.target import Hear, Reply
from simulation.truth import Try

if TYPE_CHECKING:
    from simulation.world import World

HOOKED = ("succeeded", "failed", "cancelled", "in_doubt", "held")
# Pydantic takes longer to build an action's validators than a whole seed takes to run.
_codecs: dict[str, Codec] = {}


def action_named(app: semel.App, name: str) -> semel.Action[..., Any]:
    return semel.Action(app._binding, app._registry.actions[name])


def build(world: "World", process: Process) -> semel.App:
    scenario = world.scenario
    app = semel.App(
        "sim", url=f"sqlite:///{world.path}", concurrency=scenario.slots, lease=scenario.lease
    )
    app._binding.host = process
    app.budget(BUDGET)
    app.event(EVENT)
    app.event("opening")
    limits = scenario.controls.declare(app)
    for kind in scenario.kinds.values():
        _Handlers(world, process, kind).declare(app, limits.get(kind.name, []))
    if scenario.workflows:
        _declare_workflow(app, scenario.orders_undo, scenario.order_people)
    if scenario.hooks:

        @app.on(*HOOKED)
        async def tell(ctx: semel.Context, command: semel.Command) -> None:
            world.faults.in_a_handler(process)
            world.check(world.judge.hook_ran, command)

    if scenario.itinerary:
        itinerary.declare(world, process, app)
    if scenario.schedule and (timetable := scenario.schedule.version_at(world.scheduler.now)):
        timetable.declare(app)
    for name, action in app._registry.actions.items():
        action.codec = _codecs.setdefault(name, action.codec)
    return app


def _cost(amount: int) -> dict[str, int]:
    return {BUDGET: amount}


def _cost_in_cash_too(amount: int) -> dict[str, int]:
    return {BUDGET: amount, CASH: amount}


def _approval_by(people: int) -> semel.Approval | None:
    return semel.Approval(when=lambda amount: amount >= LARGE, people=people) if people else None


def _declare_workflow(app: semel.App, undo: bool, people: int) -> None:
    @app.workflow(cost=_cost, backoff=0.05, undo=undo, approval=_approval_by(people) or False)
    async def order(ctx: semel.Context, amount: int, shape: str, first: str, second: str) -> str:
        def child(action: str, name: str) -> Awaitable[str]:
            return action_named(app, action).once(ctx.child_key(name)).run(amount=1)

        if shape == "fallback":
            try:
                return await child(first, "first")
            except semel.Failed:
                await asyncio.sleep(0.25)  # in which a person may retry the first
                return await child(second, "fallback")
        if shape == "fan":
            return "+".join(await asyncio.gather(child(first, "left"), child(second, "right")))
        before = await child(first, "first")
        if shape == "chain":
            return f"{before}+{await child(second, 'second')}"
        if shape == "regret":
            await child(second, "second")
            raise semel.Refused("on second thoughts")
        inner = order.once(ctx.child_key("second"))
        its_shape = "fallback" if shape == "nest" else "regret"
        return f"{before}+{await inner.run(amount, its_shape, second, first)}"


class _Handlers:
    """Each is written once as a coroutine. In a plain `def` it blocks, and so never suspends."""

    def __init__(self, world: "World", process: Process, kind: Kind) -> None:
        self._world, self._process, self._kind = world, process, kind
        self._chance, self._target, self._strikes = world.chance, world.target, world.faults.strikes

    def declare(self, app: semel.App, limits: list[Any]) -> None:
        kind = self._kind
        if kind.name.startswith(UNDO):
            return self._declare_undo(action_named(app, kind.name.removeprefix(UNDO)))
        action = app.action(
            name=kind.name,
            timeout=kind.timeout,
            max_attempts=kind.max_attempts,
            backoff=0.05,
            idempotent=kind.window or False,
            prepares=kind.prepares,
            approval=_approval_by(kind.people) or kind.approval,
            doubt="ignore" if kind.ignore_doubt else "resend" if kind.resend else "hold",
            concurrency=kind.concurrency,
            rate=kind.rate and f"{kind.rate}/s",
            pause_after=kind.pause_after,
            retry_on=ConnectionRefusedError,
            refuse_on=PermissionError,
            risk=kind.risk,
            limits=limits,
            cost=_cost_in_cash_too if self._world.scenario.controls.cap else _cost,
        )(self._as_declared(self._act))
        if kind.trust is not None:
            action.check(trust_absence_after=kind.trust)(self._as_declared(self._check))
        if kind.tracks:
            action.revert(max_attempts=2)(self._as_declared(self._revert))
            action.reconcile(self._as_declared(self._reconcile))

    def _declare_undo(self, action: semel.Action[..., Any]) -> None:
        kind = self._kind
        undo = action.undo(
            timeout=kind.timeout,
            max_attempts=kind.max_attempts,
            backoff=0.05,
            idempotent=kind.window or False,
            prepares=kind.prepares,
            approval=kind.approval,
            retry_on=ConnectionRefusedError,
            refuse_on=PermissionError,
        )(self._as_declared(self._undo))
        if kind.trust is not None:
            undo.check(trust_absence_after=kind.trust)(self._as_declared(self._check))

    async def _undo(self, ctx: semel.Context, command: semel.Command) -> str:
        self._world.check(self._world.undo_auditor.undo_started, command)
        return await self._act(ctx, 0)

    def _as_declared(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if not self._kind.sync:
            return function
        return functools.wraps(function)(lambda *a, **named: run_inline(function(*a, **named)))

    async def _wait(self, send: Callable[[Hear], object]) -> Reply:
        if self._kind.sync:
            thread, heard = self._world.thread, []
            send(lambda reply: (heard.append(reply), thread.wake()))
            while not heard:
                thread.wait()
            return heard[0]
        future = self._process.loop.create_future()
        send(lambda reply: settle(future, reply))
        if self._chance.random() < 0.25:  # a client that finishes its request when cancelled
            with contextlib.suppress(asyncio.CancelledError):
                return await asyncio.shield(future)
        return await future

    async def _act(self, ctx: semel.Context, amount: int) -> str:
        kind, stamp = self._kind, None
        with self._trying(ctx, amount) as attempt:
            if kind.tracks:
                stamp = self._target.boot
                await self._call(ctx, "track", ctx.token, stamp=str(stamp))
            elif self._chance.random() < 0.1:
                await self._call(ctx, "note", tried=ctx.attempt)
            if not kind.prepares:
                return await self._send(attempt, stamp)
            await self._prepare()
            if kind.sync:
                with ctx.irreversible():
                    receipt = await self._send(attempt, stamp)
            else:
                async with ctx.irreversible():
                    receipt = await self._send(attempt, stamp)
            if self._strikes("failed preparation", self._process):
                raise semel.Retry("tidying up failed")  # too late to say that nothing happened
            return receipt

    @contextlib.contextmanager
    def _trying(self, ctx: semel.Context, amount: int) -> Iterator[Try]:
        story = self._world.story(self._kind.name, ctx.key)
        deadline = ctx.deadline.timestamp() - EPOCH
        attempt = Try(
            story, self._kind, self._process, ctx.attempt, ctx.token, ctx.actor, amount, deadline
        )
        self._world.check(self._world.judge.handler_started, attempt)
        try:
            yield attempt
            attempt.returned = True
        finally:
            attempt.exited_at = self._world.scheduler.now
            self._world.note(f"{attempt} {'returns' if attempt.returned else 'raises'}")

    async def _call(self, ctx: semel.Context, method: str, *args: Any, **named: Any) -> None:
        if self._kind.sync:
            getattr(ctx, f"{method}_sync")(*args, **named)
        else:
            await getattr(ctx, method)(*args, **named)

    async def _prepare(self) -> None:
        longest = 2 * self._kind.timeout if self._strikes("slow preparation") else 0.08
        seconds = self._chance.uniform(0, longest)
        await self._wait(lambda hear: self._world.scheduler.after(seconds, lambda: hear(Reply(""))))
        self._world.faults.in_a_handler(self._process)
        if self._strikes("failed preparation", self._process):
            raise RuntimeError("preparing failed")

    async def _send(self, attempt: Try, stamp: int | None) -> str:
        world, pick = self._world, self._chance.choice
        world.check(world.judge.effect_started, attempt)
        world.faults.in_a_handler(self._process)
        reply = await self._wait(lambda hear: self._target.send(attempt, stamp, hear))
        world.faults.in_a_handler(self._process)
        attempt.did_nothing = reply.what in ("busy", "refused")
        if reply.what == "busy":
            raise pick((semel.Retry(), semel.Retry(after=0.15), ConnectionRefusedError()))
        if reply.what == "refused":
            raise pick((semel.Refused("no", code=402), PermissionError()))
        if reply.what != "done":
            raise pick((TimeoutError(), TimeoutError(), OSError(), semel.Unknown(reply.what)))
        return reply.receipt

    async def _ask(self, read: Callable[[], str]) -> str:
        reply = await self._wait(lambda hear: self._target.ask(lambda: Reply("done", read()), hear))
        self._world.faults.in_a_handler(self._process)
        if reply.what != "done":
            raise TimeoutError
        return reply.receipt

    async def _check(self, ctx: semel.Context, amount: int) -> Any:
        asked_at = self._world.scheduler.now
        story = self._world.story(self._kind.name, ctx.key)
        story.asked_about.add(ctx.attempt)
        receipt = await self._ask(lambda: self._target.receipts.get(ctx.token, ""))
        self._world.note(f"{story} attempt {ctx.attempt}: the check finds {receipt or 'nothing'}")
        if receipt:
            return semel.Happened(receipt)
        story.noes.append((ctx.attempt, asked_at))
        return semel.DidNotHappen()

    async def _revert(self, ctx: semel.Context, banner: semel.Resource) -> None:
        def take_down() -> str:
            self._target.banners.pop(banner.ref, None)
            return ""

        await self._ask(take_down)

    async def _reconcile(self, ctx: semel.Context, banners: list[semel.Resource]) -> Any:
        self._world.check(self._world.plan_auditor.asked_about, banners)
        boot = await self._ask(lambda: str(self._target.boot))
        return [banner for banner in banners if banner.stamp != boot]
