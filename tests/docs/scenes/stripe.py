"""The real library, against a stand-in that keeps idempotency keys as Stripe documents."""

import hmac
import json
import os
import time
from types import SimpleNamespace

from aiohttp import web

import semel.testing
import semel.web
from tests.docs.stand_ins import client_of, web_server

SECRET = "whsec_stand_in"


class Stripe:
    def __init__(self):
        self.refunds, self.stored, self.keys, self.trouble = [], {}, [], []
        self.half_done = []

    async def handle(self, request):
        assert request.path == "/v1/refunds"
        if request.method == "GET":
            found = [
                r for r in self.refunds if r["payment_intent"] == request.query["payment_intent"]
            ]
            return web.json_response({"object": "list", "data": found, "has_more": False})
        form, key = await request.post(), request.headers["Idempotency-Key"]
        self.keys.append(key)
        trouble = self.trouble.pop(0) if self.trouble else None
        if trouble in (401, 403, 409, 429):  # these come before the store of keys
            return web.json_response({"error": {"message": "not now"}}, status=trouble)
        if key not in self.stored:
            self.stored[key] = self.execute(form, trouble)
        if trouble == "lost reply":
            request.transport.abort()
        status, body = self.stored[key]
        return web.json_response(body, status=status)

    def execute(self, form, trouble):
        refund = {"object": "refund", "id": f"re_{form['payment_intent']}"}
        refund |= {"payment_intent": form["payment_intent"]}
        refund["metadata"] = {"semel": form["metadata[semel]"]}
        if trouble == 500:
            self.half_done.append(refund)
        if isinstance(trouble, int):
            return trouble, {"error": {"message": "no"}}
        self.refunds.append(refund)
        return 200, refund


async def play(page):
    os.environ.update(STRIPE_SECRET_KEY="sk_test_stand_in", STRIPE_WEBHOOK_SECRET=SECRET)
    stripe, tickets = Stripe(), []
    async with web_server(stripe.handle) as url:
        page.swap(
            "max_network_retries=", f"base_addresses={{'api': {url!r}}}, max_network_retries="
        )
        page.give(helpdesk=SimpleNamespace(open_ticket=tickets.append))
        await page.run()
        async with semel.testing.sandbox(page.app) as clock:
            await refunds(page, stripe, clock)
            await webhooks(page.app)
            await clock.advance(0)
    assert tickets == ["The refund re_1 did not reach the customer."]


async def refunds(page, stripe, clock):
    async def ending(payment, *trouble):
        """The state after an hour, and how many refunds Stripe has of that payment."""
        stripe.trouble[:] = trouble
        await page.refund.once(payment).submit(payment, 500)
        await clock.advance("1h")
        made = sum(refund["payment_intent"] == payment for refund in stripe.refunds)
        return (await page.app.get("refund", payment)).state, made

    assert await ending("plain") == ("succeeded", 1)
    assert await ending("rough", 429, "lost reply", 409, 429) == ("succeeded", 1)
    assert len(stripe.keys) == 6 and len(set(stripe.keys)) == 2
    assert await ending("lost, then refused", "lost reply", 401) == ("succeeded", 1)
    for status in (400, 401, 402, 403, 404):
        assert await ending(f"refused {status}", status) == ("failed", 0)
    await page.app.retry((await page.app.get("refund", "refused 400")).id)
    assert await ending("refused 400") == ("succeeded", 1)

    assert await ending("broken", 500) == ("in_doubt", 0)
    first, *_, last = (await page.app.get("refund", "broken")).attempts
    assert (last.began_at - first.began_at).total_seconds() > 30 * 60
    stripe.refunds += stripe.half_done
    assert await ending("broken") == ("succeeded", 1)


async def webhooks(app):
    async with client_of(semel.web.create_api(app)) as client:
        for number, kind in enumerate(["refund.created", "refund.failed", "refund.failed"]):
            body = json.dumps(
                {"id": f"evt_{number}", "type": kind, "data": {"object": {"id": "re_1"}}}
            )
            now = int(time.time())
            digest = hmac.digest(SECRET.encode(), f"{now}.{body}".encode(), "sha256").hex()
            headers = {"Stripe-Signature": f"t={now},v1={digest}"}
            assert (await client.post("/inbox/stripe", content=body, headers=headers)).is_success
