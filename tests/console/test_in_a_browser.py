"""In Chromium, with effects counted at the stand-in targets."""

import asyncio
import json
from urllib.parse import quote

from fastapi import FastAPI
from playwright.async_api import expect

import semel
import semel.web
from semel.access import tokens
from tests.console.browsing import (
    IN_A_BROWSER,
    button,
    confirm,
    console,
    deployed,
    go,
    intercept,
    lose_the_answer,
    refresh,
    tab,
)
from tests.console.scene import Shop
from tests.console.work import BusyShop
from tests.server.processes import TOKEN
from tests.server.test_mounting import under_uvicorn
from tests.support.waiting import eventually, reaches

pytestmark = IN_A_BROWSER

MARKUP = "<img src=x onerror=alert(1)>\"'</textarea></script><b id=planted>{{7*7}}"
LOOK = """[
    document.querySelector("main").textContent,
    document.querySelectorAll("#planted, main img").length,
    document.documentElement.scrollWidth,
]"""


@deployed("postgres")
async def test_doubts_appear_live_and_are_settled_or_forced(browser, deployment):
    shop = deployment.shop
    async with console(browser, deployment) as page:
        await expect(page.get_by_text("Nothing needs you")).to_be_visible()
        found, lost = await shop.doubt("found"), await shop.doubt("lost")
        card = page.locator(f"#doubts-{found.id}")
        await shop.checked(found, lost)
        await refresh(page)
        await expect(card).to_contain_text(found.token)
        await button(card, "It happened").click()
        await page.get_by_label("result required").fill("tr_81")
        await page.get_by_label("Note").fill("on the statement")
        await confirm(page, "Settle as happened")
        assert await shop.payout.once("found").run("A-7", 5_000) == "tr_81"
        assert (await shop.app.command(found.id)).history[-2].actor == "on-call"
        await expect(card).to_have_count(0)

        await button(page.locator(f"#doubts-{lost.id}"), "Force a retry").click()
        await expect(page.locator("#ask")).to_contain_text("This may do it twice.")
        await button(page.locator("#ask"), "Force a retry").click()  # refused, for want of a tick
        await page.get_by_label("I accept that the effect may happen twice").check()
        assert (await shop.app.command(lost.id)).state == "in_doubt"
        await confirm(page, "Force a retry")
        await reaches(shop.app, "payout", "lost", "succeeded")
        assert shop.effects == {"found": 1, "lost": 2}


@deployed("postgres")
async def test_a_double_click_and_a_lost_answer_each_approve_once(browser, deployment):
    shop = deployment.shop
    async with console(browser, deployment) as page:
        first, second, third = [await shop.refund.once(key).submit("1", 100) for key in "abc"]
        await refresh(page)
        await button(page.locator(f"#approvals-{first.id}"), "Approve").click()
        await button(page.locator("#ask"), "Approve").dblclick()
        await expect(page.locator(f"#approvals-{first.id}")).to_have_count(0)

        slow = asyncio.Queue()
        await intercept(page, "**/api/runner", lambda route: slow.put_nowait(route), times=1)
        await button(page.locator(f"#approvals-{second.id}"), "Approve").click()
        await button(page.locator("#ask"), "Approve").click()
        route = await slow.get()
        # Were another dialog to open now, its button would stand under this one's answer.
        for _ in range(3):
            await page.keyboard.press("Escape")
        await page.locator(f"#approvals-{third.id} [data-ask=approve]").dispatch_event("click")
        await expect(page.locator("#ask .subjects b")).to_have_text("refund b")
        await lose_the_answer(route)
        await expect(page.locator("#ask")).to_contain_text("may have been done")
        await confirm(page, "Send again")
        await shop.app.drain()
        assert shop.effects == {"a": 1, "b": 1}
        assert len(await shop.app.list(action="semel.control")) == 2


async def test_many_are_decided_at_once_by_keyboard_and_a_stale_one_is_told(browser, deployment):
    shop = deployment.shop
    async with console(browser, deployment) as page:
        held = [await shop.refund.once(key).submit("1", 100) for key in "abcd"]
        await refresh(page)
        await expect(page.locator("#approvals .item")).to_have_count(4)
        await page.keyboard.type("jxjxjx")
        # The second is changed under the tick, and a live update must not hide that.
        await shop.app.retry(held[1].id, args={"cents": 999_999}, actor="eve")
        await refresh(page)
        await expect(page.locator("#approvals")).to_contain_text("999999")
        await expect(page.locator("[data-selected]")).to_have_text("3 selected")
        await page.keyboard.press("1")
        await expect(page.locator(".totals")).to_contain_text("Of these 2")
        await page.keyboard.press("Enter")
        await expect(page.locator("#ask")).to_contain_text("left alone: 1. Approved: 2 of 3.")
        first = page.locator(".subjects li").first
        await expect(first).to_contain_text("'b' has changed since you saw it")
        await expect(first).to_contain_text("last corrected by eve, and it is now held")
        await page.keyboard.type("gc")  # behind the dialog, it would leave the page
        await shop.app.drain()
        assert shop.effects == {"a": 1, "c": 1}

        await page.keyboard.press("Escape")
        await button(page.locator(f"#approvals-{held[3].id}"), "Approve").click()
        await shop.app.cancel(held[3].id, actor="bob")
        await button(page.locator("#ask"), "Approve").click()
        await expect(page.locator("#ask .stale")).to_contain_text("last cancelled by bob")
        await page.keyboard.press("Escape")
        await page.keyboard.type("gc")
        await page.wait_for_url("**/console/commands")
        await page.keyboard.type("/b\n")
        await expect(page.locator("#found tbody tr")).to_have_count(1)


@deployed("proxy")
async def test_a_plan_is_built_published_and_run(browser, deployment):
    shop = deployment.shop
    async with console(browser, deployment) as page:
        await go(page, "editor")
        await page.locator("#field-name").fill("evening")

        async def add(number, action):
            await button(page, "Add a step").click()
            step = page.locator(f"#part-0-{number}")
            await step.get_by_label("Action").select_option(label=action)
            await expect(step).to_contain_text("undone")
            return step

        banner = await add(0, "show_banner")
        await expect(banner).to_contain_text("Can be undone")
        await banner.get_by_label("text required").fill(MARKUP)
        await banner.get_by_label("page required").select_option(label="Basket")
        email = await add(1, "announce")
        await email.get_by_label("subject").fill(MARKUP)
        await email.get_by_label("recipients").fill("5000")
        await expect(page.locator("#dry-run")).to_contain_text("the cap is 1000")
        await expect(button(page, "Publish")).to_be_disabled()
        await email.get_by_label("recipients").fill("250")
        await add(2, "purge_cache")
        await button(page, "YAML").click()
        await expect(page.locator("#source")).to_contain_text("page: basket")
        await button(page.locator("#dry-run"), "Publish").click()
        await page.get_by_label("I have checked the destructive steps").check()
        await button(page.locator("#ask"), "Publish").click()

        async def is_torn_down():
            return all(run["teardown"] == "done" for run in await shop.app.plans.runs())

        await button(page, "Start a run").click()
        await button(page.locator("#ask"), "Start").dblclick()
        await page.wait_for_url("**/runs/*")
        await eventually(is_torn_down)
        await refresh(page)
        await expect(page.locator("h1")).to_contain_text("Completed")
        await expect(page.locator("#resources")).to_contain_text("Reverted")
        await expect(page.locator("#budgets")).to_contain_text("250 of 1,000")
        assert (shop.received, shop.effects) == ([(MARKUP, 250, "all")], {"purge": 1})
        assert not shop.banners and len(await shop.app.plans.runs()) == 1


async def test_markup_stays_text_and_every_page_fits_a_phone(browser, deployment):
    shop = BusyShop(deployment.shop.url)
    app, shop.pages["home"] = shop.app, MARKUP
    app.schedule(shop.refund, "0 0 29 2 *", args={"order": MARKUP, "cents": 1}, name=MARKUP)

    @shop.action(name=MARKUP)
    async def marked(ctx, text: str) -> str:
        await ctx.note(**{MARKUP: MARKUP})
        raise semel.Unknown(MARKUP)

    async with console(browser, deployment._replace(shop=shop)) as page:
        paths = await shop.stage_everything()
        await shop.converse(MARKUP)
        await shop.text_seller.once("k").run(MARKUP[:30])
        held = await shop.write_off.once("k").submit("A-1187", 1_250_000)
        await app.approve(held.id, actor=MARKUP, note=MARKUP)
        for key in (MARKUP, "behind"):
            await marked.once(key, lane=MARKUP, actor=MARKUP).submit(MARKUP)
        doubt = await reaches(app, MARKUP, MARKUP, "in_doubt")
        await app.pause(MARKUP, actor=MARKUP, note=MARKUP)
        await shop.message(MARKUP, MARKUP, event=MARKUP, topic=MARKUP)
        shop.faults["prices"] = [semel.Refused(MARKUP)]
        steps = [
            {"action": "show_banner", "args": {"text": MARKUP, "page": "home"}},
            {"action": "set_prices", "args": {"percent": 1}},
        ]
        plan = {"name": "marked", "description": MARKUP, "phases": [{"name": "a", "steps": steps}]}
        run = await shop.run(json.dumps(plan), MARKUP, lambda run: run["state"] == "paused")
        marked_paths = ["", "overview", "commands", f"commands/{doubt.id}", "plans", "plans/marked"]
        marked_paths += [f"runs/{run['id']}", "editor?plan=marked"]
        marked_paths += ["schedules", f"agents?conversation={quote(MARKUP)}", f"commands/{held.id}"]
        others = [paths[name] for name in ("workflow", "resources", "workers", "inbox", "doctor")]
        others += ["limits", "statements"]

        await page.set_viewport_size({"width": 360, "height": 740})
        for path in (*marked_paths, *others):
            await go(page, path)
            text, planted, width = await page.evaluate(LOOK)
            assert (path in others or MARKUP in text) and not planted and width <= 360, path

        await go(page, "commands")
        for name in ("Key", "Lane", "Actor"):
            await page.get_by_label(name, exact=True).fill(MARKUP)
        await button(page, "Search").click()
        await expect(page.locator("#found tbody tr")).to_have_count(1)
        await page.locator("#found tbody a").click()
        await button(page, "It happened").click()
        for name in ("result required", "Note"):
            await page.locator("#ask").get_by_label(name).fill(MARKUP)
        await confirm(page, "Settle as happened")
        await expect(page.locator("#result")).to_contain_text(MARKUP)
        await expect(page.locator("#toast")).to_contain_text(MARKUP)
        assert await page.locator("#planted, main img").count() == 0


async def test_it_works_under_a_prefix_in_another_app(browser, sqlite_url, monkeypatch):
    shop, host = Shop(sqlite_url), FastAPI()
    host.mount("/ops/semel", semel.web.create_api(shop.app))
    async with shop.app, under_uvicorn(host, monkeypatch) as port:
        held = await shop.refund.once("k").submit("1", 100)
        viewer = await tokens.create(shop.app._binding.engine, MARKUP, "viewer")
        root = f"http://127.0.0.1:{port}/ops/semel/"
        async with tab(browser, root) as page:

            async def log_in(token):
                await page.wait_for_url("**/console/login*")
                await page.get_by_label("Token", exact=True).fill(token)
                await page.keyboard.press("Enter")

            await page.goto(f"{root}console/commands/{held.id}")
            await log_in("wrong")
            await expect(page.get_by_text("unknown or has been revoked")).to_be_visible()
            await log_in(viewer)
            await expect(page.locator("h1")).to_contain_text("Awaits approval")
            await expect(page.locator(".who")).to_contain_text(MARKUP)
            await expect(button(page, "Approve")).to_have_count(0)
            await button(page, "Log out").click()
            await log_in(TOKEN)
            await button(page.locator(".acts"), "Approve").click()
            await confirm(page, "Approve")
            await eventually(lambda: shop.effects["k"])
            (cookie,) = [c for c in await page.context.cookies() if c["name"] != "semel_zone"]
            assert (cookie["path"], cookie["httpOnly"]) == ("/ops/semel", True)
