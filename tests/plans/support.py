"""A shop with a stand-in target, whose effects the tests count."""

import asyncio
import json
import time
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, SecretStr

import semel
from semel.host import Host
from semel.store.drivers.postgres.database import PostgresTx
from tests.support.waiting import eventually


class SoldOut(BaseModel):
    item: str
    count: int = 0


class Clock:
    """Moves the time that the host and both databases tell."""

    def __init__(self, monkeypatch):
        self.ahead = 0.0
        real_stamp = PostgresTx.stamp

        async def stamp(tx):
            now, version = await real_stamp(tx)
            return now + self.ahead, version

        monkeypatch.setattr(Host, "time", lambda host: time.time() + self.ahead)
        monkeypatch.setattr(PostgresTx, "stamp", stamp)
        real_sql = PostgresTx.clock_sql
        moved_sql = property(lambda tx: f"({real_sql} + {self.ahead})")
        monkeypatch.setattr(PostgresTx, "clock_sql", moved_sql)

    def set(self, utc):
        self.ahead = datetime.fromisoformat(utc + "Z").timestamp() - time.time()


def step(action, on_failure=None, name=None, **args):
    return {"action": action, "args": args, "on_failure": on_failure, "name": name}


def phase(*steps, name="main", **more):
    return {"name": name, "steps": list(steps), **more}


def plan(*phases, **more):
    return json.dumps({"name": "sale", "phases": list(phases), **more})


UNTIL_SOLD_OUT = {"event": "sold_out"}


class Shop:
    def __init__(self, url, *, without=()):
        self.app = app = semel.App("shop", url=url, lease="3000d")  # so that a clock may jump
        self.plans = app.plans
        self.sent, self.up, self.removed, self.actors = [], set(), [], set()
        self.trouble = {}  # by text: what the target raises
        self.answer = lambda banners: None
        self.at_gate, self.gate = asyncio.Event(), asyncio.Event()
        app.budget("emails", default=10)
        app.event("sold_out", SoldOut)
        app.options("pages")(lambda: self.pages())
        self._declare_banner(app)
        if "mail" not in without:
            self._declare_mail(app)

        @app.action(risk="destructive")
        async def wipe(ctx) -> None:
            raise semel.Refused("the disk is read-only")

        @app.action
        async def coupon(ctx, pin: SecretStr | None = None) -> dict[str, SecretStr]:
            return {"code": SecretStr("hunter2")}

    def pages(self):
        return {"home": "Home page", "basket": "Basket"}

    def _meet(self, text):
        if text in self.trouble:
            raise self.trouble[text]

    def _declare_mail(self, app):
        @app.action(risk="notify", cost=lambda copies: {"emails": copies}, backoff=0.01)
        async def mail(ctx, text: str, copies: int = 1) -> str:
            self.actors.add(ctx.actor)
            if self.trouble.pop(f"once {text}", None):
                raise semel.Retry("busy")
            self._meet(text)
            self.sent.append(text)
            return f"sent {text}"

    def _declare_banner(self, app):
        @app.action(backoff=0.01)
        async def banner(
            ctx,
            text: str,
            stamp: str | None = "boot-1",
            page: Annotated[str, semel.Options("pages")] = "home",
        ) -> None:
            await ctx.track(text, stamp=stamp, page=page)
            if text == "slow":
                self.at_gate.set()
                await self.gate.wait()
            self._meet(text)
            self.up.add(text)
            self._meet(f"after {text}")

        @banner.revert(max_attempts=2)
        def remove(ctx, resource):
            self.actors.add(ctx.actor)
            self._meet(f"remove {resource.ref}")
            self.removed.append(resource.ref)
            self.up.discard(resource.ref)

        @banner.reconcile
        async def gone(ctx, banners):
            answer = self.answer(banners)
            return await answer if asyncio.iscoroutine(answer) else answer

        self.banner = banner

    async def start(self, *phases, event=None, key="k", **more):
        await self.plans.publish(plan(*phases, **more), destructive=True, actor="ann")
        return (await self.plans.start("sale", key=key, event=event, actor="ann"))["id"]

    async def until(self, run, says=None, **wanted):
        async def there():
            found = await self.plans.run(run)
            fits = all(found[name] == value for name, value in wanted.items())
            return found if fits and (says or "") in (found["reason"] or "") else None

        return await eventually(there)

    async def done(self, run):
        return await self.until(run, teardown="done")

    async def reconciled(self):
        (command,) = await self.app.reconcile()
        return (await self.app.wait(command.id)).result


def log_of(found):
    return "\n".join(line["text"] for line in found["log"])


def steps_of(run):
    return [step for phase in run["phases"] for step in phase["steps"]]


def states_of(run):
    return {resource["ref"]: resource["state"] for resource in run["resources"]}
