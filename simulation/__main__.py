"""scripts/simulate"""

from __future__ import annotations

import gc
import itertools
import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from random import Random

import click

from simulation import planting
from simulation.faults import Crash
from simulation.scenario import FEATURES, Scenario
from simulation.world import Result, simulate, with_a_crash_at_every_write

_REPORT_EVERY_SECONDS = 60
_MOST_FAILURES = 20
_OBJECTS_PER_COLLECTION = 50_000


def _crash(context: click.Context, option: click.Parameter, text: str | None) -> Crash | None:
    if text is None:
        return None
    side, _, write = text.partition(":")
    if side not in ("before", "after") or not write.isdecimal():
        raise click.BadParameter("write before:N or after:N, where N is the number of a write")
    return Crash(int(write), side)


@click.command()
@click.option("--seeds", type=click.IntRange(1), help="How many seeds to run.  [default: 1000]")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Run for this long.")
@click.option("--first", type=click.IntRange(0), default=0, help="The seed to begin with.")
@click.option("--seed", type=click.IntRange(0), help="Replay this one seed, and print its trace.")
@click.option("--crash", callback=_crash, metavar="SIDE:N", help="With --seed: crash at write N.")
@click.option("--every-write", is_flag=True, help="Rerun each seed with a crash at each write.")
@click.option("--plant", metavar="NAME,...|all", help="Plant faults in semel, and hunt for them.")
@click.option("--having", type=click.Choice(FEATURES), multiple=True, help="Skip other seeds.")
@click.option("--keep-going", is_flag=True, help=f"Stop at {_MOST_FAILURES} failures, not at one.")
def main(
    seeds: int | None,
    minutes: float | None,
    first: int,
    seed: int | None,
    crash: Crash | None,
    every_write: bool,
    plant: str | None,
    having: tuple[str, ...],
    keep_going: bool,
) -> None:
    """Run the real worker and store under faults. Exits 1 if a promise is broken."""
    if crash and (seed is None or every_write):
        raise click.UsageError("--crash replays one run: give it --seed, and no --every-write")
    # Nearly all that a seed makes lives until its end, so collecting sooner would find little.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if seed is not None:
        first, seeds = seed, 1
    if plant:
        sys.exit(planting.try_to_catch(plant, first, seeds or 1000))
    if seed is not None and not every_write:
        result = simulate(seed, crash)
        click.echo("\n".join([*result.trace, str(result)]))
        sys.exit(result.rule is not None)
    wanted = (n for n in itertools.count(first) if all(map(Scenario(Random(n)).has, having)))
    results = _results(itertools.islice(wanted, seeds or (None if minutes else 1000)), every_write)
    sys.exit(_report(results, 60 * (minutes or math.inf), _MOST_FAILURES if keep_going else 1))


def _results(seeds: Iterable[int], every_write: bool) -> Iterator[Result]:
    for seed in seeds:
        yield from with_a_crash_at_every_write(seed) if every_write else [simulate(seed)]


def _report(results: Iterable[Result], seconds: float, most_failures: int) -> bool:
    """Whether any failed."""
    began = reported = time.monotonic()
    counts: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    seeds, failures = [], 0
    for result in results:
        seeds.append(result.seed)
        counts += result.counts
        faults += result.faults
        if result.rule is not None:
            failures += 1
            click.echo(result)
        now = time.monotonic()
        if failures >= most_failures or now - began >= seconds:
            break
        if now - reported >= _REPORT_EVERY_SECONDS:
            reported = now
            click.echo(f"{len(seeds):,} runs, {failures} failed", err=True)
    click.echo(
        f"{len(seeds):,} runs of seeds {seeds[0]} to {seeds[-1]}, {failures} failed, in "
        f"{time.monotonic() - began:,.0f} s ({time.process_time():,.0f} s of CPU)"
    )
    for title, tally in (("seen", counts), ("faults", faults)):
        click.echo(f"{title}: " + ", ".join(f"{n:,} {name}" for name, n in sorted(tally.items())))
    return failures > 0


main(prog_name="scripts/simulate")
