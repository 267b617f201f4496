import contextlib
import json

import asyncpg

import semel
from semel.access import tokens
from semel.operations.feed import Feed
from semel.runtime.engine import open_existing
from tests.support.waiting import eventually

PAYOUT = {"account": "A-7", "cents": 1}


class Listener:
    def __init__(self, response):
        self.lines, self.last_id = response.aiter_lines(), None

    async def until(self, key, state):
        """Every event up to the bookmark that follows this one."""
        events = []
        async for line in self.lines:
            name, _, value = line.partition(": ")
            if name == "data":
                events.append(json.loads(value))
            elif name == "id":
                self.last_id = value
                if any((event["key"], event["state"]) == (key, state) for event in events):
                    return events
        raise AssertionError("the stream ended")


@contextlib.asynccontextmanager
async def listening(api, **options):
    async with api.http.stream("GET", "/api/events", **options) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield Listener(response)


async def test_a_stream_tells_changes_and_resumes_after_a_gap(api, shop, both_stores):
    await api.settled("payout", "before", PAYOUT)
    async with listening(api, params={"action": "payout"}) as listener:
        await api.settled("picky", "another action")
        done = await api.settled("payout", "during", PAYOUT)
        events = await listener.until("during", "succeeded")
    assert {event["key"] for event in events} == {"during"}
    assert (events[-1]["id"], events[-1]["version"]) == (done["id"], done["version"])

    await api.settled("payout", "in the gap", PAYOUT)
    async with listening(api, headers={"Last-Event-ID": listener.last_id}) as listener:
        missed = await listener.until("in the gap", "succeeded")
        await api.settled("payout", "live again", PAYOUT)
        events += await listener.until("live again", "succeeded")
    assert {event["backfill"] for event in missed} == {True}
    assert {event["backfill"] for event in events} == {False}


async def test_an_event_that_was_recorded_as_backfill_is_told_as_such(api, shop, both_stores):
    twin = semel.App("shop", url=api.engine.url)
    twin.event("dawn")
    async with listening(api) as listener, twin.open(work=False):
        await twin.emit("dawn", key="yesterday", backfill=True)
        await twin.emit("dawn", key="today")
        events = await listener.until("today", "succeeded")
    assert {e["key"]: e["backfill"] for e in events} == {"yesterday": True, "today": False}


async def test_a_burst_from_another_process_is_told_once_each(api, shop, both_stores):
    twin, stranger = (semel.App(name, url=api.engine.url) for name in ("shop", "another"))

    async def elsewhere(ctx):
        pass

    async with listening(api) as listener:
        for app, prefix in ((stranger, "theirs"), (twin, "")):
            async with app.open(work=False):
                keys = [f"{prefix}{n}" for n in range(1_200)]
                await app.submit_many(app.action(elsewhere), [(key, {}) for key in keys])
        events = await listener.until("1199", "pending")
    assert [event["key"] for event in events] == keys


async def test_a_change_that_commits_after_later_ones_is_not_missed(postgres_url):
    app = semel.App("shop", url=postgres_url)
    async with app.open(work=False), open_existing(postgres_url) as engine:
        early, _ = await app.submit_many("semel.ping", [("early", {}), ("other", {})])
        feed, told = await Feed.from_now(engine), []

        async def has_told(key):
            told.extend(change.key for change in await feed.read())
            return key in told

        slow = await asyncpg.connect(postgres_url)
        async with slow.transaction():
            await slow.execute(
                "UPDATE semel_commands SET version = 2, changed_at = extract(epoch FROM now())"
                " WHERE id = $1",
                early.id,
            )
            await app.submit_many("semel.ping", [("late", {})])
            await eventually(lambda: has_told("late"))
        await slow.close()
        await eventually(lambda: has_told("early"))
    assert told == ["late", "early"]


async def test_a_revoked_token_hears_nothing_more(api):
    async with listening(api, headers=api.as_("viewer")) as listener:
        await tokens.revoke(api.engine, "the viewer")
        await api.settled("payout", "k", PAYOUT)
        assert [line async for line in listener.lines if line.startswith("data")] == []


async def test_streams_are_limited_and_a_closed_one_frees_its_place(api, monkeypatch):
    monkeypatch.setattr("semel.web.api.events.MOST_STREAMS", 1)

    async def status():
        async with api.http.stream("GET", "/api/events") as response:
            return response.status_code

    async def has_room():
        return await status() == 200

    async with listening(api):
        assert await status() == 503
    await eventually(has_room)
    assert (await api.http.get("/api/events", headers={"Last-Event-ID": "x"})).status_code == 400
