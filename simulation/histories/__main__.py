"""scripts/histories"""

from __future__ import annotations

import itertools
import math
import sys
import time
from collections import Counter

import click

from simulation.histories.history import STEPS, Step, steps_of
from simulation.histories.running import run, shrunk

_MOST_FAILURES = 50
_REPORT_EVERY = 100


@click.command()
@click.option("--seeds", type=click.IntRange(1), help="How many seeds to run.  [default: 1000]")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Run for this long.")
@click.option("--first", type=click.IntRange(0), default=0, help="The seed to begin with.")
@click.option("--seed", type=click.IntRange(0), help="Replay this one seed, and print its trace.")
@click.option("--shrink", is_flag=True, help="With --seed: drop the steps that do not matter.")
@click.option("--without", type=click.Choice(list(STEPS)), multiple=True, help="Skip such steps.")
@click.option("--postgres", metavar="URL", help="Use this scratch database, and not SQLite.")
@click.option("--keep-going", is_flag=True, help=f"Stop at {_MOST_FAILURES} failures, not at one.")
def main(
    seeds: int | None,
    minutes: float | None,
    first: int,
    seed: int | None,
    shrink: bool,
    without: tuple[str, ...],
    postgres: str | None,
    keep_going: bool,
) -> None:
    """Tell semel seeded histories through its public surface. Exits 1 if a rule is broken."""

    def steps(seed: int) -> list[Step]:
        return [step for step in steps_of(seed) if step[1] not in without]

    if shrink and seed is None:
        raise click.UsageError("--shrink works on one history: give it --seed")
    if seed is not None:
        result = run(seed, steps(seed), postgres)
        result = shrunk(result, postgres) if shrink and result.broken else result
        click.echo("\n".join([*result.trace, str(result)]))
        sys.exit(result.broken is not None)
    began, ran, failures = time.monotonic(), 0, 0
    counts: Counter[str] = Counter()
    for number in itertools.islice(itertools.count(first), seeds or (None if minutes else 1000)):
        result = run(number, steps(number), postgres)
        ran, counts = ran + 1, counts + result.counts
        if result.broken:
            failures += 1
            click.echo(result)
        if ran % _REPORT_EVERY == 0:
            click.echo(f"{ran:,} histories, {failures} failed", err=True)
        out_of_time = time.monotonic() - began >= 60 * (minutes or math.inf)
        if out_of_time or failures >= (_MOST_FAILURES if keep_going else 1):
            break
    click.echo(
        f"{ran:,} histories of seeds {first} to {first + ran - 1}, {failures} failed, "
        f"in {time.monotonic() - began:,.0f} s"
    )
    click.echo("seen: " + ", ".join(f"{n:,} {name}" for name, n in sorted(counts.items())))
    if failures:
        click.echo("To see one, add --seed N --shrink.")
    sys.exit(failures > 0)


main(prog_name="scripts/histories")
