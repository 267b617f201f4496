"""Decisions about money, in Chromium, with effects counted at the stand-in targets."""

import asyncio
import contextlib
import re
from decimal import Decimal
from typing import Literal

from playwright.async_api import expect
from pydantic import BaseModel, SecretStr

import semel
from tests.console.browsing import (
    IN_A_BROWSER,
    button,
    confirm,
    console,
    deployed,
    go,
    intercept,
    login_link,
    refresh,
)
from tests.support.scripted import sql
from tests.support.waiting import reaches

pytestmark = IN_A_BROWSER


class Payment(BaseModel):
    memo: str = "x" * 200
    amount: Decimal
    currency: Literal["EUR", "GBP"] = "EUR"


@deployed("postgres")
async def test_an_approver_sees_every_amount_and_a_correction_shows_itself(browser, deployment):
    app, wired = deployment.shop.app, []

    @deployment.shop.action(approval=True)
    async def wire(
        ctx, iban: str, key: SecretStr, payment: Payment, ref: int = 2**60 + 1, note: str = "a",
        b: str = "b", c: str = "c", d: str = "d", e: str = "the last",
    ) -> None:  # fmt: skip
        if iban == "closed":
            raise semel.Refused("the account is closed")
        wired.append((iban, key.get_secret_value(), str(payment.amount), ref, note))

    async with console(browser, deployment) as page:
        ask, secret = page.locator("#ask"), SecretStr("hunter2")
        for iban, amount, currency in [
            ("closed", "0.10", "EUR"),
            ("big", "9999999.00", "EUR"),
            ("other", "5.00", "GBP"),
        ]:
            await wire.once(iban).submit(iban, secret, Payment(amount=amount, currency=currency))
        await refresh(page)
        await expect(page.locator("#approvals")).to_contain_text("payment.amount 9999999.00")
        await intercept(page, "**/console/review", lambda route: route.abort(), times=1)
        await page.keyboard.type("a1")
        await button(ask, "Try again").click()  # nothing can be approved unseen
        await expect(ask.locator(".totals")).to_contain_text(
            "amount in EUR9,999,999.109,999,999.00"
        )
        await expect(ask.locator(".totals")).to_contain_text("amount in GBP5.00")
        await expect(ask.get_by_text("the last")).to_have_count(3)
        await confirm(page, "Approve")

        failed = await reaches(app, "wire", "closed", "failed")
        await page.goto(f"{page.root}/console/commands/{failed.id}")
        await button(page, "Correct and retry").click()
        await expect(ask.get_by_label("payment.amount")).to_have_value("0.10")
        await button(ask, "Show the changes").click()
        await expect(ask).to_contain_text("Nothing is changed.")
        await ask.get_by_label("iban").fill("open")
        await ask.get_by_label("note", exact=True).fill("")
        await ask.get_by_label("payment.amount").fill("ten")
        await page.keyboard.press("Enter")
        await expect(ask.locator(".subjects > li > small")).to_contain_text("amount")
        await ask.get_by_label("payment.amount").fill("12345678901234567.80")
        await page.keyboard.press("Enter")
        await expect(ask.locator(".changes tbody tr")).to_have_text(
            ["ibanclosedopen", "payment.amount0.1012345678901234567.80", 'notea""']
        )
        await expect(ask).to_contain_text("It will be held again.")
        assert "hunter2" not in await page.content() and await app.command(failed.id) == failed
        await confirm(page, "Retry with these changes")
        await expect(page.locator("#toast")).to_contain_text("It is held for approval.")
        await app.approve(failed.id)
        await reaches(app, "wire", "closed", "succeeded")
        assert wired[2:] == [("open", "hunter2", "12345678901234567.80", 2**60 + 1, "")]


@deployed("proxy")
async def test_doubts_are_settled_with_their_results_or_tried_again(browser, deployment):
    shop = deployment.shop
    async with console(browser, deployment) as page:
        ask = page.locator("#ask")
        doubts = [await shop.doubt(key) for key in ("first", "a", "b", "lost", "cancelled")]
        await shop.checked(*doubts)
        await shop.app.cancel(doubts[-1].id)
        await refresh(page)
        await expect(page.locator("#doubts .item")).to_have_count(5)
        await page.keyboard.type("jjxjx1")
        await ask.get_by_label("result required").first.fill("tr_a")
        await page.keyboard.press("Enter")
        await expect(ask).to_contain_text("Give its result")
        await ask.get_by_label("result required").last.fill("tr_b")
        await confirm(page, "Settle as happened")
        assert [await shop.payout.once(key).run("A-7", 5_000) for key in "ab"] == ["tr_a", "tr_b"]

        await expect(page.locator("#doubts .item")).to_have_count(3)
        await page.keyboard.type("jxjx2")  # on from where it was, and not from the first row
        await expect(ask.locator(".subjects > li > b")).to_have_text(
            ["payout lost", "payout cancelled"]
        )
        await expect(ask.locator(".subjects li").last).to_contain_text("cannot be tried again")
        await ask.get_by_label("And try again").check()
        await confirm(page, "Settle as not happened")
        await reaches(shop.app, "payout", "lost", "succeeded")
        assert (await shop.app.command(doubts[-1].id)).state == "cancelled"
        assert (shop.effects["lost"], shop.effects["cancelled"]) == (2, 1)

        # A link logs in over another login, and the tabs that are open follow.
        other = await page.context.new_page()
        await other.goto(f"{page.root}/console/login")
        await other.get_by_label("Token", exact=True).fill(page.server.tokens["viewer"])
        await other.keyboard.press("Enter")
        await page.set_viewport_size({"width": 360, "height": 740})
        await expect(page.get_by_text("Only an operator can decide")).to_be_visible()
        await expect(button(page, "It happened")).to_have_count(0)
        await other.goto(link := login_link(page, "second"))
        await expect(button(page, "It happened")).to_be_visible()
        await expect(page.locator(".who")).to_contain_text("second")
        await other.wait_for_url("**/console/")
        await other.goto(link)
        await expect(other.locator("#toast")).to_contain_text("has been used")


async def test_messages_say_what_is_so_and_refusals_come_first(browser, deployment, monkeypatch):
    monkeypatch.setattr("semel.web.console.needs.MANY_OF_ONE", 3)
    shop, app, release = deployment.shop, deployment.shop.app, asyncio.Event()

    @shop.action(timeout=0.2)
    async def stubborn(ctx) -> None:
        while not release.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await release.wait()

    @shop.action(approval=semel.Approval(people=1))
    async def write_off(ctx) -> None:
        shop.effects[ctx.key] += 1

    async with console(browser, deployment) as page:
        ask, main = page.locator("#ask"), page.locator("main")
        try:
            await stubborn.once("k").submit()
            await go(page, f"commands/{(await reaches(app, 'stubborn', 'k', 'in_doubt')).id}")
            await button(page, "Force a retry").click()
            await page.get_by_label("I accept that the effect may happen twice").check()
            await confirm(page, "Force a retry")
            await expect(main).to_contain_text("It waits for the handler of attempt 1")
            await expect(page.locator("body")).not_to_contain_text("waits for a worker")
        finally:
            release.set()

        await shop.checked(doubt := await shop.doubt("cancelled"))
        await app.cancel(doubt.id)
        await go(page, f"commands/{doubt.id}")
        await expect(main).to_contain_text("It was cancelled, so it is never tried again.")
        await button(page, "It did not happen").click()
        await expect(ask).to_contain_text("cannot be tried again")
        await expect(ask).not_to_contain_text(re.compile("retried|And try again"))
        await app.resolve(doubt.id, semel.DidNotHappen(), actor="ann")
        await button(ask, "Settle as not happened").click()
        await expect(ask.locator(".stale")).to_contain_text("last resolved as not happened by ann")

        far = "'far', 'shop', 'active', '1', '[]', 0, 1, 1, 1e10, 1e10, NULL"
        sql(shop.url, f"INSERT INTO semel_workers VALUES ({far})")
        await go(page, "workers")
        await button(page.locator("#worker-far"), "Drain").click()
        sql(shop.url, "UPDATE semel_workers SET dead_at = 1 WHERE id = 'far'")
        await button(ask, "Drain").click()
        await expect(ask.locator(".subjects")).to_contain_text("is dead")
        await expect(page.get_by_text("Asked to drain")).to_have_count(0)

        held = [
            await write_off.once(key, actor=actor).submit()
            for key, actor in zip("abcd", ("ann", "ann", "on-call", "ann"), strict=True)
        ]
        await go(page, "?kind=approvals")
        await page.get_by_role("link", name="Next page").click()
        await expect(page.locator("#approvals h3 .key")).to_have_text(["d"])
        await app.cancel(held[3].id)
        await refresh(page)
        await expect(page.locator("#nothing")).to_contain_text("The rest are on earlier pages")
        await page.get_by_role("link", name="Go back to the oldest of the 3").click()
        await page.get_by_label("Select all").check()
        await button(page.locator(".together"), "Approve").click()
        await button(ask, "Approve").click()
        await expect(ask).to_contain_text("Refused, and left alone: 1. Approved: 2 of 3.")
        await expect(ask.locator(".subjects > li > b")).to_have_text(
            ["write_off c", "write_off a", "write_off b"]
        )
        await expect(ask.locator(".refused > small")).to_contain_text("requested")
        await app.drain()
        assert [shop.effects[key] for key in "abcd"] == [1, 1, 0, 0]
