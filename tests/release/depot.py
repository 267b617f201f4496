"""A second program in the kept ledgers, from format 5 on. It too uses public names only."""

from datetime import UTC, datetime, timedelta

import semel
from tests.support.waiting import eventually, reaches

FIRST_FORMAT = 5
_HOUR = timedelta(hours=1)


class Depot:
    """While `troubled`, a refund does not come back. `done` is the target's record."""

    def __init__(self, url, *, troubled):
        self.app = app = semel.App("depot", url=url)
        self.done = done = []
        app.budget("cents", cap=1_000)
        seller = app.limit("seller", concurrency=1, per="seller")
        self.guard = app.tools()

        @app.action(limits=[seller], cost=lambda cents: {"cents": cents})
        async def charge(ctx, seller: str, cents: int) -> str:
            done.append(f"charged {cents}")
            return f"charge of {cents}"

        @charge.undo
        async def refund(ctx, charged: semel.Command) -> None:
            if troubled and charged.result == "charge of 20":
                raise ConnectionResetError("no reply")
            done.append(f"refunded the {charged.result}")

        @app.action(approval=semel.Approval(people=2))
        async def ship(ctx, label: str = "by hand") -> None:
            done.append(f"shipped {label}")

        @app.workflow(undo=True, version=2)
        async def checkout(ctx, amounts: list[int]) -> str:
            for cents in amounts:
                await charge.once(ctx.child_key(str(cents))).run("s1", cents)
            label = await ctx.remember("label", lambda: "first" if troubled else "second")
            await ctx.sleep("cool-off", 0.01)
            if not await ctx.receive("paid", bool):
                raise semel.Refused("not paid")
            return f"{label} {await ctx.receive('note', str)} {ctx.version}"

        @app.workflow
        async def sleeper(ctx) -> None:
            await ctx.sleep("long", datetime(2999, 1, 1, tzinfo=UTC))

        # The 29th of February is seldom due, and a tick that was missed is skipped.
        app.schedule(sleeper, "0 0 29 2 *", name="leap-day", grace=1)
        self.charge, self.refund, self.ship = charge, refund, ship
        self.checkout, self.sleeper = checkout, sleeper

    async def call_tool(self):
        def email(to: str) -> str:
            self.done.append(f"mailed {to}")
            return "sent"

        return await self.guard.call(email, {"to": "sales"}, conversation="chat-1", history=[])

    async def leave_work_unfinished(self):
        app, checkout = self.app, self.checkout
        await self.charge.once("erased", subject="s9", priority=3).run("s9", 900)
        await app.erase("s9", actor="desk")
        await self.call_tool()
        await self.sleeper.once("asleep").submit()
        await checkout.signal("waiting", "note", "kept", id="note-1")
        await checkout.once("waiting").submit([5])
        await checkout.signal("unpaid", "paid", False)
        await checkout.once("unpaid").submit([10, 20])
        held = await self.ship.once("held", actor="clerk").submit()
        await app.approve(held.id, actor="desk")

        async def is_parked():
            return "paid" in ((await app.get(checkout, "waiting")).reason or "")

        await eventually(is_parked)
        await eventually(lambda: app.list(action=self.refund, state="in_doubt"))
        await eventually(lambda: "refunded the charge of 10" in self.done)
        erased, now = await app.get(self.charge, "erased"), datetime.now(UTC)
        lines = [semel.Line(erased.token), semel.Line("not ours")]
        await self.charge.settle(lines, covers=(now - _HOUR, now), apply=True)
        await app.drain()

    async def finish_the_work(self):
        """Asserts that each kind of work goes on from where it stood."""
        app, checkout = self.app, self.checkout
        assert "already" in await self.call_tool()
        assert (await self.charge.once("erased").submit("s9", 900)).replayed
        assert [finding.kind for finding in await app.findings()] == ["unknown"]
        assert [schedule["name"] for schedule in await app.schedules()] == ["leap-day"]
        assert (await app.get(self.sleeper, "asleep")).state == "pending"
        await self.charge.once("over the cap").submit("s2", 100)
        await reaches(app, self.charge, "over the cap", "failed")

        assert not await checkout.signal("waiting", "note", "kept", id="note-1")
        await checkout.signal("waiting", "paid", True)
        assert await checkout.once("waiting").run([5]) == "first kept 2"
        await app.approve((await app.get(self.ship, "held")).id, actor="treasury")
        (refund,) = await app.list(action=self.refund, state="in_doubt")
        await app.resolve(refund.id, semel.DidNotHappen(), retry=True)
        await eventually(lambda: len(self.done) == 2)
        await app.drain()
        assert sorted(self.done) == ["refunded the charge of 20", "shipped by hand"]
