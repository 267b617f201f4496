import contextlib
from types import SimpleNamespace

import semel
from semel.testing import sandbox
from tests.docs.stand_ins import shop


async def play(page):
    app, bank = shop(page)
    async with sandbox(app) as clock:
        start, bank.loses_replies = clock.now, True
        for key in ("booked", "too recent"):
            await clock.advance("2d")
            with contextlib.suppress(semel.InDoubt):
                await page.payout.once(key).run("A-7", 5)
        bookings = [
            SimpleNamespace(reference=r, id="tr_81", cents=5) for r in (bank.paid[0], "Fee")
        ]
        page.give(bookings=bookings, start=start, end=clock.now)
        await page.run("payout.settle")
        assert await page.payout.once("booked").run("A-7", 5) == "tr_81"
        await page.run("app.dismiss")
        assert await app.findings() == []
