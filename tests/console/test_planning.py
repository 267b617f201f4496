"""The plan editor and runs, in Chromium."""

import asyncio
import re
from typing import Literal

from playwright.async_api import expect

import semel
from semel.plans.source import Source
from tests.console.browsing import IN_A_BROWSER, button, confirm, console, deployed, go, intercept
from tests.support.scripted import sql
from tests.support.waiting import eventually

pytestmark = IN_A_BROWSER

PLAN = """\
# Agreed with legal.
name: sale
schedule: {cron: "0 20 29 2 *"}
phases:
  - name: open
    steps:
      - {action: purge_cache}
      - {action: announce, args: {subject: "We are #1", recipients: 5}}
      - {action: rota, args: {days: [wed, mon]}}
    until: {after: 90m}
  - name: close
    steps:
      - {action: set_prices, args: {percent: 1}}
"""


async def test_no_work_on_a_draft_is_lost(browser, deployment):
    app = deployment.shop.app

    @deployment.shop.action()
    async def rota(ctx, days: list[Literal["mon", "tue", "wed"]]) -> None: ...

    async with console(browser, deployment) as page:
        await app.plans.publish(PLAN, destructive=True)
        await app.plans.hold("sale")
        await go(page, "editor?plan=sale")
        steps, subject = page.locator(".step"), page.get_by_label("subject")
        await button(page, "YAML").click()
        await expect(page.locator("#source")).to_have_value(PLAN)
        await page.locator("#source").fill("")
        await button(page, "Form").click()
        await expect(page.locator("#field-name")).to_have_value("")
        await button(page, "Undo").click()
        await expect(page.locator("#source")).to_have_value(PLAN)
        await button(page, "Form").click()
        await expect(steps).to_have_count(4)

        await button(steps.first, "Remove the step").hover()
        for count in (1, 2):  # a double click, slow enough for the next step to have moved up
            await page.mouse.down(click_count=count)
            await page.mouse.up(click_count=count)
            await expect(steps).to_have_count(3)
        await button(page.locator("#part-1"), "Remove the phase").click()
        await expect(page.locator("#remove-phase")).to_contain_text("close has 1 step.")
        await button(page, "Remove").click()
        await expect(steps).to_have_count(2)
        await page.keyboard.press("Control+z")
        await expect(steps).to_have_count(3)

        await steps.first.get_by_label("Action").press("ArrowDown")
        await expect(subject).to_have_count(0)
        await page.keyboard.press("ArrowUp")
        await expect(subject).to_have_value("We are #1")

        await intercept(page, "**/console/editor", lambda route: route.abort(), times=1)
        await page.get_by_label("days").select_option(label=["mon", "tue", "wed"])
        await expect(page.locator("#trouble")).to_contain_text("not answering")
        await expect(button(page, "Publish")).to_be_enabled()

        sql(deployment.shop.url, "DELETE FROM semel_logins")
        await subject.fill("We are #1 again")
        await button(page, "Log in again").click()
        await page.wait_for_url("**/login?*")
        await page.get_by_label("Token", exact=True).fill(page.server.tokens["operator"])
        await page.keyboard.press("Enter")
        await expect(subject).to_have_value("We are #1 again")

        await app.plans.publish(
            PLAN.replace("percent: 1", "percent: 2"), destructive=True, actor="bob"
        )
        await button(page, "Publish").click()
        await expect(page.locator("#ask")).to_contain_text("Its schedule is held")
        await button(page.locator("#ask"), "Publish").click()
        await expect(page.locator("#ask")).to_contain_text("Version 2 was published by bob")
        await button(page.locator("#ask"), "Close").click()
        await expect(page.locator("#rival")).to_contain_text("percent: 2")
        await button(page, "Keep my draft").click()
        await button(page, "Publish").click()
        await button(page.locator("#ask"), "Publish").click()
        await page.wait_for_url("**/plans/sale")
        source = (await app.plans.plan("sale"))["source"]
        assert source.startswith("# Agreed with legal.")
        assert [step["args"] for step in Source(source).data["phases"][0]["steps"]] == [
            {"subject": "We are #1 again", "recipients": 5},
            {"days": ["wed", "mon", "tue"]},
        ]


@deployed("postgres")
async def test_a_run_that_moves_can_be_paused_and_cancelled(browser, deployment):
    shop, turns, begun = deployment.shop, asyncio.Semaphore(0), []

    @shop.action()
    async def slow(ctx) -> None:
        begun.append(ctx.key)
        await turns.acquire()

    async with console(browser, deployment) as page:
        plan = f"name: long\nphases: [{{name: a, steps: [{'{action: slow}, ' * 9}]}}]"
        run = await shop.run(plan, "k", lambda run: begun)
        await go(page, f"runs/{run['id']}")
        for name, words, moves, then in [
            ("Pause", "Pause", True, "Paused"),
            ("Resume", "Resume", False, "Running"),
            ("Cancel run", "Cancel the run", True, "Cancelled"),
        ]:
            await button(page, name).click()
            if moves:  # while the dialog is open
                before = len(begun)
                turns.release()
                await eventually(lambda before=before: len(begun) > before)
            await confirm(page, words)
            await expect(page.locator("h1")).to_contain_text(then)
        turns.release()
        assert (await shop.app.plans.run(run["id"]))["state"] == "cancelled" and len(begun) == 3


EMPTY = """\
name: posters
schedule: {cron: "0 20 29 2 *"}
phases:
  - name: up
    steps:
      - {action: put_up, args: {streets: [], days: [], note: null}}
    until: {after: 90m}
"""


@deployed("proxy")
async def test_empty_fields_a_taken_name_the_next_run_and_a_revert_in_doubt(browser, deployment):
    shop, put = deployment.shop, []

    @shop.app.action
    async def put_up(
        ctx, streets: list[str], days: list[Literal["mon", "tue"]], note: str | None
    ) -> None:
        put.append((streets, days, note))
        await ctx.track("poster")

    @put_up.revert(max_attempts=1)
    async def take_down(ctx, poster: semel.Resource) -> None:
        raise OSError("no route")

    async with console(browser, deployment._replace(workers=1)) as page:  # no other has `put_up`
        await shop.app.plans.publish(EMPTY, actor="bob")
        for path in ("plans", "plans/posters"):
            await go(page, path)
            await expect(page.locator("main")).to_contain_text(
                re.compile(r"29 Feb \d{4} \d\d:\d\d \S+\s+in \d")
            )
        await expect(page.locator("#phases")).to_contain_text("Then it waits 1 h 30 min.")

        await go(page, "editor?as=yaml")
        await page.locator("#source").fill(EMPTY.replace("    until: {after: 90m}\n", ""))
        await expect(page.locator("#rival")).to_contain_text(
            "The name posters is taken. Version 1 was published by bob."
        )
        await expect(button(page, "Publish")).to_be_disabled()
        await button(page, "Keep my draft").click()
        await expect(button(page, "Publish")).to_be_enabled()
        await button(page, "Form").click()
        await page.get_by_label("streets").press_sequentially("12\nMill Lane")
        await page.get_by_label("days").select_option(label=["tue"])
        await page.get_by_label("note required").press_sequentially("7")
        await button(page, "YAML").click()
        await expect(page.locator("#source")).to_have_value(re.compile("Mill Lane"))
        await button(page, "Publish").click()
        await button(page.locator("#ask"), "Publish").click()

        await button(page, "Start a run").click()
        await button(page.locator("#ask"), "Start").click()
        await page.wait_for_url("**/runs/*")

        async def is_stuck():
            return (await shop.app.plans.runs())[0]["teardown"] == "stuck"

        await eventually(is_stuck)
        assert put == [(["12", "Mill Lane"], ["tue"], "7")]
        for path in (page.url.partition("/console/")[2], "resources", ""):
            await go(page, path)
            await expect(page.get_by_text("Revert in doubt")).to_be_visible()
