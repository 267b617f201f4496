"""Makes docs/images/console.png. Given a folder, it also puts every page there, in four looks.

    .venv/bin/python -m tests.console.screenshots [FOLDER]

The picture in the docs was taken with Debian's fonts-inter and fonts-jetbrains-mono installed.
"""

import asyncio
import itertools
import logging
import sys
import tempfile
from pathlib import Path

from playwright.async_api import async_playwright

from tests.console.history import add_history
from tests.console.scene import Shop, served
from tests.support.scripted import sql
from tests.support.servers import find_program

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "console.png"
SIZES = {"desktop": {"width": 1360, "height": 860}, "phone": {"width": 390, "height": 800}}
# So that the trouble looks like a night's, and not like this second's.
_MINUTES_AGO = {"invoice-20417": 192, "fulfil/order-88213/courier": 47, "ticket-5512": 26}
_MINUTES_AGO |= {"invoice-20388": 410, "evt_1Qx09Lk2": 75}


def _age(url):
    for key, minutes in _MINUTES_AGO.items():
        earlier = ", ".join(f"{c} = {c} - {minutes * 60}" for c in ("created_at", "began_at"))
        sql(url, f"UPDATE semel_commands SET {earlier} WHERE key = '{key}'")
        command = f"(SELECT id FROM semel_commands WHERE key = '{key}')"
        sql(url, f"UPDATE semel_history SET at = at - {minutes * 60} WHERE command = {command}")


async def _shoot(browser, server, pages, folder, *, size, scheme):
    context = await browser.new_context(viewport=SIZES[size], color_scheme=scheme)
    page = await context.new_page()
    await page.goto(f"{server.url}/console/login")
    if folder:
        await page.screenshot(path=folder / f"login-{size}-{scheme}.png")
    await page.get_by_label("Token").fill(server.tokens["operator"])
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/console/")
    if not folder:
        await page.screenshot(path=PICTURE)
    for name, path in pages.items():
        await page.goto(f"{server.url}/console/{path}")
        await page.screenshot(path=folder / f"{name}-{size}-{scheme}.png", full_page=True)
    await context.close()


async def main(url, folder):
    shop = Shop(url)
    async with shop.app.open(work=False):
        add_history(url, 31_000, 86_400)
    async with served(shop.app) as server, async_playwright() as playwright:
        pages = await shop.stage_everything()
        await shop.add_peer("standby-1", server.url)
        _age(url)
        browser = await playwright.chromium.launch(executable_path=find_program("chromium"))
        await _shoot(browser, server, {}, None, size="desktop", scheme="light")
        for size, scheme in itertools.product(SIZES, ("light", "dark")) if folder else ():
            await _shoot(browser, server, pages, folder, size=size, scheme=scheme)
        await browser.close()


if __name__ == "__main__":
    logging.getLogger("semel").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(
            main(f"sqlite:///{scratch}/shop.db", Path(sys.argv[1]) if sys.argv[1:] else None)
        )
