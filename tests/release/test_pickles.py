"""Task queues and caches keep pickled errors and commands, which must outlive an upgrade."""

import pickle
import subprocess
import sys

import semel
from semel.core.command import as_json
from tests.release import released

PROGRAM = """
import pickle, sys, semel
app = semel.App("shop", url=sys.argv[1])

@app.action
def pay(ctx, cents: int) -> str:
    raise semel.Refused("no funds")

with app:
    try:
        pay.once("k").run_sync(cents=5)
    except semel.Failed as failed:
        others = semel.Cancelled, semel.InDoubt, semel.ResultUnavailable, semel.StillRunning
        pickle.dump([failed, *(kind(failed.command) for kind in others)], sys.stdout.buffer)
"""


def test_what_the_last_release_pickled_is_read(tmp_path):
    written = subprocess.run(
        [sys.executable, "-c", PROGRAM, f"sqlite:///{tmp_path}/ledger.db"],
        env=released.check_out(tmp_path),
        capture_output=True,
        check=True,
    )
    errors = pickle.loads(written.stdout)
    assert [type(error) for error in errors] == [
        semel.Failed,
        semel.Cancelled,
        semel.InDoubt,
        semel.ResultUnavailable,
        semel.StillRunning,
    ]
    command = errors[0].command
    assert (command.state, command.args, command.reason) == ("failed", {"cents": 5}, "no funds")
    assert as_json(pickle.loads(pickle.dumps(command))) == as_json(command)
    assert command._record.unreadable is None
