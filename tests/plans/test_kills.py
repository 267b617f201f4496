import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("ending", "state", "emails", "effects"),
    [
        ("finish", "completed", ["The sale is on", "That's all"], 6),
        ("cancel", "cancelled", ["The sale is on"], 2),
    ],
)
def test_the_example_killed_at_every_boundary_acts_once_and_leaves_nothing_up(
    url, tmp_path, ending, state, emails, effects
):
    shop = tmp_path / "shop"
    ran = subprocess.run(
        [sys.executable, "-m", "tests.plans.killed_sale", ending],
        env={**os.environ, "SEMEL_URL": url, "SHOP": str(shop)},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    run, deaths = json.loads(ran.stdout), (shop / "deaths.txt").read_text().splitlines()
    assert sum(death.startswith("after") for death in deaths) == effects
    assert sum(death.startswith("before") for death in deaths) > effects
    assert (shop / "emails.txt").read_text().splitlines() == emails
    assert len(json.loads((shop / "seen.json").read_text())) == 2
    assert list(shop.glob("*.banner")) == []
    assert run["state"] == state
    assert [resource["state"] for resource in run["resources"]] == ["reverted"] * 2
