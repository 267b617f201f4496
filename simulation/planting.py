"""Shows that the simulator can fail: it is run with one function of semel made wrong."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import pkgutil
import sys
from collections.abc import Iterator
from random import Random
from unittest import mock

import click

import simulation.planted_controls
import simulation.planted_resends
import simulation.planted_waits  # noqa: F401 (each adds its faults)
from simulation.planted import PLANTED, Fault
from simulation.scenario import Scenario
from simulation.world import simulate


@contextlib.contextmanager
def planted(fault: Fault) -> Iterator[None]:
    """Replace the function where it is defined, and in every module that has imported it."""
    path, _, name = fault.place.replace(":", ".").rpartition(".")
    owner = pkgutil.resolve_name(f"semel.{path}")
    right = inspect.getattr_static(owner, name)
    function = right.fget if isinstance(right, property) else right

    @functools.wraps(function)
    def wrong(*args, **kwargs):
        return fault.wrong(function, *args, **kwargs)

    def importers(of: object) -> list[object]:
        ours = (module for key, module in list(sys.modules.items()) if key.startswith("semel."))
        return [module for module in ours if vars(module).get(name) is of]

    with mock.patch.object(owner, name, property(wrong) if right is not function else wrong):
        for module in importers(right):
            setattr(module, name, wrong)
        try:
            yield
        finally:
            for module in importers(wrong):  # some may have been loaded since
                setattr(module, name, right)


def hunt(fault: Fault, first: int, seeds: int) -> tuple[int, str] | None:
    """The first seed that fails with this fault, and the rule that it breaks."""
    needs = fault.needs.split()
    fitting = (n for n in itertools.count(first) if all(map(Scenario(Random(n)).has, needs)))
    with planted(fault):
        for seed in itertools.islice(fitting, seeds):
            if (rule := simulate(seed).rule) is not None:
                return seed, rule
    return None


def try_to_catch(names: str, first: int, seeds: int) -> bool:
    """Whether any was missed."""
    known = {fault.name: fault for fault in PLANTED}
    try:
        faults = PLANTED if names == "all" else [known[name] for name in names.split(",")]
    except KeyError as name:
        raise click.UsageError(f"there is no fault {name}; there is: {', '.join(known)}") from None
    caught = 0
    for fault in faults:
        found = hunt(fault, first, seeds)
        if found is None:
            click.echo(f"{fault.name:32} MISSED by {seeds:,} seeds")
        elif (unplanted := simulate(found[0])).rule is not None:
            raise click.ClickException(f"with nothing planted, {unplanted}")
        else:
            caught += 1
            click.echo(f"{fault.name:32} caught by seed {found[0]}: {found[1]}")
    click.echo(f"{caught} of {len(faults)} caught")
    return caught < len(faults)
