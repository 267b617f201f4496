"""The connector inside real actions. Effects are counted behind the bridge."""

import asyncio
import json
from dataclasses import dataclass

import pytest
from aiohttp import web

import semel
from semel.core import attempts
from semel.link import Link, sidecar
from semel.store.ops import Change
from semel.testing import context
from tests.link.support import TOKEN
from tests.support.waiting import eventually, reaches


@dataclass
class Dawn:
    hour: int


class Town:
    def __init__(self, rig, url, token=TOKEN, window="1h", attempts=1_000):
        self.log = []  # what the listener asked of the module, in order
        link, self.module = Link(rig.url, token=token), semel.Module("town")
        self.module.event("dawn")
        self.module.event("server.hello")
        terms = {"idempotent": window, "max_attempts": attempts, "backoff": lambda spent: 0.05}

        @self.module.action(**terms)
        async def say(ctx, text: str = "hail") -> int:
            return await link.send(ctx, "say", {"text": text})

        @self.module.action(**terms)
        async def post(ctx, text: str) -> int:
            return await link.send(ctx, "say", {"text": text}, track=text)

        @post.revert
        async def take_down(ctx, resource):
            await link.take_down(ctx, resource, "unsay", {"text": resource.ref})

        @post.reconcile
        async def gone(ctx, resources):
            return await link.gone(ctx, resources)

        self.link, self.say, self.post = link, say, post
        self.app = semel.App("site", url=url)
        self.app.include(self.module)

    def listening(self):
        module, log = self.module, self.log

        class Watched:
            name, _state = module.name, module._state

            async def emit(self, kind, data, **options):
                await module.emit(kind, data, **options)
                log.append((kind, options["backfill"]))

            async def reconcile(self):
                await module.reconcile()
                log.append("reconcile")

        return self.link.listening(Watched(), ["dawn", "server.hello"])

    async def states(self):
        return {found["ref"]: found["state"] for found in await self.app.plans.resources()}

    async def reconciled(self):
        (command,) = await self.module.reconcile()
        await reaches(self.app, command.action, command.key, "succeeded")
        return await self.states()


@pytest.fixture
async def town(rig, sqlite_url):
    town = Town(rig, sqlite_url)
    async with town.app:
        yield town


async def test_a_dropped_reply_is_one_effect(rig, town):
    await rig.boot()
    rig.trouble = ["cut"]
    assert await town.say.once("k").run() == 1
    attempts = (await town.app.get("town.say", "k")).attempts
    assert (rig.heard, attempts[0].outcome) == (["hail"], "unknown")


async def test_a_handler_that_uses_the_link_can_be_called_alone(rig, town):
    boot_id, ctx = await rig.boot(), context(town.say)
    assert await town.say.handler(ctx) == 1
    assert (rig.heard, ctx.notes) == (["hail"], {"bootId@1": boot_id})


async def test_a_repeat_in_flight_waits_for_the_first(rig, town):
    await rig.boot()
    rig.trouble = ["hold and cut"]
    await town.say.once("k").submit()

    async def told_busy():
        return "in flight" in ((await town.app.get("town.say", "k")).reason or "")

    await eventually(told_busy)
    rig.held[0].reply(7)
    assert (await town.say.once("k").run(), rig.heard) == (7, ["hail"])


async def test_a_new_boot_after_an_unknown_attempt_is_doubt_until_forced(rig, town):
    await rig.boot()
    rig.trouble = ["restart"]
    with pytest.raises(semel.InDoubt, match="restarted") as doubt:
        await town.say.once("k").run()
    assert rig.heard == ["hail"]
    command = doubt.value.command
    rig.trouble = ["cut"]  # and the repeat of the forced attempt keeps to the new boot
    await town.app.retry(command.id, force=True, version=command.version)
    assert (await town.say.once("k").run(), rig.heard) == (2, ["hail", "hail"])


async def test_an_action_that_resends_goes_on_to_a_new_boot(rig, town):
    @town.app.action(doubt="resend", max_attempts=1_000, backoff=lambda spent: 0.05)
    async def insist(ctx) -> int:
        return await town.link.send(ctx, "say", {"text": "hail"})

    await rig.boot()
    rig.trouble = ["restart"]
    assert (await insist.once("k").run(), rig.heard) == (2, ["hail", "hail"])
    assert (await town.app.get(insist, "k")).resent


async def test_a_worker_that_wakes_after_a_takeover_does_not_aim_at_a_new_boot(rig, sqlite_url):
    link, frozen, thaw, woke = Link(rig.url, token=TOKEN), [], asyncio.Event(), asyncio.Event()

    async def say(ctx) -> None:
        if ctx.attempt == 1:
            frozen.append(ctx._state.attempt)
            await thaw.wait()
        try:
            await link.send(ctx, "say", {"text": "hail"})
        finally:
            if ctx.attempt == 1:
                woke.set()

    def take_for_dead(record, now):
        attempts.give_up(record, frozen[0].id, attempts.NoAnswer("lapsed", now), None, now)
        record.due_at, record.facts.not_before = now, None

    first, second = semel.App("site", url=sqlite_url), semel.App("site", url=sqlite_url)
    one, other = (app.action(idempotent="1h", timeout=300)(say) for app in (first, second))
    boot_id = await rig.boot()
    async with first:
        command = await one.once("k").submit()
        await eventually(lambda: frozen)
        await frozen[0].ledger.perform(Change(command.id, take_for_dead))
        async with second:
            await other.once("k").run()
        await rig.boot()
        thaw.set()
        await woke.wait()
        assert rig.heard == ["hail"]
        assert (await first.get("say", "k")).notes == {"bootId@2": boot_id}


async def test_a_gateways_503_is_no_word_that_nothing_was_sent(rig, sqlite_url, monkeypatch):
    def gateway(answer):
        return web.Response(status=503, headers={"Retry-After": "1"}, text="Try later")

    monkeypatch.setattr(sidecar, "_response", gateway)
    town = Town(rig, sqlite_url, attempts=1)
    await rig.boot()
    async with town.app:
        with pytest.raises(semel.InDoubt, match="503"):
            await town.say.once("k", wait=30).run()
    assert rig.heard == ["hail"]


async def test_a_new_boot_after_an_attempt_that_did_nothing_is_aimed_at(rig, sqlite_url):
    town = Town(rig, sqlite_url, attempts=1)
    first = await rig.boot(key_capacity=1)
    await rig.post("fills the store", args={"text": "other"})
    async with town.app:
        with pytest.raises(semel.Failed, match="store is full") as failure:
            await town.say.once("k").run()
        second = await rig.boot()
        await town.app.retry(failure.value.command.id)
        await town.say.once("k").run()
        notes = (await town.app.get("town.say", "k")).notes
    assert (rig.heard, notes) == (["other", "hail"], {"bootId@1": first, "bootId@2": second})


@pytest.mark.parametrize(
    ("trouble", "error", "words", "effects"),
    [
        ("refuse", semel.Failed, "403 Forbidden: admin write plane disabled", 0),
        ("throw", semel.InDoubt, "outcome is unknown", 1),
        ("odd result", semel.ResultUnavailable, "result was lost", 1),
    ],
)
async def test_final_answers_are_not_repeated(rig, town, trouble, error, words, effects):
    await rig.boot()
    rig.trouble = [trouble]
    with pytest.raises(error, match=words) as raised:
        await town.say.once("k").run()
    assert (len(raised.value.command.attempts), len(rig.heard)) == (1, effects)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "the bridge is not connected"),
        ({"token": "another"}, "token is missing or wrong"),
        ({"token": None}, "SEMEL_LINK_TOKEN"),
        ({"window": True}, "keeps keys for an hour"),
    ],
)
async def test_what_was_never_sent_is_a_plain_failure(rig, sqlite_url, options, words):
    town = Town(rig, sqlite_url, attempts=2, **options)
    async with town.app:
        with pytest.raises(semel.Failed, match=words):
            await town.say.once("k").run()


async def test_only_another_boots_resources_are_orphaned(rig, town):
    await rig.boot()
    await town.post.once("old").run("old")
    await rig.stop()
    assert await town.reconciled() == {"old": "in_force"}
    await rig.boot()
    await town.post.once("new").run("new")
    assert await town.reconciled() == {"old": "orphaned", "new": "in_force"}
    (new,) = await town.app.plans.resources(state="in_force")
    await town.app.plans.revert(new["id"])
    await eventually(lambda: rig.heard == ["old"])


async def test_backfill_fires_nothing_and_a_live_boot_is_recorded_then_reconciled(rig, town):
    steps = [{"action": "town.say", "args": {"text": "morning"}}]
    plan = {"name": "day", "trigger": {"event": "town.dawn"}, "overlap": "allow"}
    await town.app.plans.publish(json.dumps(plan | {"phases": [{"name": "a", "steps": steps}]}))
    for _ in range(3):
        await rig.boot()
        rig.bridge.emit("dawn")
        await rig.post(name="missing")  # its reply follows the event
    await town.post.once("k").run("sign")
    history = [("server.hello", True), ("dawn", True)] * 3
    new_boot = [("server.hello", False), "reconcile"]
    async with town.listening():
        await eventually(lambda: "reconcile" in town.log)
        # The current boot is news to this listener, though it was not seen to begin.
        assert town.log == [*history, ("server.hello", True), "reconcile"]
        town.log.clear()
        for listener in rig.sidecar.feed.listeners:
            listener.drop()
        await eventually(lambda: town.log == history)
        assert await town.app.plans.runs() == []
        rig.bridge.emit("dawn")
        await eventually(lambda: ("dawn", False) in town.log)
        assert town.log == [*history, ("dawn", False)]
        (run,) = await town.app.plans.runs()
        await eventually(lambda: "morning" in rig.heard)
        assert (run["plan"], await town.states()) == ("day", {"sign": "in_force"})
        town.log.clear()
        await rig.boot()

        async def orphaned():
            return await town.states() == {"sign": "orphaned"}

        await eventually(orphaned)
        await eventually(lambda: town.log == new_boot)


async def test_a_modules_service_hears_events_and_outlives_a_bad_one(rig, sqlite_url, caplog):
    module, link = semel.Module("town"), Link(rig.url, token=TOKEN)
    module.event("dawn", Dawn)

    @module.service
    def listen():
        return link.listening(module, ["dawn"])

    app = semel.App("site", url=sqlite_url)
    app.include(module)
    boot_id = await rig.boot()
    async with app:
        await eventually(lambda: rig.sidecar.feed.listeners)
        rig.bridge.emit("dawn", {"hour": "early"})
        rig.bridge.emit("dawn", {"hour": 5})
        await eventually(lambda: app.get("semel.event.town.dawn", f"{boot_id}/2"))
    assert "could not record the event" in caplog.text
    await eventually(lambda: not rig.sidecar.feed.listeners)


async def test_a_boot_that_began_before_the_listener_starts_no_plan(rig, town):
    plan = {"name": "greet", "trigger": {"event": "town.server.hello"}}
    phases = [{"name": "a", "steps": [{"action": "town.say"}]}]
    await town.app.plans.publish(json.dumps(plan | {"phases": phases}))
    await rig.boot()
    rig.sidecar.feed._recent.clear()  # later events have pushed its hello out of the backfill
    async with town.listening():
        await eventually(lambda: "reconcile" in town.log)
        assert await town.app.plans.runs() == []
        await rig.boot()
        await eventually(town.app.plans.runs)


@pytest.mark.parametrize(
    ("events", "cause"), [("dawn", "a list of names"), (["town.dawn"], "no event 'town.dawn'")]
)
async def test_listening_for_what_could_never_be_heard_is_refused(events, cause):
    module = semel.Module("town")
    module.event("dawn")
    with pytest.raises(semel.InvalidInput, match=cause):
        async with Link(token=TOKEN).listening(module, events):
            pass
