from datetime import UTC, datetime
from types import SimpleNamespace

from semel.testing import sandbox
from tests.docs.stand_ins import shop


async def play(page):
    app, _ = shop(page)
    paid, alerts = [], []

    async def pay_salaries(month, reference):
        paid.append(month)

    async def alert(text, dedupe_key):
        alerts.append(text)

    page.give(bank=SimpleNamespace(pay_salaries=pay_salaries), pager=SimpleNamespace(alert=alert))
    async with sandbox(app) as clock:
        clock.jump(datetime(2131, 3, 1, tzinfo=UTC))
        await page.run("app.schedule(", "tell_of_tick")
        await clock.advance("30d")
        clock.jump("30d")
        await clock.advance(0)
        await page.run("app.schedules()")
    assert paid == ["2131-03"]
    assert [text[:40] for text in alerts] == ["pay_staff@2131-04-25T07:00:00Z: Missed 1"]
