import asyncio
from types import SimpleNamespace

from tests.docs.stand_ins import recorder, shop


async def play(page):
    await asyncio.to_thread(page.execute, page.block("semel.App("))
    first = await page.app.list(action="pay")
    assert [command.state for command in first] == ["succeeded", "succeeded", "pending"]
    page.blocks.pop(0)

    app, _ = shop(page)
    calls = []
    page.give(**{name: recorder(app, name, calls) for name in ("debit", "statement", "email")})
    page.give(users=[SimpleNamespace(id=n, address=f"{n}@example.com") for n in range(3)])
    await page.run()
    async with app:
        await app.drain()
    assert (await app.get("transfer", "refund-9")).state == "succeeded"
    assert calls == [("debit", "tx-1"), ("statement", "2026-12")]
    assert [command.key for command in page.commands] == [f"december/{n}" for n in range(3)]
