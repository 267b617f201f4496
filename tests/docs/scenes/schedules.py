from datetime import UTC, datetime
from types import SimpleNamespace

from semel.testing import sandbox


async def play(page):
    paid, alerts = [], []

    async def pay_salaries(month, reference):
        paid.append(month)

    async def alert(text, dedupe_key):
        alerts.append(text)

    page.give(bank=SimpleNamespace(pay_salaries=pay_salaries), pager=SimpleNamespace(alert=alert))
    await page.run("app.schedule(", "tell_of_tick")
    async with sandbox(page.app) as clock:
        await page.app.hold_schedule("pay_staff")
        clock.jump(datetime(2021, 3, 1, tzinfo=UTC))
        await page.app.hold_schedule("pay_staff", held=False)
        await clock.advance("30d")
        clock.jump("30d")
        await clock.advance(0)
        await page.run("app.schedules()")
    assert paid == ["2021-03"]
    assert [text[:40] for text in alerts] == ["pay_staff@2021-04-25T07:00:00Z: Missed 1"]
