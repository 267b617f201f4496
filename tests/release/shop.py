"""A program on public names only. It wrote the kept ledgers, and must go on opening them."""

import asyncio
import hmac
import json
from decimal import Decimal
from typing import Annotated

import httpx
from pydantic import SecretStr

import semel
from semel.inbox import GitHub
from semel.web import IdempotencyMiddleware, create_api

PLAN = """
name: sale
budgets: {emails: 1}
phases:
  - name: open
    steps: [{action: show_banner, args: {page: home}}]
    until: {event: sold_out}
  - name: close
    steps: [{action: mail, args: {text: "No more ${phases.open.item}"}}]
"""
LARGE_MESSAGE = json.dumps({"text": "ö" * 200_000}).encode()


class Shop:
    """While `troubled`, an account's name says what goes wrong. `done` is the target's record."""

    def __init__(self, url, *, troubled):
        self.app = app = semel.App("shop", url=url)
        self.done = done = []
        self.hanging = asyncio.Event()
        app.budget("emails")
        app.event("sold_out")
        app.options("pages")(lambda: {"home": "Home page"})

        @app.action(timeout=3600, renamed_from="transfer")
        async def payout(ctx, account: str, amount: Decimal, pin: SecretStr | None = None) -> str:
            if troubled and account == "closed":
                raise semel.Refused("the account is closed", code="closed")
            if troubled and account == "silent":
                await ctx.note(job="j-17")
                raise ConnectionResetError("no reply")
            if troubled and account == "hanging":
                self.hanging.set()
                await asyncio.Event().wait()
            done.append((ctx.key, ctx.token, pin and pin.get_secret_value()))
            return f"paid {amount} to {account} ✓"

        @app.action(approval=True)
        async def refund(ctx) -> None:
            done.append((ctx.key,))

        @app.action(risk="notify", cost={"emails": 1})
        async def mail(ctx, text: str) -> None:
            done.append((text,))

        @refund.on("succeeded")
        async def tell_of_refund(ctx, command):
            done.append((f"told of {command.key}",))

        @app.workflow
        async def order(ctx) -> str:
            await payout.once(ctx.child_key("seller")).run("A-1", Decimal(9))
            await payout.once(ctx.child_key("courier")).run("silent", Decimal(1))
            await mail.once(ctx.child_key("mail")).run("on its way")
            return "shipped"

        @app.action(idempotent=True)
        async def show_banner(ctx, page: Annotated[str, semel.Options("pages")]) -> None:
            await ctx.track("banner", stamp="boot-1", page=page)
            done.append(("banner shown",))

        @show_banner.revert
        async def remove_banner(ctx, banner):
            done.append((f"banner removed from {banner.payload['page']}",))

        @app.inbox("pushes", source=GitHub("secret"))
        async def pushes(ctx, message):
            if troubled:
                raise semel.Refused("not now")
            done.append(("message read whole" if message.body == LARGE_MESSAGE else "damaged",))

        self.payout, self.refund, self.mail, self.order = payout, refund, mail, order

    def api(self, token):
        return _client(create_api(self.app), Authorization=f"Bearer {token}")

    async def deliver_message(self, api):
        signature = hmac.new(b"secret", LARGE_MESSAGE, "sha256").hexdigest()
        headers = {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": "push-1"}
        return await api.post("/inbox/pushes", content=LARGE_MESSAGE, headers=headers)

    async def charge(self):
        async def service(scope, receive, send):
            self.done.append(("charged",))
            await send({"type": "http.response.start", "status": 201, "headers": []})
            await send({"type": "http.response.body", "body": b"charge 1"})

        middleware = IdempotencyMiddleware(service, ledger=self.app, keep=None)
        try:
            async with _client(middleware) as client:
                return await client.post("/charges", headers={"Idempotency-Key": "charge-1"})
        finally:
            await asyncio.to_thread(middleware.close)

    async def contents(self, api):
        """All that the ledger shows, as the HTTP API gives it."""
        commands = [f"/api/commands/{command.id}" for command in await self.app.list(limit=1000)]
        runs = [f"/api/runs/{run['id']}" for run in await self.app.plans.runs()]
        paths = [*commands, *runs, "/api/plans/sale"]
        return {path: (await api.get(path)).raise_for_status().json() for path in paths}


def _client(application, **headers):
    transport = httpx.ASGITransport(application)
    return httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers)
