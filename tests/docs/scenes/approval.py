import semel
from tests.docs.stand_ins import Bank


async def play(page):
    app, bank = semel.App("shop"), Bank()
    page.give(semel=semel, app=app, bank=bank)
    async with app:
        await page.run()
        assert (await app.wait(page.held.id)).result == "tr_1"
