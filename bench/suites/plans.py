"""The CPU that an idle worker uses with 1,000 waiting runs, and with none."""

import asyncio
import tempfile
import time

import semel
from bench import report
from bench.processes import Figures, fresh, medians

_RUNS = 1_000
# Half wait with a timeout, and half for the event alone.
_PLANS = {
    name: f"{{name: {name}, phases: [{{name: wait, until: {{event: go{timeout}}}}}]}}"
    for name, timeout in (("timed", ", timeout: 2h"), ("untimed", ""))
}
_SETTLING_SECONDS = 0.7  # for the worker's polling to slow down


def _app(url: str) -> semel.App:
    app = semel.App("bench", url=url)
    app.event("go")
    return app


async def _start_runs(url: str, count: int) -> None:
    async with _app(url) as app:
        for name, text in _PLANS.items():
            await app.plans.publish(text)
            for number in range(count // len(_PLANS)):
                await app.plans.start(name, key=str(number))
        await app.drain()
        runs = await app.plans.runs(limit=_RUNS)
        assert sum(run["reason"].startswith("Waiting for go") for run in runs) == count


def idle(url: str, seconds: float) -> Figures:
    with _app(url):
        time.sleep(_SETTLING_SECONDS)
        before = time.process_time()
        time.sleep(seconds)
        return {"cpu": (time.process_time() - before) / seconds * 1000}


def run(quick: bool) -> None:
    count, seconds = (100, 0.5) if quick else (_RUNS, 1.5)
    waiting = f"{count:,} waiting runs"
    with tempfile.TemporaryDirectory(prefix="semel-bench-") as folder:
        empty, full = f"sqlite:///{folder}/empty.db", f"sqlite:///{folder}/full.db"
        asyncio.run(_start_runs(empty, 0))
        asyncio.run(_start_runs(full, count))
        contenders = {
            "no runs": lambda: fresh(f"{__name__}:idle", empty, seconds),
            waiting: lambda: fresh(f"{__name__}:idle", full, seconds),
        }
        results = medians(contenders, quick)
    comparison = report.Comparison({"cpu": "idle CPU, ms a second"}, results)
    comparison.show()
    report.targets(comparison.of("cpu", waiting, "no runs", at_most=2))
