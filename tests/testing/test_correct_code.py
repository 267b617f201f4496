"""What `crash_test` must let pass."""

import asyncio
import functools
import gc
import sys
import threading
from collections import Counter

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import semel
from semel.connectors import Http
from semel.testing import crash_test, crash_test_sync, sandbox


def checked_payout(app, bank, **options):
    @app.action(**options)
    async def payout(ctx) -> str:
        return await bank.send(ctx.token)

    payout.check(lambda ctx: bank.find(ctx.token))
    return payout


async def test_a_plain_action_is_left_in_doubt_by_every_fault(app, bank):
    @app.action
    async def payout(ctx, cents: int) -> str:
        return await bank.send(ctx.token)

    report = await crash_test(payout, {"cents": 5}, effects=bank.count)
    assert report.in_doubt == report.points
    faults = Counter(point.partition(" in ")[0] for point in report.points)
    assert faults == {"a crash": 3, "a lost reply": 3, "a lost request": 2}
    assert any("ServerDisconnectedError" in point for point in report.points)  # aiohttp is imported
    # Two runs with no fault, a crash after the handler, and the two lost replies.
    assert bank.count() == len(set(bank.transfers)) == 6


@pytest.mark.filterwarnings("error")
async def test_a_coroutine_that_a_fault_left_unawaited_is_no_cause_for_a_warning(app, bank):
    @app.action
    async def payout(ctx):
        sending = bank.send(ctx.token)
        await asyncio.wait_for(sending, 60)

    report = await crash_test(payout, effects=bank.count, lost_reply=[TimeoutError])
    gc.collect()
    assert len(report.points) == 6


async def test_a_check_settles_every_fault(app, bank):
    report = await crash_test(checked_payout(app, bank), effects=bank.count)
    assert not report.in_doubt
    assert bank.count() == len(set(bank.transfers)) == len(report.points) + 2


@pytest.mark.parametrize("answer", [lambda ctx: None, lambda ctx: 1 / 0])
async def test_a_check_that_cannot_tell_shows_in_the_report(app, bank, answer):
    payout = app.action(name="payout")(lambda ctx: bank.pay(ctx.token))
    payout.check(answer)
    report = await crash_test(payout, effects=bank.count, lost_reply=())
    assert report.in_doubt == report.points != ()


def test_a_sync_idempotent_action_leaves_no_lock_held(app, bank):
    lock = threading.Lock()

    @app.action(idempotent="24h", pause_after=1, approval=True)
    def payout(ctx) -> str:
        with lock:
            try:
                receipt = ctx.deps.pay(ctx.token, dedupe=True)
            finally:
                receipt = "ok"
            if receipt:
                return "paid"

    report = crash_test_sync(payout, effects=bank.count, deps=bank)
    assert not report.in_doubt and not lock.locked()
    assert bank.count() == len(report.points) + 2


@pytest.mark.parametrize("sync", [False, True])
async def test_an_action_that_prepares(app, bank, sync):
    async def payout(ctx):
        await ctx.note(reference=ctx.token)
        async with ctx.irreversible():
            await bank.send(ctx.token)

    def payout_sync(ctx):
        ctx.note_sync(reference=ctx.token)
        with ctx.irreversible():
            bank.pay(ctx.token)

    action = app.action(prepares=True)(payout_sync if sync else payout)
    report = await crash_test(action, effects=bank.count, lost_reply=())
    safe = set(report.points) - set(report.in_doubt)
    assert any("before ctx.irreversible() is recorded" in point for point in safe)
    assert any("after its note is recorded" in point for point in safe)
    assert any("after ctx.irreversible() is recorded" in point for point in report.in_doubt)


async def test_a_workflow_with_branches_a_delay_and_a_hook(app, bank):
    payout, mail, pages = checked_payout(app, bank), set(), set()

    @app.action(idempotent=True)
    def email(ctx):
        mail.add(ctx.token)

    @app.on("in_doubt")
    async def page(ctx, command):
        pages.add(ctx.token)

    @app.workflow
    async def refund(ctx):
        await asyncio.gather(*(payout.once(ctx.child_key(name)).run() for name in "ab"))
        await email.once(ctx.child_key("tell"), delay="7d").run()

    def effects():
        return {"transfers": bank.count(), "emails": len(mail), "pages": len(pages)}

    report = await crash_test(refund, effects=effects, lost_reply=())
    runs = len(report.points) + 2
    assert not report.in_doubt and pages
    assert (bank.count(), len(mail)) == (2 * runs, runs)
    assert any("payout (its command no. 2)" in point for point in report.points)


async def test_a_workflow_may_take_another_path_when_a_child_fails(app, bank):
    payout, apologies = checked_payout(app, bank, max_attempts=1), set()
    apologise = app.action(name="sorry", idempotent=True)(lambda ctx: apologies.add(ctx.token))

    @app.workflow
    async def refund(ctx):
        try:
            await payout.once(ctx.child_key("pay")).run()
        except semel.Failed:
            await apologise.once(ctx.child_key("sorry")).run()

    await crash_test(refund, effects=lambda: {"paid": bank.count(), "sorry": len(apologies)})
    assert apologies


async def test_a_true_retry_with_a_fixed_key_and_a_decorated_handler(app, bank):
    def logged(function):
        return functools.wraps(function)(lambda ctx: function(ctx))

    @app.action
    @logged
    async def payout(ctx):
        if ctx.attempt == 1:
            raise semel.Retry("busy", after="1h")
        await bank.send(ctx.key)

    payout.check(lambda ctx: bank.find(ctx.key))

    async def reset():
        bank.transfers.clear()

    report = await crash_test(payout, effects=bank.count, reset=reset, key="invoice-1")
    assert bank.transfers == ["invoice-1"]
    assert any("attempt 2" in point and "bank.send" in point for point in report.points)


async def test_a_connector_and_a_real_server(app, bank):
    async def pay(request):
        return web.Response(text=bank.pay(await request.json(), dedupe=True))

    site = web.Application()
    site.router.add_post("/", pay)
    async with TestServer(site) as server, Http(str(server.make_url("/"))) as http:

        @app.action(idempotent=True, retry_on=TimeoutError)  # which a connector never raises
        async def payout(ctx) -> None:
            await http.post(ctx, "/", json=ctx.token)

        report = await crash_test(payout, effects=bank.count)
    assert not report.in_doubt
    assert any("Unsettled after the effect" in point for point in report.points)


async def test_it_leaves_the_app_the_tracer_and_the_log_as_they_were(app, bank, caplog):
    payout = checked_payout(app, bank)
    handler, tracer = payout.handler, sys.gettrace()
    async with sandbox(app):
        caplog.clear()
        await crash_test(payout, effects=bank.count, lost_reply=())
        assert not caplog.records and await app.list() == []
        assert await payout.once("a").run()
    assert (payout.handler, sys.gettrace()) == (handler, tracer)


def test_a_call_that_only_computes_is_not_made_to_time_out(app, bank):
    def tidy(receipt):
        return receipt.upper()

    @app.action(retry_on=TimeoutError)
    def payout(ctx):
        try:
            receipt = bank.pay(ctx.token)
        except TimeoutError:
            raise semel.Unknown("no reply") from None
        return tidy(receipt)

    report = crash_test_sync(payout, effects=bank.count, lost_reply=[TimeoutError])
    assert ["tidy" in point for point in report.points if "lost reply" in point] == [False]
