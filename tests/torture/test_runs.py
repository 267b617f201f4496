"""Short runs of the real thing."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.servers import require_program

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(600)


def torture(*arguments):
    """The exit status, and the figures that it printed."""
    # Not under `tmp_path`, which is too long for a socket and closed to PostgreSQL's user.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        done = subprocess.run(
            [sys.executable, "-m", "torture", "--seed=1", "--minutes=5", *arguments],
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


def test_an_action_wrongly_declared_idempotent_fails_the_run():
    status, figures = torture("sqlite", "--kills=0", "--commands=300", "--plant=idempotent")
    assert status == 1
    assert figures["duplicates"] >= 1
