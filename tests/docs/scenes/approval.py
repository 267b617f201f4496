from tests.docs.stand_ins import Bank


async def play(page):
    page.give(bank=Bank())
    await page.run()
    assert await page.main() == "tr_1"
