"""Each run is a process of its own, because a history forks, and pytest has threads."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SEEDS, AT_A_TIME = 10, 5


def histories(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "simulation.histories", *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def require_clean(done):
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 0 failed" in done.stdout and " effects" in done.stdout


@pytest.mark.parametrize("first", range(0, SEEDS, AT_A_TIME))
def test_histories_keep_the_rules_on_sqlite(first):
    require_clean(histories("--first", first, "--seeds", AT_A_TIME))


@pytest.mark.timeout(
    400
)  # thousands of round trips, each of which waits its turn on a busy machine
def test_a_history_keeps_the_rules_on_postgres(postgres_url):
    require_clean(histories("--first", 172, "--seeds", 1, "--postgres", postgres_url))


def test_a_history_replays_identically():
    first, again = (histories("--seed", 4, PYTHONHASHSEED=hashing) for hashing in "12")
    assert "the target acts" in first.stdout
    assert first.stdout == again.stdout
