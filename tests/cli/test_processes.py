"""Real processes, with real signals and terminals."""

import contextlib
import csv
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from semel.runtime.engine import open_existing
from semel.store import workers
from tests.support.waiting import eventually_sync

EXAMPLES = Path(__file__).parents[2] / "examples"


def has_said(shell, text):
    eventually_sync(lambda: text in "\n".join(shell.lines("output")))


def test_the_first_command_killed_midway_pays_each_row_once(shell):
    words = "run", f"{EXAMPLES}/payouts.py", "payout", f"{EXAMPLES}/payouts.csv"
    words += "--key", "demo/{id}", "--yes"
    for paid in (20, 50):
        process = shell.start(*words)
        eventually_sync(lambda paid=paid: len(shell.lines("statement.csv")) >= paid)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert shell.start(*words).wait() == 0
    _, *wanted = csv.reader(shell.lines(EXAMPLES / "payouts.csv"))
    paid = csv.reader(shell.lines("statement.csv"))
    assert sorted(row[1:] for row in paid) == sorted(row[1:] for row in wanted)


def test_ctrl_c_lets_running_commands_finish(shell):
    rows = [f"slow{n}" for n in range(30)]
    process = shell.start(*shell.run_words("pay", rows, "--yes", "--out", "out.csv"))
    eventually_sync(lambda: len(shell.lines("begun")) == 10)
    process.send_signal(signal.SIGINT)
    has_said(shell, "Stopping")
    Path("gate").touch()
    assert process.wait() == 3
    assert "10 succeeded, 20 not started." in shell.lines("output")
    assert len(shell.lines("out.csv")) == 31
    shell.run("pay", None)
    assert sorted(shell.lines()) == sorted(rows)


def test_a_second_ctrl_c_leaves_at_once(shell):
    process = shell.start(*shell.run_words("pay", ["slow"], "--yes"))
    eventually_sync(lambda: shell.lines("begun"))
    process.send_signal(signal.SIGINT)
    has_said(shell, "Stopping")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 3
    assert "0 succeeded, 1 in doubt." in shell.lines("output")


@pytest.mark.parametrize(("answer", "status", "effects"), [("y", 0, ["a", "b"]), ("n", 2, [])])
def test_it_asks_and_runs_the_rows_that_it_showed(shell, answer, status, effects):
    ours, theirs = pty.openpty()
    with open(ours, "w") as keyboard:
        process = shell.start(*shell.run_words("pay", "ab"), stdin=theirs)
        os.close(theirs)
        has_said(shell, "Run pay for 2 rows?")
        Path("rows.csv").write_text("id,account\n1,changed\n")
        print(answer, file=keyboard, flush=True)
        assert process.wait() == status
    assert sorted(shell.lines()) == effects
    assert Path("semel.db").exists() == bool(effects)


def test_two_runs_at_once_share_the_work(shell):
    rows = [f"a{n}" for n in range(500)]
    words = shell.run_words("pay", rows, "--yes")
    assert [process.wait() for process in [shell.start(*words), shell.start(*words)]] == [0, 0]
    assert sorted(shell.lines()) == sorted(rows)


def test_hung_threads_in_every_slot_do_not_hang_it(shell):
    Path("shop.py").write_text(
        "import semel, threading\napp = semel.App('shop', concurrency=1)\n"
        "@app.action(timeout=2)\ndef hang(ctx, account: str):\n    threading.Event().wait()\n"
    )
    assert shell.start(*shell.run_words("hang", "abcd", "--yes", "--wait", "1s")).wait() == 3
    assert "0 succeeded, 1 pending, 1 in doubt, 2 not started." in shell.lines("output")


def test_a_terminal_gets_a_progress_bar(shell):
    ours, theirs = pty.openpty()
    words = shell.run_words("pay", "abc", "--yes")
    process = shell.start(*words, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    drawn = b""
    with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):  # EIO at its end
        while more := screen.read(4096):
            drawn += more
    assert process.wait() == 0 and b"3/3" in drawn


def test_rows_from_a_pipe(shell):
    words = "run", "shop.py", "pay", "/dev/stdin", "--key", "{account}", "--yes"
    process = shell.start(*words, stdin=subprocess.PIPE)
    process.communicate(b'{"account": "a"}\n')
    assert (process.returncode, shell.lines()) == (0, ["a"])


def worker_with_a_slow_command(shell, *options):
    shell.call("guarded", "k", "account=slow", status=3)
    shell("approve", shell.commands()[0]["id"])
    process = shell.start("worker", "shop.py", *options)
    eventually_sync(lambda: shell.lines("begun"))
    return process


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_the_worker(shell, number):
    process = worker_with_a_slow_command(shell)
    process.send_signal(number)
    has_said(shell, "Stopping")
    Path("gate").touch()
    assert process.wait() == 0
    assert shell.commands()[0]["state"] == "succeeded"
    assert shell.lines("service") == ["started"]


def test_an_effect_that_outlasts_the_grace_is_left_in_doubt(shell):
    process = worker_with_a_slow_command(shell, "--grace", "2s")
    process.terminate()
    assert process.wait() == 0
    assert shell.commands()[0]["state"] == "in_doubt"


async def test_an_operator_drains_the_worker(shell):
    process = shell.start("worker", "shop.py")
    has_said(shell, "is ready")
    async with open_existing("sqlite:///semel.db") as engine:
        (worker,) = await engine.ledger.read(workers.read_all)
        await engine.ledger.transact(lambda s: workers.ask_to_leave_if_active(s.tx, worker.id))
        assert process.wait() == 0
        assert (await engine.ledger.read(workers.read_all))[0].state == "left"
