"""python -m bench [SUITE...] [--quick]"""

import importlib
import pkgutil
import time

import click

from bench import report, suites

SUITES = [m.name for m in pkgutil.iter_modules(suites.__path__) if not m.name.startswith("_")]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(SUITES))
@click.option("--quick", is_flag=True, help="One short round, only to show that the suites work.")
def main(names: tuple[str, ...], quick: bool) -> None:
    """Run the named suites, or all of them."""
    report.machine()
    if quick:
        print("A quick run: its figures are too rough to quote.")
    for name in names or SUITES:
        print(f"\n## {name}", flush=True)
        began = time.monotonic()
        importlib.import_module(f"bench.suites.{name}").run(quick)
        print(f"\n({name} took {time.monotonic() - began:.0f} s)", flush=True)


if __name__ == "__main__":
    main(prog_name="scripts/bench")
