"""The console in Chromium. A module of such tests sets `pytestmark = IN_A_BROWSER`."""

import contextlib
from typing import NamedTuple

import pytest
from playwright.async_api import expect

from tests.console.proxy import proxy
from tests.console.scene import Shop, served
from tests.support.waiting import PATIENCE_SECONDS, eventually

IN_A_BROWSER = [pytest.mark.asyncio(loop_scope="package"), pytest.mark.timeout(400)]
expect.set_options(timeout=PATIENCE_SECONDS * 1000)

_DESKTOP = {"width": 1280, "height": 900}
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


def deployed(*names):
    """The tests are spread over the deployments, as running each in all would take too long."""
    return pytest.mark.parametrize("deployment", names, indirect=True)


async def _new_tab(browser, options):
    context = await browser.new_context(viewport=_DESKTOP, **options)
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    page = await context.new_page()
    faults = page.faults = []
    context.on("weberror", lambda raised: faults.append(raised.error))
    context.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    context.on("request", lambda to: to.url.startswith(page.origin) or faults.append(to.url))
    return page


async def _wipe(page):
    for other in page.context.pages[1:]:
        await other.close()
    await page.evaluate("sessionStorage.clear(), localStorage.clear()")
    await page.goto("about:blank")
    await page.unroute_all(behavior="ignoreErrors")
    await page.context.clear_cookies()
    await page.set_viewport_size(_DESKTOP)


@contextlib.asynccontextmanager
async def tab(browser, origin, **options):
    """It fails on a script's error, a breach of the content policy, or a request elsewhere.

    Opening a tab costs as much as a short test, so one without options is passed on to the next.
    """
    page = (not options and browser.spare_tab) or await _new_tab(browser, options)
    if not options:
        browser.spare_tab = None
    page.origin = origin
    try:
        yield page
        if not (options or page.faults):
            await _wipe(page)
            browser.spare_tab = page
    finally:
        if page is not browser.spare_tab:
            await page.context.close()
        faults, page.faults[:] = page.faults[:], []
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


async def intercept(page, pattern, handle, times=None):
    """As `page.route`, which may return a moment before Chromium begins to intercept."""
    probe = f"{page.root}/console/static/0/probe"
    await page.route(probe, lambda route: route.fulfill(status=204))
    await page.route(pattern, handle, times=times)
    await eventually(lambda: page.evaluate("async to => (await fetch(to)).status == 204", probe))


async def lose_the_answer(route):
    """The server gets the request, as from the browser, which adds this header at the very end."""
    answer = await route.fetch(headers={**route.request.headers, "sec-fetch-site": "same-origin"})
    await route.abort()
    assert answer.ok, await answer.text()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def confirm(page, name):
    await button(page.locator("#ask"), name).click()
    await expect(page.locator("#ask")).to_be_hidden()
