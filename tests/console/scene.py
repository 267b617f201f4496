"""A shop with every kind of trouble that the console shows. Its targets are stand-ins."""

import asyncio
import collections
import contextlib
import json
from typing import Annotated, Literal

from pydantic import BaseModel, SecretStr

import semel
from semel.access import tokens
from semel.inbox import GitHub, Message, Stripe, signing, standby
from semel.inbox.door import INBOXES
from semel.web import listening, serving
from tests.support.waiting import eventually, reaches

SALE = """\
name: friday-sale
description: Half price on lighting, until the lamps sell out
schedule: {cron: "0 20 29 2 *", timezone: Europe/London}
budgets: {emails: 5000}
phases:
  - name: open
    steps:
      - {action: show_banner, name: banner, args: {text: "Lighting at half price", page: home}}
      - {action: show_banner, args: {text: "Half price is taken off here", page: basket}}
      - {action: announce, args: {subject: "The sale is on", audience: members, recipients: 3200}}
    until: {event: sold_out, where: {item: lamp}, timeout: 2h}
  - name: close
    steps:
      - {action: announce, args: {subject: "No more ${phases.open.item}s", recipients: 800}}
"""
REPRICING = """\
name: spring-prices
description: New price list, with a notice on each page
budgets: {emails: 2000}
phases:
  - name: notice
    steps:
      - {action: show_banner, args: {text: "Prices change today", page: home}}
      - {action: show_banner, args: {text: "New prices apply", page: basket}}
      - {action: announce, args: {subject: "Spring prices", recipients: 1250}}
  - name: switch
    steps:
      - {action: set_prices, name: prices, args: {percent: 4}}
      - {action: purge_cache}
"""
MAINTENANCE = """\
name: maintenance
phases:
  - name: warn
    steps:
      - {action: show_banner, args: {text: "Back at six", page: home}}
      - {action: show_banner, args: {text: "Checkout is closed", page: checkout}}
"""


class Address(BaseModel):
    street: str
    floor: int = 0


class SoldOut(BaseModel):
    item: str


class Shop:
    """`effects` is what the targets have seen, and `faults` what they do next under a key."""

    def __init__(self, url):
        self.url, self.app = url, semel.App("shop", url=url)
        self.effects, self.faults = collections.Counter(), {}
        self.banners, self.stuck_pages, self.received = {}, set(), []
        self.pages = {"home": "Home page", "basket": "Basket", "checkout": "Checkout"}
        self.late, self._added = asyncio.Event(), []
        vars(self).update(self._declare(self.app))

    def second_app(self):
        """The same code and targets, for another worker."""
        self._declare(app := semel.App("shop", url=self.url))
        for handler, options in self._added:
            app.action(**options)(handler)
        return app

    def action(self, **options):
        """Declares one more, for every worker."""

        def declare(handler):
            self._added.append((handler, options))
            return self.app.action(**options)(handler)

        return declare

    def _declare(self, app):
        def act(name):
            fault = self.faults[name].pop(0) if self.faults.get(name) else None
            if not isinstance(fault, semel.Refused | semel.Retry):
                self.effects[name] += 1
            if fault is not None:
                raise fault

        @app.action(backoff=0)
        async def payout(ctx, account: str, cents: int) -> str:
            """Pays a seller."""
            act(ctx.key)
            return f"tr_{ctx.token[:10]}"

        @payout.check(trust_absence_after=None)
        async def find_payout(ctx, account: str, cents: int):
            return semel.DidNotHappen()

        @app.action(approval=True)
        async def refund(ctx, order: str, cents: int, why: str = "") -> None:
            """Gives a customer their money back."""
            act(ctx.key)

        @app.action
        async def send_receipt(ctx, to: str, api_key: SecretStr | None = None) -> None:
            """Emails a receipt."""
            act(ctx.key)

        @app.action
        async def book_courier(
            ctx, to: Address, express: bool = False, tags: list[str] = ()
        ) -> int:
            """Books a collection."""
            await ctx.note(booking=f"DPD-{ctx.token[:6].upper()}")
            act(ctx.key)
            return 1

        @app.workflow
        async def fulfil(ctx, order: str) -> None:
            await send_receipt.once(ctx.child_key("receipt")).run("orders@example.com")
            await book_courier.once(ctx.child_key("courier")).run(Address(street="4 Mill Lane"))

        @app.inbox("billing", source=Stripe("a-signing-secret"), max_attempts=1)
        async def billing(ctx, message: Message) -> None:
            act(message.id)

        @app.inbox("deploys", source=GitHub("a-signing-secret"))
        async def deploys(ctx, message: Message) -> None:
            pass

        self._declare_for_plans(app, act)
        return {each.name: each for each in (payout, refund, send_receipt, book_courier, fulfil)}

    def _declare_for_plans(self, app, act):
        app.budget("emails", default=1_000)
        app.event("sold_out", SoldOut)
        app.options("pages")(lambda: self.pages)

        @app.action(idempotent=True)
        async def show_banner(ctx, text: str, page: Annotated[str, semel.Options("pages")]) -> str:
            """Puts a banner at the top of a page."""
            await ctx.track(ref := f"{page}-{ctx.token[:6]}", stamp="site", page=page)
            self.banners[ref] = text
            return ref

        @show_banner.revert(max_attempts=1)
        async def remove_banner(ctx, banner: semel.Resource) -> None:
            if banner.payload["page"] in self.stuck_pages:
                raise semel.Refused("423 Locked: this page is frozen until the release is out")
            self.banners.pop(banner.ref, None)

        @show_banner.reconcile
        async def banners_gone(ctx, banners: list[semel.Resource]):
            return [banner for banner in banners if banner.ref not in self.banners]

        @app.action(risk="notify", cost=lambda recipients: {"emails": recipients})
        async def announce(
            ctx, subject: str, recipients: int, audience: Literal["all", "members"] = "all"
        ) -> None:
            """Emails customers."""
            self.received.append((subject, recipients, audience))

        @app.action
        async def set_prices(ctx, percent: float) -> None:
            """Changes every price."""
            act("prices")

        @app.action(risk="destructive")
        async def purge_cache(ctx) -> None:
            """Empties the cache of every page."""
            act("purge")

    async def doubt(
        self, key, account="A-7", cents=5_000, words="no answer within 15 s", **options
    ):
        self.faults.setdefault(key, []).append(TimeoutError(words))
        with contextlib.suppress(semel.InDoubt):
            await self.payout.once(key, **options).run(account, cents)
        return await self.app.get("payout", key)

    async def checked(self, *doubts):
        """Wait for their checks, whose answers change their versions."""

        async def is_asked(doubt):
            return "checked" in [line.event for line in (await self.app.command(doubt.id)).history]

        for doubt in doubts:
            await eventually(lambda doubt=doubt: is_asked(doubt))

    async def conflict(self, key, **options):
        doubt = await self.doubt(key, "A-1187", 41_900, **options)
        await self.app.resolve(doubt.id, semel.DidNotHappen(), actor="night-shift")
        return await self.app.resolve(doubt.id, semel.Happened("tr_8f21c0"), actor="bank-report")

    async def message(self, id, refusal=None, event="invoice.paid", topic=None):
        self.faults[id] = [semel.Refused(refusal)] if refusal else []
        message = Message(id, json.dumps({"type": event}).encode(), None, topic, event)
        await self.app._registry.services[INBOXES]["billing"].store(
            self.app._binding.engine, [message]
        )
        return await reaches(self.app, "inbox:billing", id, "failed" if refusal else "succeeded")

    async def run(self, source, key, until):
        plan = await self.app.plans.publish(source, destructive=True, actor="release")
        started = await self.app.plans.start(plan["name"], key=key, actor="release")

        async def there():
            run = await self.app.plans.run(started["id"])
            return run if until(run) else None

        return await eventually(there)

    async def paused_run(self, key="spring", words="409 Conflict: the price list is locked"):
        self.faults["prices"] = [semel.Refused(words)]
        return await self.run(REPRICING, key, lambda run: run["state"] == "paused")

    async def stuck_run(self, key="tuesday"):
        self.stuck_pages.add("checkout")
        return await self.run(MAINTENANCE, key, lambda run: run["teardown"] == "stuck")

    async def stage_everything(self):
        """Returns the console's pages by name, as paths under /console/."""
        app, busy = self.app, semel.Retry("503 Service Unavailable: try again shortly")
        self.faults["invoice-20417"] = [busy]
        words = "POST /v1/transfers: no answer within 15 s"
        doubt = await self.doubt(
            "invoice-20417", "A-2291", 182_450, words, lane="seller/A-2291", actor="billing"
        )
        for number in (20431, 20458):
            await self.payout.once(f"invoice-{number}", lane="seller/A-2291").submit(
                "A-2291", 9_900
            )
        self.faults["fulfil/order-88213/courier"] = [ConnectionResetError("reset by peer")]
        workflow = await self.fulfil.once("order-88213", actor="checkout").submit("88213")
        await reaches(app, "book_courier", "fulfil/order-88213/courier", "in_doubt")
        await self.refund.once("ticket-5512", actor="support-agent").submit(
            "87940", 24_900, "Arrived broken"
        )
        await self.conflict("invoice-20388", actor="billing")
        for number in range(14):
            refusal = "No customer has the id cus_Q81mZ" if number == 9 else None
            await self.message(f"evt_1Qx{number:02}Lk2", refusal, topic=f"in_{7100 + number}")
        await self.run(SALE, "rehearsal", lambda run: "sold_out" in (run["reason"] or ""))
        paused = await self.paused_run()
        del self.banners[paused["resources"][0]["ref"]]
        await app.reconcile()
        await app.drain()
        stuck = await self.stuck_run()
        await app.pause("send_receipt", actor="on-call", note="The mail provider has an outage")
        for number in range(12):
            await self.send_receipt.once(f"order-{88300 + number}", actor="checkout").submit(
                "orders@example.com", SecretStr("a-secret-of-the-shop")
            )
        return {
            "needs": "",
            "overview": "overview",
            "commands": "commands",
            "command": f"commands/{doubt.id}",
            "workflow": f"commands/{workflow.id}",
            "plans": "plans",
            "plan": "plans/friday-sale",
            "run": f"runs/{paused['id']}",
            "ended-run": f"runs/{stuck['id']}",
            "resources": "resources",
            "editor": "editor?plan=friday-sale",
            "yaml": "editor?plan=spring-prices&as=yaml",
            "workers": "workers",
            "inbox": "inbox",
            "doctor": "doctor",
        }

    async def add_peer(self, name, address):
        await standby.init(engine := self.app._binding.engine, self.app.name)
        await standby.add(engine, name, address, signing.new_keys()[1])
        await engine.ledger.refresh_policy()


@contextlib.asynccontextmanager
async def served(app, *, work=True, hosts=(), prefix=""):
    """The server, with `url` and a token for each role in `tokens`."""
    with listening.listen("127.0.0.1", 0) as listener:
        server = serving.HttpServer(app, listener, hosts)
        server._uvicorn.config.root_path = prefix  # which a proxy strips
        async with app.open(work=work):
            server.engine, server.url = app._binding.engine, listening.address_of(listener)
            server.tokens = {r: await tokens.create(server.engine, r, r) for r in tokens.ROLES}
            await server.start()
            try:
                yield server
            finally:
                await server.drain(0)
                await server.aclose()
