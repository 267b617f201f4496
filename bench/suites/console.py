"""Every page of the console with a million commands, and with ten thousand.

Both ledgers hold a week of commands in the same mix, one in a hundred failed, and after them the
same trouble, plans and runs. A page is fetched over HTTP, from each ledger in turn. Then all is
done again on both stores with nine in ten commands waiting: due, delayed, queued in lanes, held or
in doubt.

A server's first looks are timed apart: at a page as soon as it has started, and at each period of
the Overview ten seconds later (with fewer commands, sooner in proportion).
"""

import asyncio
import contextlib
import logging
import statistics
import tempfile
import time

from bench import report
from tests.console.history import add_history, add_waiting
from tests.console.scene import Shop, served
from tests.console.visiting import Visitor, text_of, visitor
from tests.support.scripted import sql
from tests.support.servers import Postgres, find_program

_FEW, _MANY = 10_000, 1_000_000
_SHARE_WAITING = 0.9
_READING_SECONDS = 10
_WEEK_SECONDS = 7 * 86_400
_FAILED_PAYOUTS = "action = 'payout' AND state = 'failed'"
_MORE_PAGES = {
    "overview, 1 hour": "overview?window=1h",
    "overview, 7 days": "overview?window=7d",
    "overview, 30 days": "overview?window=30d",
    "overview, one action": "overview?window=7d&action=payout",
    "overview, one action, 1 hour": "overview?window=1h&action=payout",
    **{name: name for name in ("schedules", "limits", "statements", "agents")},
    **{f"needs, {kind}": f"?kind={kind}" for kind in ("doubts", "lanes")},
    "search by key": "commands?key=order-10",
    "search by action": "commands?action=refund",
    "search by state": "commands?state=failed",
    "search by lane": "commands?lane=seller/A-3",
    "search by actor": "commands?actor=billing",
    "search with no match": "commands?actor=checkout&action=payout&state=succeeded",
}

_Times = dict[str, list[float]]


async def _staged(
    stack: contextlib.AsyncExitStack, url: str, count: int, waiting: int, reading_seconds: float
) -> tuple[Visitor, dict[str, str], dict[str, float]]:
    """An operator, the paths of the pages, and the milliseconds of the first looks."""
    shop = Shop(url)
    async with shop.app.open(work=False):
        await asyncio.to_thread(add_history, url, count - waiting, _WEEK_SECONDS)
        if waiting:
            await asyncio.to_thread(add_waiting, url, waiting)
        if not url.startswith("sqlite"):  # as autovacuum would have done, had they come over time
            await asyncio.to_thread(sql, url, "VACUUM ANALYZE")
    server = await stack.enter_async_context(served(shop.app))
    pages = await shop.stage_everything() | _MORE_PAGES
    began = time.perf_counter()
    operator = await stack.enter_async_context(visitor(server.url, server.tokens["operator"]))
    await operator.page("")
    first_looks = {"logging in, and the first look at needs": (time.perf_counter() - began) * 1000}
    await asyncio.sleep(reading_seconds)
    for window in ("1h", "24h", "7d", "30d"):
        first_looks[f"overview, first look at {window}"] = await _first_look(operator, window)
    while "were counted" not in await operator.page("doctor"):  # its census runs beside the page
        await asyncio.sleep(0.1)
    await _require_exact(operator, url)
    return operator, pages, first_looks


async def _first_look(operator: Visitor, window: str) -> float:
    began = time.perf_counter()
    while 'id="counting"' in await operator.page(f"overview?window={window}"):
        pass  # each request waits for the count
    return (time.perf_counter() - began) * 1000


async def _require_exact(operator: Visitor, url: str) -> None:
    for path, words, where in (
        ("overview?window=30d&action=payout", "Failed {:,} ", _FAILED_PAYOUTS),
        ("overview", " {:,} queued in lanes", "lane_role = 'queued'"),
        ("", " {:,} In doubt ", "state = 'in_doubt'"),
        ("", " {:,} Approvals ", "state = 'held'"),
    ):
        ((count,),) = sql(url, f"SELECT count(*) FROM semel_commands WHERE {where}")
        if words.format(count) not in text_of(await operator.page(path)):
            raise RuntimeError(f"the console does not show {words.format(count)!r}")


async def measure(urls: dict[int, str], share_waiting: float, quick: bool) -> tuple[_Times, _Times]:
    """The median milliseconds of each page on each ledger, and those of the first looks."""
    async with contextlib.AsyncExitStack() as stack:
        ledgers = [
            await _staged(stack, url, n, int(n * share_waiting), _READING_SECONDS * n / _MANY)
            for n, url in urls.items()
        ]
        times: dict[str, list[list[float]]] = {name: [[] for _ in urls] for name in ledgers[0][1]}
        for _ in range(1 if quick else 15):
            for name, taken in times.items():
                for (operator, pages, _), so_far in zip(ledgers, taken, strict=True):
                    began = time.perf_counter()
                    await operator.page(pages[name])
                    so_far.append((time.perf_counter() - began) * 1000)
    medians = {name: [statistics.median(each) for each in taken] for name, taken in times.items()}
    return medians, {name: [looks[name] for *_, looks in ledgers] for name in ledgers[0][2]}


def _compare(name: str, urls: dict[int, str], share_waiting: float, quick: bool) -> report.Target:
    results, first_looks = asyncio.run(measure(urls, share_waiting, quick))
    rows = [[page, few, many, many / few] for page, (few, many) in results.items()]
    once = [[page, few, many, many / few] for page, (few, many) in first_looks.items()]
    report.table([name, *(f"ms with {count:,}" for count in urls), "ratio"], rows + once)
    page, _, _, worst = max(rows, key=lambda row: row[-1])
    what = f"{name}: the page that slows most ({page}), {max(urls):,} / {min(urls):,} commands"
    return report.Target(what, worst, at_most=2)


def run(quick: bool) -> None:
    logging.getLogger("semel").setLevel(logging.ERROR)  # the trouble is staged
    counts, targets = (_FEW // 10, _FEW) if quick else (_FEW, _MANY), []
    for name, share_waiting in (("SQLite", 0.0), ("SQLite, mostly waiting", _SHARE_WAITING)):
        with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
            urls = {count: f"sqlite:///{folder}/{count}.db" for count in counts}
            targets.append(_compare(name, urls, share_waiting, quick))
    if find_program("initdb"):
        with Postgres() as server:
            urls = {count: server.new_database() for count in counts}
            targets.append(_compare("PostgreSQL, mostly waiting", urls, _SHARE_WAITING, quick))
    report.targets(*targets)
