"""Workflows, statements, schedules, limits and agents, with effects counted at stand-ins."""

import re

import pytest
from playwright.async_api import expect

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
)
from tests.console.work import BusyShop
from tests.support.waiting import eventually, reaches

pytestmark = IN_A_BROWSER


@pytest.fixture
def deployment(deployment):
    return deployment._replace(shop=BusyShop(deployment.shop.url))


async def lose_the_next_answer(page, pattern):
    async def lose(route):
        if route.request.method != "POST" or lost:
            return await route.continue_()
        lost.append(route)
        await lose_the_answer(route)

    lost = []
    await intercept(page, pattern, lose)


@deployed("postgres")
async def test_a_workflow_is_signalled_undone_and_interrupted(browser, deployment):
    shop, app = deployment.shop, deployment.shop.app
    async with console(browser, deployment) as page:
        ask, tree = page.locator("#ask"), page.locator("#tree")
        workflow = await shop.waiting_checkout("1")
        await go(page, f"commands/{workflow.id}")
        await expect(tree.locator(".name")).to_contain_text(["checkout", "reserve", "Signal paid"])
        await expect(tree.locator(".axis")).to_contain_text("now")
        await expect(tree).to_contain_text("Times out")
        await button(tree, "Send it").click()
        await ask.get_by_label("Value").fill('{"cents": 9007199254740993, "card": "4242"}')
        await lose_the_next_answer(page, "**/api/signals")
        await button(ask, "Send").click()
        await confirm(page, "Send again")
        await app.wait(workflow.id)
        await refresh(page)
        await expect(page.locator("#signals tbody tr")).to_have_count(1)
        await button(page, "Undo").click()
        await expect(ask).to_contain_text("order: charge checkout/order-1/charge, reserve check")
        await expect(ask).to_contain_text("no undo, and stand: print_label")
        await confirm(page, "Undo it")
        await app.wait((await app.command(workflow.id)).undo)
        charged = ["reserve 1", "charge 1 9007199254740993", "print 1"]
        assert shop.done == [*charged, "give back 1", "release 1"]
        await refresh(page)
        await expect(tree.locator(".is-undo .outcome")).to_contain_text(["Succeeded"] * 2)

        stuck = await shop.paid_checkout("88226")
        label = await reaches(
            app, "print_label", "dispatch/checkout/order-88226/dispatch/label", "running"
        )
        await go(page, f"commands/{stuck.id}")
        await button(page.locator(".top"), "Interrupt").click()
        await confirm(page, "Interrupt")
        await reaches(app, "print_label", label.key, "in_doubt")
        await refresh(page)
        await expect(button(tree, "It happened")).to_be_visible()
        assert (await app.command(label.id)).code == "interrupted"


@deployed("proxy")
async def test_a_statement_is_read_applied_and_worked_through(browser, deployment):
    shop, app = deployment.shop, deployment.shop.app
    async with console(browser, deployment) as page:
        table, options, silent, lost = await shop.statement()
        report, form = page.locator("#report"), page.locator("#upload")
        await go(page, "statements")
        file = {"name": "june.csv", "mimeType": "text/csv", "buffer": table}
        await form.get_by_label("Files").set_input_files(file)
        await form.locator("[name=action]").select_option(options.pop("action"))
        await button(form, "Show the report").click()
        await expect(form.get_by_role("alert")).to_contain_text("--reference")
        for name, value in options.items():
            await form.locator(f"[name={name}]").fill(value)
        await button(form, "Show the report").click()
        await expect(report.locator("[data-list=did_not_happen]")).to_contain_text(lost.key)
        assert (await app.command(silent.id)).state == "in_doubt"
        await report.get_by_label("Try the one").check()
        await lose_the_next_answer(page, "**/console/statements")
        await button(report, "Apply this report").click()
        await expect(report).to_contain_text("Pressing again is safe")
        await button(report, "Apply this report").click()
        await expect(report).to_contain_text("first applied by on-call")
        await app.wait(lost.id)
        assert (shop.effects[silent.key], shop.effects[lost.key]) == (1, 1)

        await go(page, "")
        await expect(page.locator("#findings .item")).to_have_count(3)
        await page.keyboard.type("a1")
        await confirm(page, "Dismiss")
        assert not await app.findings()


@deployed("postgres")
async def test_schedules_limits_approvers_and_a_conversation(browser, deployment):
    shop, app = deployment.shop, deployment.shop.app
    await shop.miss_ticks()
    async with console(browser, deployment) as page:
        paths, main = await shop.stage_work(), page.locator("main")
        await page.keyboard.type("gs")
        await expect(page.locator("[data-label=Next]")).to_contain_text(re.compile(r"in 1\d h"))
        await page.get_by_role("link", name="3 ticks started nothing").click()
        await button(page, "Run it now").click()
        await page.locator("#ask [type=submit]").click()
        await expect(page.locator("#missed")).to_contain_text("Run later:")
        await button(page, "Hold").click()
        await confirm(page, "Hold")
        await expect(page.locator("#terms")).to_contain_text("Not until it is released")
        assert [schedule["state"] for schedule in await app.schedules()] == ["held"]
        await eventually(lambda: "pay warehouse" in shop.done)

        await page.keyboard.type("gl")
        await expect(page.locator("#budget-cents")).to_contain_text("1 command waits for room")
        await expect(page.locator("#budget-texts .budget")).to_have_text(
            ["A-22913 of 3", "A-11871 of 3"]
        )
        await expect(page.locator("#limits")).to_contain_text("Started in the last 1 h2 of 30")

        await go(page, paths["approval"])
        approvers = page.locator("#approvers li")
        await expect(approvers).to_contain_text(["finance approved", "1 more person must approve"])
        await expect(approvers.last).to_contain_text("Any operator but on-call, finance.")

        await page.keyboard.type("ga")
        await page.get_by_role("link", name="chat-4471").click()
        await expect(page.locator("#sums b")).to_have_text(["3", "2", "2"])
        await expect(page.locator("#calls h3").first).to_contain_text("Replayed 2 times")
        await expect(page.locator("#spending")).to_contain_text("6,500 of 20,000")
        await button(main, "Approve").click()
        await confirm(page, "Approve")
        await expect(page.locator("#toast")).to_contain_text("only inside its agent")
        assert "close C-18" not in shop.done
        await shop.close_account("chat-4471")
        assert (shop.done.count("close C-18"), shop.done.count("pay warehouse")) == (1, 1)
