"""Plans whose effects go to a file, for this release and the last alike.

As a program, it brings a run to every kind of place, prints their ids and dies.
"""

import asyncio
import json
import os
import sys

import semel


def make(url, book, *, hangs=()):
    app = semel.App("shop", url=url, lease="3000d")
    app.budget("emails", default=3)
    app.event("go")

    async def effect(line):
        if line in hangs:
            await asyncio.Event().wait()
        with open(book, "a") as file:
            file.write(line + "\n")

    @app.action(cost=lambda copies: {"emails": copies})
    async def mail(ctx, text: str, copies: int = 1) -> int:
        await effect(text)
        if text.endswith("lost"):
            raise ConnectionError("the reply was lost")
        return 2

    @app.action(approval=True, cost={"emails": 1})
    async def grant(ctx, text: str) -> None:
        await effect(text)

    @app.action(idempotent=True, backoff=0)
    async def banner(ctx, text: str) -> None:
        await ctx.track(text)
        await effect(f"{text} up")

    @banner.revert
    async def remove(ctx, resource):
        if hangs and resource.ref == "stuck":
            raise semel.Refused("locked")
        await effect(f"{resource.ref} down")

    @app.workflow(cost={"emails": 2})
    async def mailing(ctx) -> None:
        await mail.once(ctx.child_key("first")).run(text="child 1")
        await grant.once(ctx.child_key("second")).run(text="child 2")
        await mail.once(ctx.child_key("third")).run(text="child beyond the allowance")

    return app


def step(action, text=None, **args):
    return {"action": action, "args": {"text": text, **args} if text else {}, "on_failure": "skip"}


def plan(name, *steps, until=None, then=(), **more):
    last = [*then, step("mail", f"{name} end", copies=0)]
    phases = [{"name": "a", "steps": steps, "until": until}, {"name": "b", "steps": last}]
    return json.dumps({"name": name, "phases": phases, **more})


GO = {"event": "go"}
TOO_MUCH = step("mail", "beyond the budget", copies="${steps.n}")
PLANS = [
    plan("sleeping", step("banner", "sleeping"), until={"after": "1h"}),
    plan("listening", until=GO, then=[step("mail", "heard ${phases.a.word}")]),
    plan("timing", until={"event": "go", "where": {"word": "never"}, "timeout": "1h"}),
    plan("early", until={**GO, "timeout": "1h"}, then=[step("mail", "early ${phases.a.word}")]),
    plan("paused", until=GO),
    plan("held", step("grant", "granted"), until={"event": "go", "where": {"word": "old"}}),
    plan("doubt", step("mail", "doubt lost")),
    plan("running", step("banner", "running")),
    plan("spent", step("mail", "spent", copies=2) | {"name": "n"}, until=GO, then=[TOO_MUCH]),
    plan("nested", step("mailing")),
    plan("tearing", *(step("banner", text) for text in ("oldest", "middle", "newest"))),
    plan("stuck", step("banner", "stuck")),
]


async def main(url, book):
    app = make(url, book, hangs=("running up", "middle down"))
    async with app:
        runs = {}
        for text in PLANS:
            name = (await app.plans.publish(text))["name"]
            runs[name] = (await app.plans.start(name, key="k"))["id"]
        for name in ("yearly", "resting"):
            await app.plans.publish(
                plan(name, schedule={"cron": "0 0 1 1 *", "missed": "run_once"})
            )
        await app.plans.hold("resting")
        await app.submit_many("banner", [("loose", {"text": "loose"})])

        async def reaches(name, words):
            while words not in json.dumps(await app.plans.run(runs[name])):
                await asyncio.sleep(0.02)

        for name in ("sleeping", "listening", "timing", "early", "paused", "spent"):
            await reaches(name, "Waiting")
        await app.plans.control(runs["paused"], "pause")
        await reaches("held", "held for approval")
        await reaches("doubt", "Paused for a decision")
        await reaches("running", "in_force")
        await reaches("tearing", "Took down banner 'newest'")
        await reaches("stuck", '"teardown": "stuck"')
        while len(await app.list(state="held")) < 2 or len(await app.list(state="running")) != 2:
            await asyncio.sleep(0.02)
        print(json.dumps(runs), flush=True)
        os._exit(0)


if __name__ == "__main__":
    asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), 60))
