"""python -m torture [STORE...] [OPTIONS]"""

import random
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import click

from bench import report
from tests.support.servers import find_program
from torture import run, workload
from torture.settings import Settings

STORES = ("sqlite", "postgres")
# Ten thousand in all. A kill costs PostgreSQL more, as each new connection starts cold.
_KILLS = {"sqlite": 7_500, "postgres": 2_500}
_RATES, _SOAK_RATE = {"sqlite": 55, "postgres": 35}, 500
_COMMANDS_A_KILL = 3
_FINDINGS_SHOWN = 10
_FLAWS = "; ".join(f"{name}: {what}" for name, what in workload.FLAWS.items())
_POSITIVE = click.FloatRange(0, min_open=True)


def _show(outcome: run.Outcome) -> None:
    report.table(["what happened", ""], list(outcome.figures.items()))
    if outcome.trends:
        rows = [[trend.what, *trend.medians, trend.peak] for trend in outcome.trends]
        report.table(["median of each fifth", *"12345", "peak"], rows)
    counts = Counter(finding.kind for finding in outcome.findings)
    report.table(["what must not", ""], [[kind, counts[kind]] for kind in run.KINDS])
    print()
    for kind, key, detail in outcome.findings[:_FINDINGS_SHOWN]:
        print(": ".join(filter(None, (kind, key, detail))))


def _passes(settings: Settings) -> bool:
    planted = "".join(f"\nPlanted: {workload.FLAWS[flaw]}." for flaw in sorted(settings.flaws))
    print(f"\n## {settings.store}, seed {settings.seed}{planted}", flush=True)
    folder = Path(tempfile.mkdtemp(prefix="semel-torture-"))
    outcome = run.run(settings, folder)
    _show(outcome)
    if outcome.findings:
        print(f"FAILED. The workers' log and the commands' stories are in {folder}", flush=True)
        return False
    if not settings.keep:
        shutil.rmtree(folder)
    print(f"PASSED. See {folder}" if settings.keep else "PASSED", flush=True)
    return True


def _settings(store: str, kills: int | None, commands: int | None, **options: Any) -> Settings:
    kills = _KILLS[store] if kills is None else kills
    options["rate"] = options["rate"] or (_SOAK_RATE if options["soak"] else _RATES[store])
    return Settings(store, kills, commands or _COMMANDS_A_KILL * max(kills, 1), **options)


@click.command(context_settings={"show_default": True})
@click.argument("stores", nargs=-1, type=click.Choice(STORES))
@click.option("--kills", type=click.IntRange(0), help="At least: 7,500, or 2,500 on postgres.")
@click.option("--commands", type=click.IntRange(1), help="At least: three for each kill.")
@click.option("--minutes", type=_POSITIVE, help="The most for a store: 45, or a soak's 10.")
@click.option("--soak", is_flag=True, help="Spare one worker, and watch it for the whole time.")
@click.option(
    "--rate", type=_POSITIVE, help="New calls a second: 55, 35 on postgres, 500 in a soak."
)
@click.option("--seed", type=int, help="Repeats the dice, though not the machine's timing.")
@click.option("--settle-seconds", type=_POSITIVE, default=180, help="The most after the faults.")
@click.option("--stand-in-disk", is_flag=True, help="Mount nothing, even where that is allowed.")
@click.option("--keep", is_flag=True, help="Keep the log and the stories of a run that passes.")
@click.option(
    "--plant",
    "flaws",
    multiple=True,
    type=click.Choice(list(workload.FLAWS)),
    help=f"Must fail. {_FLAWS}.",
)
def main(stores: tuple[str, ...], minutes: float | None, seed: int | None, **options: Any) -> None:
    """Torture real workers on the named stores, or on both, and count effects at the target."""
    stores = stores or STORES
    if sys.platform != "linux":
        raise click.ClickException("this needs Linux")
    if "postgres" in stores and not find_program("initdb"):
        raise click.ClickException("PostgreSQL is not installed; name the store: sqlite")
    # Either signal unwinds the run, which ends its processes and unmounts its disk.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    options["minutes"] = minutes or (10 if options["soak"] else 45)
    options["flaws"] = frozenset(options["flaws"])
    options["seed"] = random.randrange(10**6) if seed is None else seed
    report.machine()
    failed = [store for store in stores if not _passes(_settings(store, **options))]
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main(prog_name="scripts/torture")
