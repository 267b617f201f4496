import inspect
import os
import pkgutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from simulation import planting
from simulation.faults import Crash
from simulation.planted import PLANTED
from simulation.scenario import FAULTS
from simulation.world import simulate

SEEDS, AT_A_TIME = 80, 10


def command_line(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "simulation", *arguments],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("first", range(0, SEEDS, AT_A_TIME))
def test_the_promises_hold(first):
    seen, faults = Counter(), Counter()
    for seed in range(first, first + AT_A_TIME):
        result = simulate(seed)
        assert result.rule is None, str(result)
        seen += result.counts
        faults += result.faults
    assert seen["effects"] and seen["in_doubt"] and seen["answers"]
    assert len(faults) > len(FAULTS) / 2


def test_a_seed_replays_identically_here_and_in_another_process():
    first, other, again = simulate(7), simulate(8), simulate(7)
    assert first.trace == again.trace != other.trace
    elsewhere = command_line("--seed=7", PYTHONHASHSEED="1234")
    assert elsewhere.stdout.splitlines() == [*first.trace, str(first)]


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_chosen_write_can_be_crashed_at(side):
    undisturbed, crashed = simulate(1), simulate(1, Crash(5, side))
    assert crashed.rule is None, str(crashed)
    first_news = next(b for a, b in zip(undisturbed.trace, crashed.trace, strict=False) if a != b)
    assert first_news.endswith("is dead")


def test_a_planted_fault_is_caught():
    (fault,) = [fault for fault in PLANTED if fault.name == "retry-despite-doubt"]
    _, rule = planting.hunt(fault, first=0, seeds=30)
    assert rule == "at most once"


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_every_fault_can_still_be_planted_and_is_taken_out_again(fault):
    right = pkgutil.resolve_name(f"semel.{fault.place}")
    with planting.planted(fault):
        assert pkgutil.resolve_name(f"semel.{fault.place}") is not right
    assert pkgutil.resolve_name(f"semel.{fault.place}") is right
    # It must take what the real function is called with, or a `TypeError` would pass for a catch.
    parameters = inspect.signature(getattr(right, "fget", right)).parameters.values()
    named = {p.name: None for p in parameters if p.kind is p.KEYWORD_ONLY}
    inspect.signature(fault.wrong).bind(right, *[None] * (len(parameters) - len(named)), **named)


def test_an_error_in_a_check_fails_the_seed_though_semel_would_catch_it(monkeypatch):
    monkeypatch.setattr("simulation.auditor.Auditor._check_begin", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in simulate(1).failure
