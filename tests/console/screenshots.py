"""Makes docs/images/console.png. Given a folder, it also puts every page there, in four looks.

    .venv/bin/python -m tests.console.screenshots [FOLDER]

The picture in the docs was taken with Debian's fonts-inter and fonts-jetbrains-mono installed.
"""

import asyncio
import logging
import sys
import tempfile
from pathlib import Path

from playwright.async_api import async_playwright

from semel.access import tokens
from tests.console.history import add_history
from tests.console.scene import served
from tests.console.work import BusyShop
from tests.support.scripted import sql
from tests.support.servers import find_program

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "console.png"
SIZES = {"phone": {"width": 390, "height": 800}, "desktop": {"width": 1360, "height": 826}}
# So that the trouble looks like a night's, and not like this second's.
_MINUTES_AGO = {"invoice-20417": 192, "fulfil/order-88213/courier": 47, "ticket-5512": 26}
_MINUTES_AGO |= {"invoice-20388": 410, "evt_1Qx09Lk2": 75}
_MINUTES_AGO |= {"debt-311": 140}
_MINUTES_AGO |= {"order-88213": 47, "fulfil/order-88213/receipt": 47}


def _age(url):
    for key, minutes in _MINUTES_AGO.items():
        times = ("created_at", "began_at", "finished_at")
        earlier = ", ".join(f"{name} = {name} - {minutes * 60}" for name in times)
        sql(url, f"UPDATE semel_commands SET {earlier} WHERE key = '{key}'")
        command = f"(SELECT id FROM semel_commands WHERE key = '{key}')"
        sql(url, f"UPDATE semel_history SET at = at - {minutes * 60} WHERE command = {command}")


async def _in_both_schemes(page, folder, name):
    for scheme in ("dark", "light"):
        await page.emulate_media(color_scheme=scheme)
        await page.screenshot(path=folder / f"{name}-{scheme}.png", full_page=True)


async def _shoot(browser, server, pages, folder, size):
    page = await browser.new_page(viewport=SIZES[size])
    page.set_default_timeout(120_000)
    await page.goto(f"{server.url}/console/login")
    if folder:
        await _in_both_schemes(page, folder, f"login-{size}")
    await page.get_by_label("Token").fill(server.tokens["operator"])
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/console/")
    if size == "desktop":
        await page.screenshot(path=PICTURE)
    for name, path in pages.items() if folder else ():
        await page.goto(f"{server.url}/console/{path}")
        await _in_both_schemes(page, folder, f"{name}-{size}")
        if name == "command":
            await page.get_by_role("button", name="Force a retry").click()
            await _in_both_schemes(page, folder, f"dialog-{size}")
    await page.close()


async def main(url, folder):
    shop = BusyShop(url)
    await shop.miss_ticks()
    async with shop.app.open(work=False):
        add_history(url, 31_000, 86_400)
    async with served(shop.app) as server, async_playwright() as playwright:
        pages = await shop.stage_everything()
        pages |= await shop.stage_work()
        _age(url)
        await shop.add_peer("standby-1", server.url)
        server.tokens["operator"] = await tokens.create(server.engine, "on-call", "operator")
        browser = await playwright.chromium.launch(executable_path=find_program("chromium"))
        for size in SIZES if folder else ["desktop"]:
            await _shoot(browser, server, pages, folder, size)
        await browser.close()


if __name__ == "__main__":
    logging.getLogger("semel").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(
            main(f"sqlite:///{scratch}/shop.db", Path(sys.argv[1]) if sys.argv[1:] else None)
        )
