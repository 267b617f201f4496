from tests.docs.stand_ins import shop


async def play(page):
    shop(page)
    await page.run()  # the app is never opened, so nothing is sent
