"""Every page of the console with a million commands, and with ten thousand.

Both ledgers hold a week of commands in the same mix, one in a hundred failed, and after them the
same trouble, plans and runs. A page is fetched over HTTP, from each ledger in turn.

The Overview's first look at a period counts all of its commands, so that is timed apart.
"""

import asyncio
import contextlib
import logging
import statistics
import tempfile
import time

from bench import report
from tests.console.history import add_history
from tests.console.scene import Shop
from tests.console.visiting import Visitor, operating, text_of
from tests.support.scripted import sql

_FEW, _MANY = 10_000, 1_000_000
_WEEK_SECONDS = 7 * 86_400
_FAILED_PAYOUTS = "action = 'payout' AND state = 'failed'"
_MORE_PAGES = {
    "overview, 1 hour": "overview?window=1h",
    "overview, 7 days": "overview?window=7d",
    "overview, 30 days": "overview?window=30d",
    "overview, one action": "overview?window=7d&action=payout",
    "overview, one action, 1 hour": "overview?window=1h&action=payout",
    **{name: name for name in ("schedules", "limits", "statements", "agents")},
    "search by key": "commands?key=order-10",
    "search by action": "commands?action=refund",
    "search by state": "commands?state=failed",
    "search by lane": "commands?lane=seller/A-3",
    "search by actor": "commands?actor=billing",
    "search with no match": "commands?actor=checkout&action=payout&state=succeeded",
}

_Times = dict[str, list[float]]


async def _staged(
    stack: contextlib.AsyncExitStack, url: str, count: int
) -> tuple[Visitor, dict[str, str]]:
    shop = Shop(url)
    async with shop.app.open(work=False):
        await asyncio.to_thread(add_history, url, count, _WEEK_SECONDS)
    operator = await stack.enter_async_context(operating(shop.app))
    pages = await shop.stage_everything() | _MORE_PAGES
    while "were counted" not in await operator.page("doctor"):  # its census runs beside the page
        await asyncio.sleep(0.1)
    return operator, pages


async def _first_look(operator: Visitor, window: str) -> float:
    began = time.perf_counter()
    while 'id="counting"' in await operator.page(f"overview?window={window}"):
        pass  # each request waits for the count
    return (time.perf_counter() - began) * 1000


async def _require_exact(operator: Visitor, url: str) -> None:
    ((failed,),) = sql(url, f"SELECT count(*) FROM semel_commands WHERE {_FAILED_PAYOUTS}")
    page = await operator.page("overview?window=30d&action=payout")
    if f"Failed {failed:,} " not in text_of(page):
        raise RuntimeError(f"the Overview does not show the {failed:,} payouts that failed")


async def measure(urls: dict[int, str], rounds: int) -> tuple[_Times, _Times]:
    """The median milliseconds of each page on each ledger, and those of the first looks."""
    async with contextlib.AsyncExitStack() as stack:
        ledgers = [await _staged(stack, url, count) for count, url in urls.items()]
        first_looks = {
            f"overview, first look at {window}": [await _first_look(o, window) for o, _ in ledgers]
            for window in ("1h", "24h", "7d", "30d")
        }
        for (operator, _), url in zip(ledgers, urls.values(), strict=True):
            await _require_exact(operator, url)
        times: dict[str, list[list[float]]] = {name: [[] for _ in urls] for name in ledgers[0][1]}
        for _ in range(rounds):
            for name, taken in times.items():
                for (operator, pages), so_far in zip(ledgers, taken, strict=True):
                    began = time.perf_counter()
                    await operator.page(pages[name])
                    so_far.append((time.perf_counter() - began) * 1000)
    medians = {name: [statistics.median(each) for each in taken] for name, taken in times.items()}
    return medians, first_looks


def run(quick: bool) -> None:
    logging.getLogger("semel").setLevel(logging.ERROR)  # the trouble is staged
    counts = (_FEW // 10, _FEW) if quick else (_FEW, _MANY)
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        urls = {count: f"sqlite:///{folder}/{count}.db" for count in counts}
        results, first_looks = asyncio.run(measure(urls, 1 if quick else 15))
    rows = [[name, few, many, many / few] for name, (few, many) in results.items()]
    once = [[name, few, many, many / few] for name, (few, many) in first_looks.items()]
    report.table(["page", *(f"ms with {count:,}" for count in counts), "ratio"], rows + once)
    name, _, _, worst = max(rows, key=lambda row: row[-1])
    what = f"the page that slows most ({name}): {counts[1]:,} / {counts[0]:,} commands"
    report.targets(report.Target(what, worst, at_most=2))
