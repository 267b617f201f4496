"""Steering workflows and settling from a statement, with effects counted at stand-in targets."""

import pytest
from playwright.async_api import expect

from tests.console.browsing import (
    IN_A_BROWSER,
    button,
    confirm,
    console,
    deployed,
    go,
    lose_the_answer,
    refresh,
)
from tests.console.work import BusyShop
from tests.support.waiting import reaches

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
    await page.route(pattern, lose)


@deployed("postgres")
async def test_a_workflow_is_signalled_undone_and_interrupted(browser, deployment):
    shop, app = deployment.shop, deployment.shop.app
    async with console(browser, deployment) as page:
        ask, tree = page.locator("#ask"), page.locator("#tree")
        workflow = await shop.waiting_checkout("1")
        await go(page, f"commands/{workflow.id}")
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

        await page.keyboard.type("gs")
        await button(page, "Hold").click()
        await confirm(page, "Hold")
        assert [schedule["state"] for schedule in await app.schedules()] == ["held"]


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
