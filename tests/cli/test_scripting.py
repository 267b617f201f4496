"""A script can trust the exit status and the JSON, whatever the app and the file do."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

UNRULY = """
import asyncio, threading, semel
app = semel.App("unruly")
print("loading")

@app.action(timeout=0.05)
async def in_thread(ctx, account: str):
    await asyncio.to_thread(threading.Event().wait)

@app.action
async def noisy(ctx, account: str):
    print("paying")
"""


def words_for(door, action):
    Path("unruly.py").write_text(UNRULY)
    Path("rows.csv").write_text("id,account\n1,a\n")
    rest = ["rows.csv", "--key", "{id}", "--yes"] if door == "run" else ["--key", "1", "account=a"]
    return door, "unruly.py", action, *rest


def test_a_handler_that_never_ends_does_not_hold_up_the_exit(shell):
    processes = [
        shell.start(*words, "--url", f"sqlite:///{words[0]}.db")
        for words in [words_for(door, "in_thread") for door in ("run", "call")]
    ]
    assert [process.wait(90) for process in processes] == [3, 3]


@pytest.mark.parametrize("door", ["run", "call"])
def test_what_the_app_prints_stays_out_of_the_json(shell, door):
    result = shell(*words_for(door, "noisy"), "--json")
    assert json.loads(result.stdout)["state"] == "succeeded"
    assert "loading" in result.stderr
    assert "paying" in result.stderr


@pytest.mark.parametrize("source", ["raise SystemExit(0)", "raise KeyboardInterrupt"])
def test_an_app_that_stops_while_loading_is_neither_success_nor_failure(shell, source):
    Path("shop.py").write_text(source)
    shell.run("pay", ["a"], status=2)
    shell.call("pay", "k", "account=a", status=2)


def test_a_closed_pipe_does_not_pass_for_a_failure(shell):
    reading, writing = os.pipe()
    os.close(reading)
    run = shell.start(*shell.run_words("pay", ["a"], "--yes"), stdout=writing)
    call = shell.start("call", "shop.py", "pay", "--key", "k", "account=b", stdout=writing)
    os.close(writing)
    assert (run.wait(90), call.wait(90)) == (2, 3)
    assert shell.lines() == ["b"]


def test_an_impossible_name_for_the_results_is_bad_input(shell):
    assert "too long" in shell.run("pay", ["a"], "--out", "x" * 300, status=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,account,cents\n1,a,true", "column cents ('true'): it is not a number"),
        ("id,account\n1.2E11,a", "shortened"),
        ('{"id": 1, "account": "a", "cents": false}', "column cents (False): is true or false"),
        ('{"id": 1, "account": "a", "cents": NaN}', "not a finite number"),
        ('{"id": 1, "account": "a", "cents": 1e99999999999999999999999}', "too large"),
        ('{"id": 1, "account": "a", "cents": 1e-99999999999999999999999}', "column cents"),
    ],
)
def test_what_only_looks_like_a_number_is_refused(shell, text, cause):
    Path("rows.csv").write_text(text)
    assert cause in shell.run("pay", None, status=2).stderr
    assert shell.lines() == []


@pytest.mark.parametrize(("answer", "status", "paid"), [("y", 1, ["a", "c"]), ("", 2, ["a"])])
def test_on_a_terminal_the_question_names_the_conflicts(shell, answer, status, paid):
    shell.run("pay", ["a"])
    ours, theirs = pty.openpty()
    with open(ours, "w") as keyboard, open(theirs) as terminal:
        words = shell.run_words("pay", ["b", "c"])
        process = shell.start(*words, stdin=terminal, stderr=subprocess.STDOUT)
        print(answer, file=keyboard, flush=True)
        assert process.wait(90) == status
    assert "Skip 1 conflicting row and run pay for 1 row?" in Path("output").read_text()
    assert shell.lines() == paid


def test_a_result_that_the_terminal_cannot_encode_is_still_a_success(shell):
    latin = {**os.environ, "PYTHONIOENCODING": "latin-1", "PYTHONUTF8": "1"}
    process = shell.start("call", "shop.py", "pay", "--key", "k", "account=\u0141", env=latin)
    assert process.wait(90) == 0
    assert "\\u0141" in Path("output").read_text()
