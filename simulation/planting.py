"""Shows that the simulator can fail: it is run on a copy of semel with one fault planted."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

import semel
from simulation.planted import PLANTED, Fault
from simulation.world import simulate

SOURCE = Path(semel.__file__).parent


def with_fault(fault: Fault) -> str:
    text = (SOURCE / fault.file).read_text()
    if text.count(fault.right) != 1:
        raise click.ClickException(
            f"{fault.file} has changed: bring {fault.name} in simulation/planted.py up to date"
        )
    return text.replace(fault.right, fault.wrong)


def hunt(fault: Fault, first: int, seeds: int) -> tuple[int, str] | None:
    """The first seed that fails with this fault, and the rule that it breaks."""
    with tempfile.TemporaryDirectory(prefix="semel-planted-") as folder:
        copy = shutil.copytree(SOURCE, Path(folder, "semel"))
        (copy / fault.file).write_text(with_fault(fault))
        done = subprocess.run(
            [sys.executable, "-m", "simulation", f"--first={first}", f"--seeds={seeds}"]
            + [f"--having={feature}" for feature in fault.needs.split()],
            cwd=Path(__file__).parent.parent,
            env={**os.environ, "PYTHONPATH": folder},
            capture_output=True,
            text=True,
        )
    if found := re.match(r'seed (\d+) breaks "(.+?)"', done.stdout):
        return int(found[1]), found[2]
    if done.returncode:
        raise click.ClickException(f"the simulator broke on {fault.name}:\n{done.stderr}")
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
