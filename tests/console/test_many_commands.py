"""Searches and charts read a bounded number of rows, and must be right all the same."""

import html
import re
import time

import pytest

from semel.store import activity, browsing
from tests.console.history import add_history
from tests.console.scene import Shop
from tests.console.visiting import operating, text_of
from tests.support.scripted import sql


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


async def test_a_search_that_stops_early_says_so_and_goes_on(sqlite_url, monkeypatch):
    monkeypatch.setattr("semel.web.console.commands.FIRST_EFFORT", 5)
    shop = Shop(sqlite_url)
    async with operating(shop.app, work=False) as operator:
        add_history(sqlite_url, 300, 600)
        ((id, key),) = sql(
            sqlite_url, "SELECT id, key FROM semel_commands WHERE action = 'payout' LIMIT 1"
        )
        sql(sqlite_url, f"UPDATE semel_commands SET actor = 'checkout' WHERE id = '{id}'")
        first = await operator.page("commands?action=payout&actor=checkout&key=&state=")
        assert "No match so far" in first
        onward = html.unescape(re.search(r'rel="next" href="/console/([^"]+)"', first)[1])
        assert key in await operator.page(onward)
        assert key in await operator.page(f"commands?key={id}")


async def test_a_sample_estimates_the_common_and_counts_the_rare_exactly(app, url):
    async with operating(app, work=False) as operator:
        add_history(url, 5_000, 3_000)
        sql(url, "UPDATE semel_commands SET app = 'another' WHERE seq % 7 = 0")
        counted = "SELECT action, state, count(*) FROM semel_commands WHERE app = 'shop'"
        truth = {(a, s): count for a, s, count in sql(url, f"{counted} GROUP BY action, state")}
        starts = [time.time() - 3_600 + 60 * minute for minute in range(60)]
        read = operator.server.engine.ledger.read
        sample = await read(lambda tx: activity.sample(tx, "shop", starts, ["refund"], None))
        assert sum(len(cell.seconds) for cell in sample.cells) < activity.SAMPLE_ROWS + 500
        for (action, state), count in truth.items():
            found = sum(
                c.weight * len(c.seconds) for c in sample.cells if c[1:3] == (action, state)
            )
            is_rare = state == "failed" or action == "refund"
            assert sample.is_exact(action, state) == is_rare
            assert found == (count if is_rare else pytest.approx(count, rel=0.15))
        # Few enough to be read whole. An id's time is rounded, so a period's edges may differ.
        lately = await read(lambda tx: activity.sample(tx, "shop", starts[-5:], [], None))
        for period, start in enumerate(starts[-5:]):
            within = f"app = 'shop' AND created_at >= {start} AND created_at < {start + 60}"
            ((count,),) = sql(url, f"SELECT count(*) FROM semel_commands WHERE {within}")
            found = sum(len(cell.seconds) for cell in lately.cells if cell.period == period)
            assert found == pytest.approx(count, abs=1)

        failed = sum(count for (_, state), count in truth.items() if state == "failed")
        assert re.search(
            rf"Succeeded ≈.* Failed {failed} ", text_of(await operator.page("overview"))
        )
        assert "Median latency ≈" in text_of(await operator.page("overview?window=1h"))
        exact = text_of(await operator.page("overview?action=payout&window=1h"))
        assert f"Succeeded {truth['payout', 'succeeded']:,} " in exact and "≈" not in exact
