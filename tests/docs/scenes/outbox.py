import os
from types import SimpleNamespace

import asyncpg


async def play(page):
    calls, url = [], os.environ["SEMEL_URL"]

    async def send_receipt(order_id):
        calls.append(order_id)

    page.swap("postgresql://shop@localhost/shop", url)
    async with asyncpg.create_pool(url, min_size=1) as pool:
        await pool.execute("CREATE TABLE orders (id int)")
        page.give(pool=pool, mailer=SimpleNamespace(send_receipt=send_receipt))
        await page.run()
        await page.place_order(7)
        assert await pool.fetchval("SELECT id FROM orders") == 7
    async with page.app:
        await page.app.drain()
    assert calls == [7]
