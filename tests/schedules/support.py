"""A payroll whose stand-in bank counts what it was asked to pay."""

from datetime import datetime

import pytest

import semel

on_both_stores = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
WEEKDAYS = "0 9 * * MON-FRI"
WEDNESDAY = "2020-01-01T08:00"


def at(utc):
    return datetime.fromisoformat(utc + "Z")


class Payroll:
    def __init__(self, url=None, *, paid=None, action="pay", cron=WEEKDAYS, options=(), **how):
        self.app = app = semel.App("shop", url=url, lease="3000d")  # so that a clock may jump
        self.paid, self.heard = [] if paid is None else paid, []

        @app.action(name=action, **dict(options))
        async def pay(ctx, cents: int = 1, month: str = "") -> None:
            self.paid.append(ctx.key.partition("@")[2][5:16] + month)

        @app.on("cancelled", "failed")
        async def alert(ctx, command):
            self.heard.append(command)

        self.pay = pay
        if cron:
            app.schedule(pay, cron, **how)

    async def work_at(self, clock, moment):
        """Start a worker at that time, let it do what is due, and give the schedules."""
        clock.set(moment)
        async with self.app:
            await self.app.drain()
            return await self.app.schedules()
