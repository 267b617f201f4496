"""Short runs of the real thing."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.servers import require_program
from torture import verdict

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(600)


def torture(*arguments):
    """The exit status, and the figures that it printed."""
    # Not under `tmp_path`, which is too long for a socket and closed to PostgreSQL's user.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        done = subprocess.run(
            [sys.executable, "-m", "torture", "--seed=1", "--minutes=5", "--rate=500", *arguments],
            cwd=ROOT,
            env={**os.environ, "TMPDIR": folder},
            capture_output=True,
            text=True,
        )
        print(done.stdout, done.stderr, *map(Path.read_text, Path(folder).glob("*/stories.txt")))
    rows = re.findall(r"^\| (.+?) +\| ([\d,.]+) +\|$", done.stdout, re.MULTILINE)
    return done.returncode, {name: float(figure.replace(",", "")) for name, figure in rows}


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_the_promises_hold_through_every_kind_of_fault(store):
    if store == "postgres":
        require_program("initdb")
    status, figures = torture(store, "--kills=4", "--commands=300")
    assert status == 0
    assert figures["kills"] >= 4 and figures["freezes"] >= 1
    assert figures.get("writes refused for want of room", 0) >= figures.get("full disks", 0)
    assert figures["commands in the ledger"] >= 300 and figures["effects at the target"] >= 100
    assert figures["of which undos"] >= 1 and figures["commands that a cap turned away"] >= 1
    assert figures["doubts that a statement confirmed"] >= 1
    assert store == "sqlite" or (figures["failovers"] >= 1 and figures["database restarts"] >= 1)


def test_a_users_mistakes_fail_the_run():
    found_by = {
        "idempotent": verdict.DUPLICATE,
        "cheap-cost": verdict.OVER_CAP,
        "idempotent-undo": verdict.UNDONE_TWICE,
        "ignored-refusal": verdict.WRONGLY_UNDONE,
        "signal-without-id": verdict.SIGNAL_MISCOUNTED,
        "short-statement": verdict.MISJUDGED,
    }
    # A mistake may leave a doubt that nothing settles, which is not worth a long wait.
    planted = ["--settle-seconds=20", *(f"--plant={flaw}" for flaw in found_by)]
    status, figures = torture("sqlite", "--kills=0", "--commands=300", *planted)
    assert status == 1
    assert [flaw for flaw, kind in found_by.items() if not figures[kind]] == []
