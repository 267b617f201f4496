import asyncio

import semel


async def play(page):
    await asyncio.to_thread(page.execute, page.block("def payout"))
    app = semel.App("checkout")
    charge = app.action(name="charge")(lambda ctx, order: None)
    ship = app.action(name="ship")(lambda ctx, order: "shipped")
    page.give(app=app, charge=charge, ship=ship, model=None, tools=[])
    # The guide to agents runs the real framework.
    page.give(create_agent=lambda model, tools, middleware: middleware)
    await page.run("def checkout", "create_agent")
    async with app:
        await page.checkout.signal("7", "packed", None, id="1")
        assert await page.checkout.once("7").run("7") == "shipped"
