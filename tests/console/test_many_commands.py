"""Searches and charts read a bounded number of rows, and must be right all the same."""

import html
import io
import re
import time
from collections import Counter

import pytest

import semel
from semel.core import identity
from semel.host import Host
from semel.operations import attention, pruning, snapshots
from semel.operations.counters import Counters
from semel.operations.counts import Counts
from semel.store import attention as waiting
from semel.store import browsing, counting
from tests.console.history import add_history, add_waiting
from tests.console.scene import Shop
from tests.console.visiting import operating, text_of
from tests.support.scripted import sql
from tests.support.waiting import eventually


async def test_a_search_finds_what_plain_sql_finds_however_little_it_may_look_at(app, url):
    async with app.open(work=False):
        add_history(url, 600, 600)
        read = app._binding.engine.ledger.read
        for asked in (
            {},
            {"state": "failed"},
            {"state": "running"},
            {"state": "succeeded", "action": "refund"},
            {"actor": "billing", "action": "payout", "lane": "seller/A-3"},
            {"actor": "checkout", "action": "payout"},
            {"key": "invoice-1001"},
            {"key": "order-100", "state": "failed"},
        ):
            where = " AND ".join(
                f"key LIKE '{value}%'" if name == "key" else f"{name} = '{value}'"
                for name, value in asked.items()
            )
            order = "key" if "key" in asked else "seq DESC"
            expected = sql(
                url, f"SELECT id FROM semel_commands WHERE {where or 'true'} ORDER BY {order}"
            )
            filters, found, cursor = browsing.Filters("shop", **asked), [], None
            while cursor or not found:
                page = await read(lambda tx, f=filters, c=cursor: browsing.find(tx, f, c, 30, 45))
                found.append(page.commands)
                cursor = page.cursor
            assert [(row.id,) for page in found for row in page] == expected, asked


def onward(page):
    return html.unescape(re.search(r'rel="next"[^>]* href="/console/([^"]+)"', page)[1])


def keys_on(page):
    return re.findall(r'class="key" href="[^"]+">([^<]+)', page)


async def test_a_search_goes_on_with_what_it_has_and_takes_what_people_paste(url, monkeypatch):
    monkeypatch.setattr("semel.web.console.commands.FIRST_EFFORT", 10)
    monkeypatch.setattr("semel.web.console.commands.FURTHER_EFFORT", 100)
    async with operating(Shop(url).app, work=False) as operator:
        add_history(url, 300, 600)
        sql(url, "UPDATE semel_commands SET worker = 'far' WHERE seq % 5 = 0")
        rows = sql(
            url, "SELECT id, action, key FROM semel_commands WHERE worker = 'far' ORDER BY seq"
        )
        page, sizes = await operator.page("commands?worker=far&key=&state="), []
        while "Search further" in page:
            sizes.append(len(keys_on(page)))
            page = await operator.page(onward(page))
        assert sizes == [3, 23, 43]
        found = keys_on(page) + keys_on(await operator.page(onward(page)))
        assert found == [key for _, _, key in reversed(rows)]

        async def search(text, more=""):
            page = await operator.page(f"commands?key={text}{more}")
            while "data-follow" in page:
                page = await operator.page(onward(page))
            return keys_on(page)

        id, action, key = rows[0]
        token = identity.token("shop", action, key, 0)
        for text in (f"%20{key}%09", id, token, f"{token[:8]}+{token[8:20]}".upper()):
            assert await search(text) == await search(text, f"&action={action}") == [key], text
            assert await search(text, "&actor=nobody") == [], text
        sql(url, f"UPDATE semel_commands SET key = ' {key}', generation = 1 WHERE id = '{id}'")
        assert await search(f"%20{key}") == [f" {key}"]
        assert await search(identity.token("shop", action, f" {key}", 0)) == [f" {key}"]
        assert await search("f" * 32) == []


async def test_counts_stay_exact_as_the_ledger_changes(url, monkeypatch):
    monkeypatch.setattr(counting, "BLOCK_ROWS", 64)
    monkeypatch.setattr("semel.store.drivers.postgres.database.SETTLE_SECONDS", 0)
    shop, counts, counted = Shop(url), Counts(120), []
    count = counting.count
    monkeypatch.setattr(counting, "count", lambda *given: counted.append(given) or count(*given))
    async with shop.app.open(work=False):
        engine, start = shop.app._binding.engine, (time.time() - 2_400) // 120 * 120

        async def check():
            """Returns how many blocks it took."""
            counted.clear()
            ours = f"FROM semel_commands WHERE app = 'shop' AND created_at >= {start}"
            rows = sql(url, f"SELECT created_at, action, state {ours}")
            truth = Counter((at // 120, *rest) for at, *rest in rows)
            assert await counts.since(engine, start, 60) == truth
            return len(counted)

        await check()
        add_history(url, 2_500, 3_000)
        sql(url, "UPDATE semel_commands SET app = 'another' WHERE seq % 7 = 0")
        sql(url, "UPDATE semel_commands SET action = 'rare' WHERE seq % 500 = 1")
        assert await check() > 25 and await check() <= 2

        failed = (await shop.app.list(state="failed", action="send_receipt", limit=1000))[-1]
        assert failed.created_at.timestamp() > start
        await shop.app.retry(failed.id)
        assert await check() <= 3
        start += 240
        await check()
        await snapshots.export(engine, snapshot := io.BytesIO(), "a")
        await pruning.prune(engine, 1_500, action="refund", forget_keys=True)
        await check()
        await snapshots.import_(engine, io.StringIO(snapshot.getvalue().decode()), "a", "ann")
        await check()


async def test_counts_of_what_needs_a_person_follow_each_change(url, monkeypatch):
    monkeypatch.setattr(counting, "BLOCK_ROWS", 16)
    monkeypatch.setattr(attention, "FEW", 1)
    monkeypatch.setattr("semel.store.drivers.postgres.database.SETTLE_SECONDS", 0)
    shop, counters = Shop(url), Counters()
    app = shop.app
    async with app:
        engine = app._binding.engine

        async def check():
            truth = await engine.ledger.read(lambda tx: waiting.counts(tx, "shop", 10**9))
            assert (await attention.summary(engine, counters)).counts == truth | {"actions": 0}
            return truth

        letters = [await shop.message(id, "no such customer") for id in "abc"]
        conflicts = [await shop.conflict(key) for key in "ab"]
        held = [await shop.refund.once(key).submit("1", 1) for key in "ab"]
        add_waiting(url, 500)
        assert (await check())["doubts"] == 100
        await app.approve(held[0].id)
        await app.retry(letters[0].id)
        await app.resolve(conflicts[0].id, semel.Happened("tr_8f21c0"))
        await app.resolve((await app.get("export", "export-201")).id, semel.DidNotHappen())
        await shop.doubt("new")
        await app.drain()
        assert list((await check()).values())[:3] == [100, 1, 51]
        await app.resolve((await app.get("export", "export-311")).id, semel.DidNotHappen())
        assert (await check())["doubts"] == 99


async def held_twice(engine, counters, counts):
    """As the first page and the Overview count them."""
    cells = await counts.since(engine, 120, 60)
    by_app = await counters.by(engine, waiting.sources()["approvals"])
    return [by_app.total(), sum(count for cell, count in cells.items() if cell[2] == "held")]


async def test_counts_follow_a_database_whose_clock_is_set_back(postgres_url, monkeypatch):
    monkeypatch.setattr(counting, "BLOCK_ROWS", 1)
    shop, kept = Shop(postgres_url), (Counters(), Counts(120))
    async with shop.app.open(work=False):
        engine = shop.app._binding.engine
        first, _ = [await shop.refund.once(key).submit("1", 1) for key in "ab"]
        settled_until = engine.ledger.settled_until

        async def ten_minutes_fast():  # a stand-in, as a test cannot set PostgreSQL's clock
            return await settled_until() + 600

        with monkeypatch.context() as patch:
            patch.setattr(engine.ledger, "settled_until", ten_minutes_fast)
            assert await held_twice(engine, *kept) == [2, 2]
        await shop.app.approve(first.id)
        assert await held_twice(engine, *kept) == [1, 1]


async def test_counts_miss_no_commit_while_stamps_are_ahead_of_the_clock(sqlite_url, monkeypatch):
    monkeypatch.setattr(counting, "BLOCK_ROWS", 1)
    shop, kept = Shop(sqlite_url), (Counters(), Counts(120))
    async with shop.app.open(work=False):
        engine = shop.app._binding.engine
        first, _ = [await shop.refund.once(key).submit("1", 1) for key in "ab"]
        monkeypatch.setattr(Host, "time", lambda _: time.time() - 600)
        await shop.refund.once("c").submit("1", 1)
        await shop.refund.once("d").submit("1", 1)
        # A write takes its stamp before a count is taken, and commits after it.
        stamp = await engine.ledger.now() - 0.5
        assert await held_twice(engine, *kept) == [4, 4]
        change = f"state = 'pending', changed_at = {stamp}"
        sql(sqlite_url, f"UPDATE semel_commands SET {change} WHERE id = '{first.id}'")
        assert await held_twice(engine, *kept) == [3, 3]


async def test_a_first_count_that_is_cut_short_leaves_nothing_behind(sqlite_url, monkeypatch):
    monkeypatch.setattr(counting, "BLOCK_ROWS", 1)
    shop, counts, count = Shop(sqlite_url), Counts(120), counting.count

    async def fails_late(tx, app, block, *more):
        if block == 40:
            raise semel.Unavailable("the ledger is down")
        return await count(tx, app, block, *more)

    async with shop.app.open(work=False):
        engine = shop.app._binding.engine
        add_history(sqlite_url, 40, 60)
        with monkeypatch.context() as patch, pytest.raises(semel.Unavailable):
            patch.setattr(counting, "count", fails_late)
            await counts.since(engine, 120, 60)
        await pruning.prune(engine, 1, forget_keys=True)
        ((left,),) = sql(sqlite_url, "SELECT count(*) FROM semel_commands")
        assert sum((await counts.since(engine, 120, 60)).values()) == left < 40


async def test_a_count_of_no_blocked_lanes_says_when_it_was_taken_too(url, monkeypatch):
    monkeypatch.setattr("semel.operations.counters.ROWS_AT_ONCE", 1)
    monkeypatch.setattr("semel.operations.counters._REST_FACTOR", 10**9)
    shop = Shop(url)
    async with operating(shop.app, work=False) as operator:
        await shop.refund.once("head", lane="l").submit("1", 1)
        assert "were counted" not in await operator.page("")
        await shop.payout.once("behind", lane="l").submit("A", 1)
        for path in ("", "?kind=lanes"):
            assert "No lane was blocked when they were counted" in await operator.page(path)


async def test_a_large_count_that_follows_no_change_says_when_it_was_taken(url, monkeypatch):
    monkeypatch.setattr("semel.operations.counters.ROWS_AT_ONCE", 1)
    monkeypatch.setattr("semel.operations.counters._REST_FACTOR", 0)
    monkeypatch.setattr(attention, "FEW", 1)
    shop = Shop(url)
    async with operating(shop.app) as operator:

        async def shows(path, words):
            return words in text_of(await operator.page(path))

        add_waiting(url, 300)
        await shop.paused_run()
        assert await shows("", "1 Paused runs 3 Blocked lanes")
        assert await shows("?kind=lanes", "They were counted")
        await eventually(lambda: shows("overview", "90 queued in lanes"))
        assert await shows("overview", "What waits was counted")

        # Whoever frees a lane must not find it still listed.
        await shop.app.resolve((await shop.app.get("export", "export-0")).id, semel.DidNotHappen())
        assert await shows("", "2 Blocked lanes")
        await eventually(lambda: shows("overview", "89 queued in lanes"))

        monkeypatch.setattr("semel.operations.counters._LONGEST_GAP_SECONDS", 0)
        await shop.app.cancel((await shop.app.get("export", "export-105")).id)
        await eventually(lambda: shows("overview", "88 queued in lanes"))
        monkeypatch.setattr("semel.web.console.overview.PATIENCE_SECONDS", 0)
        assert await shows("overview?window=7d", "Counting the commands")
