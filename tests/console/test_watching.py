"""In Chromium: what a page shows must stay true while it is open, and after going back."""

import asyncio
import re
from datetime import UTC
from zoneinfo import ZoneInfo

from playwright.async_api import expect

from tests.console.browsing import (
    IN_A_BROWSER,
    button,
    confirm,
    console,
    deployed,
    go,
    intercept,
    refresh,
)
from tests.console.history import add_history, add_waiting
from tests.support.scripted import sql

pytestmark = IN_A_BROWSER


@deployed("proxy")
async def test_a_search_is_kept_and_its_later_pages_are_live(browser, deployment, monkeypatch):
    monkeypatch.setattr("semel.web.console.commands.PAGE_ROWS", 2)
    monkeypatch.setattr("semel.web.console.commands.FIRST_EFFORT", 2)
    shop = deployment.shop
    async with console(browser, deployment, timezone_id="Asia/Tokyo") as page:
        held = [await shop.refund.once(f"k{n}").submit("1", 100) for n in range(6)]
        keys = page.locator("#found .key")
        await go(page, f"commands?key={held[0].token.upper()}")  # it looks further by itself
        await keys.click()
        accepted, at = page.locator("#details time"), held[0].created_at
        await expect(accepted).to_have_text(f"{at.astimezone(ZoneInfo('Asia/Tokyo')):%F %T} JST")
        await expect(accepted).to_have_attribute("title", f"{at.astimezone(UTC):%F %T} UTC")
        await button(page, "Times in JST").click()
        await expect(accepted).to_have_text(f"{at.astimezone(UTC):%F %T} UTC")
        await page.locator(".crumbs").get_by_text("Commands").click()
        await expect(keys).to_have_text(["k0"])

        await page.get_by_label("State").select_option("failed")
        await expect(page.get_by_text("No command matches")).to_be_visible()
        await page.go_back()
        await expect(keys).to_have_text(["k0"])
        await expect(page.get_by_label("State")).to_have_value("")

        async def search(text):
            await page.get_by_label("Key", exact=True).fill(text)
            async with page.expect_navigation():
                await page.keyboard.press("Enter")

        await search(" k3 ")
        await expect(keys).to_have_text(["k3"])
        await search(held[4].id)
        await expect(keys).to_have_text(["k4"])
        await page.get_by_label("State").select_option("failed")
        await expect(page.get_by_text("No command matches")).to_be_visible()

        sql(shop.url, "UPDATE semel_commands SET worker = 'far' WHERE key IN ('k0', 'k5')")
        await go(page, "commands?worker=far")
        await expect(keys).to_have_text(["k5"])
        await page.get_by_role("link", name="Search further").click()
        await expect(keys).to_have_text(["k5", "k0"])

        ((cursor,),) = sql(shop.url, "SELECT seq FROM semel_commands WHERE key = 'k2'")
        await page.clock.install()
        await go(page, f"commands?cursor={cursor}")
        await expect(keys).to_have_text(["k1", "k0"])
        # The server hangs on the next request that the page makes by itself.
        hung = asyncio.Queue()
        await intercept(page, "**/commands?cursor=*", lambda route: hung.put_nowait(route))
        await page.clock.fast_forward(2_000)
        route = await hung.get()
        await page.clock.fast_forward(2_500)
        assert await page.locator("#offline").is_visible()
        await shop.app.cancel(held[0].id)
        await route.continue_()
        await expect(page.locator("#offline")).to_be_hidden()
        await expect(page.locator("#found")).to_contain_text("Cancelled")
        await page.unroute_all(behavior="ignoreErrors")


async def test_the_doctor_a_dead_worker_and_a_paused_inbox(browser, deployment, monkeypatch):
    monkeypatch.setattr("semel.web.console.fleet.FRESH_SECONDS", 0)
    monkeypatch.setattr("semel.web.console.fleet._REST_FACTOR", 0)
    shop = deployment.shop
    async with console(browser, deployment) as page:
        await shop.checked(await shop.doubt("lost"))
        await shop.refund.once("stranded").submit("1", 100)
        await go(page, "doctor")
        promise = page.locator("#promises > div", has_text="Nothing is lost")
        await expect(promise).to_contain_text("Kept")
        sql(shop.url, "UPDATE semel_commands SET action = 'removed' WHERE key = 'stranded'")
        await refresh(page)
        await expect(promise).to_contain_text("At risk")
        await page.get_by_role("link", name="removed (1)").click()
        await expect(page.locator("#found .key")).to_have_text(["stranded"])

        gone = "'gone', 'shop', 'active', '1', '[]', 0, 1, 1, 1, 1e10, 1"
        sql(shop.url, f"INSERT INTO semel_workers VALUES ({gone})")
        sql(shop.url, "UPDATE semel_commands SET worker = 'gone' WHERE key = 'lost'")
        await go(page, "workers")
        await page.locator("#worker-gone").get_by_text("1 in doubt").click()
        await expect(page.locator("#found .key")).to_have_text(["lost"])

        await shop.app.pause("inbox:billing", actor="ann")
        await go(page, "inbox")
        source = page.locator("#source-billing")
        await expect(source).to_contain_text("stored, but none is handled")
        await button(source, "Resume").click()
        await confirm(page, "Resume")
        await shop.message("evt_1")


@deployed("postgres")
async def test_counts_are_exact_at_any_size_and_the_backlog_has_its_lanes(
    browser, deployment, monkeypatch
):
    monkeypatch.setattr("semel.operations.counters._REST_FACTOR", 0)
    shop, url = deployment.shop, deployment.shop.url
    async with shop.app.open(work=False):
        add_history(url, 6_000, 3_000)
    for action, state, count in (("rare", "succeeded", 9), ("fragile", "failed", 2)):
        some = f"SELECT seq FROM semel_commands WHERE state = '{state}' ORDER BY seq LIMIT {count}"
        sql(url, f"UPDATE semel_commands SET action = '{action}' WHERE seq IN ({some})")
    ((failures,),) = sql(url, "SELECT count(*) FROM semel_commands WHERE state = 'failed'")

    async with console(browser, deployment) as page:
        figures, backlog = page.locator("#figures b"), page.locator("#backlog tbody .num")

        async def shows(action, *counts):
            cells = page.locator(f"#action-{action} .num")
            await expect(cells).to_have_text([*counts, *[re.compile("^[^≈]+$")] * 2])

        await shop.app.pause("payout")
        for number in range(60):
            await shop.payout.once(f"k{number}", lane=f"lane{number % 2}").submit("A", 1)
        await go(page, "overview")
        await expect(figures).to_have_text(
            [f"{6_000 - failures:,}", str(failures), "0", re.compile("^≈"), "60"]
        )
        await shows("rare", "9", "0", "0")
        await shows("fragile", "0", "2", "0")
        await expect(backlog).to_have_text(["2", "58", re.compile(r"\d"), "0"])

        await asyncio.to_thread(add_waiting, url, 34_000)
        await refresh(page)
        await expect(figures.last).to_have_text("20,460")
        await expect(backlog).to_contain_text(["10,200", "10,200", "3,400"])
        await go(page, "")
        tiles = ["6,800In doubt", "3,400Approvals", "1Paused actions", "340Blocked lanes"]
        await expect(page.locator("#kinds a")).to_have_text(tiles)
        await button(page.locator("#approvals .item").first, "Reject").click()
        await confirm(page, "Reject for good")
        await expect(page.locator("#kinds a").nth(1)).to_have_text("3,399Approvals")
        await expect(page).to_have_title("(10,200) Needs you · shop")
