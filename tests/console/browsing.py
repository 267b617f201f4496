"""The console in Chromium. A module of such tests sets `pytestmark = IN_A_BROWSER`."""

import contextlib
from typing import NamedTuple

import pytest
from playwright.async_api import expect

from tests.console.proxy import proxy
from tests.console.scene import Shop, served
from tests.support.waiting import PATIENCE_SECONDS

IN_A_BROWSER = [pytest.mark.asyncio(loop_scope="package"), pytest.mark.timeout(400)]
expect.set_options(timeout=PATIENCE_SECONDS * 1000)

# The store, the number of workers, and the path prefix of a proxy in front.
DEPLOYMENTS = {
    "sqlite": ("sqlite", 1, ""),
    "postgres": ("postgres", 2, ""),
    "proxy": ("sqlite", 1, "/ops/semel"),
}


class Deployment(NamedTuple):
    shop: Shop
    workers: int = 1
    prefix: str = ""


@contextlib.asynccontextmanager
async def tab(browser, origin, **options):
    """It fails on a script's error, a breach of the content policy, or a request elsewhere."""
    context = await browser.new_context(viewport={"width": 1280, "height": 900}, **options)
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    faults = []
    context.on("weberror", lambda raised: faults.append(raised.error))
    context.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    context.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
    try:
        yield await context.new_page()
    finally:
        await context.close()
        assert not faults


@contextlib.asynccontextmanager
async def console(browser, deployment, **options):
    """An operator's tab. It has the `server`, and its address as the browser knows it in `root`."""
    shop, workers, prefix = deployment
    async with contextlib.AsyncExitStack() as stack:
        server = await stack.enter_async_context(served(shop.app, prefix=prefix))
        for _ in range(workers - 1):
            await stack.enter_async_context(shop.second_app())
        root = await stack.enter_async_context(proxy(server.url, prefix)) if prefix else server.url
        page = await stack.enter_async_context(tab(browser, root, **options))
        page.server, page.root = server, root
        await page.goto(login_link(page, "on-call"))
        await page.wait_for_url("**/console/")
        yield page


def login_link(page, actor):
    return page.server.login_link(actor).replace(page.server.url, page.root)


async def go(page, path):
    await page.goto(f"{page.root}/console/{path}")


async def refresh(page):
    """Without waiting for the page's own turn, as when its tab is looked at again."""
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def confirm(page, name):
    await button(page.locator("#ask"), name).click()
    await expect(page.locator("#ask")).to_be_hidden()
