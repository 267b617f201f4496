import os

import asyncpg

from tests.docs.stand_ins import recorder, shop


async def play(page):
    app, _ = shop(page)
    calls, url = [], os.environ["SEMEL_URL"]
    page.swap("postgresql://shop@localhost/shop", url)
    async with asyncpg.create_pool(url, min_size=1) as pool:
        await pool.execute("CREATE TABLE orders (id int)")
        page.give(pool=pool, order_id=7, send_receipt=recorder(app, "send_receipt", calls))
        await page.run()
        assert await pool.fetchval("SELECT id FROM orders") == 7
    async with app:
        await app.drain()
    assert calls == [("send_receipt", "order-7")]
