"""`call`, and the commands that need no app code."""

import json
import shlex
from pathlib import Path

import pytest


def test_call_replays_and_refuses_other_arguments(either):
    assert either.call("pay", "k", "account=007").stdout == "007\n"
    again = json.loads(either.call("pay", "k", "account=007", "--json").stdout)
    assert (again["result"], again["replayed"]) == ("007", True)
    assert "different cents" in either.call("pay", "k", "account=007", "cents=2", status=2).stderr
    assert either.lines() == ["007"]


def test_call_takes_types_and_tells_outcomes_apart(shell):
    words = "account=a=b", "amount=1.10", "memo=", "urgent=yes"
    assert shell.call("typed", "k", *words).stdout == "a=b 1.10 5 True\n"
    assert "did not happen" in shell.call("pay", "f", "account=closed", status=1).stderr
    assert "semel resolve" in shell.call("pay", "d", "account=lost", status=3).stderr
    assert shell.call("checked", "c", "account=lost2").stdout == "lost2\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["pya"], "did you mean 'pay'"),
        (["pay"], "account: is missing"),
        (["pay", "acount=a"], "did you mean 'account'"),
        (["pay", "a"], "name=value"),
        (["pay", "account=a", "account=b"], "twice"),
        (["pay", "account=a", "cents=x"], "cents: it should be a whole number"),
        (["pay", "account=a", "--wait", "soon"], "--wait must be"),
    ],
)
def test_a_bad_call_creates_nothing(shell, words, message):
    assert message in shell("call", "shop.py", *words, "--key", "k", status=2).stderr
    assert not Path("semel.db").exists()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1", "no single semel.App"),
        ("\n1 / 0", "line 2: ZeroDivisionError"),
        (
            "import semel\nasync def life(app):\n    yield 1 / 0\n"
            "app = semel.App('a', lifespan=life)",
            "line 3: ZeroDivisionError",
        ),
    ],
)
def test_a_broken_app_is_an_error_with_its_line(shell, code, message):
    Path("broken_app.py").write_text(code)
    assert message in shell("worker", "broken_app.py", status=2).stderr


@pytest.mark.parametrize(
    "line",
    ["list", "show x", "resolve x --happened", "retry x", "cancel x", "approve x", "pause x"],
)
def test_no_ledger_is_created(shell, line):
    assert "there is no ledger" in shell(*line.split(), status=2).stderr
    assert not list(Path().glob("semel.db*"))


@pytest.mark.parametrize(
    ("flag", "state"),
    [("--happened", "succeeded"), ("--did-not-happen", "failed"), ("--force", "pending")],
)
def test_show_prints_commands_that_settle_a_doubt(shell, flag, state):
    url = "--url", "sqlite:///my ledger.db"
    shell.call("pay", "k", "account=lost", *url, status=3)
    story = shell("show", shell.commands(*url)[0]["id"], *url).stdout
    assert "may or may not have happened" in story and "Attempt 1 ended with no answer" in story
    (line,) = [line for line in story.splitlines() if line.endswith(flag)]
    words = shlex.split(line)[1:]
    decided = json.loads(shell(*words, "--note", "looked", "--actor", "ops", "--json").stdout)
    assert decided["state"] == state
    assert any(e["actor"] == "ops" and "looked" in e["text"] for e in decided["history"])
    assert "look at it again" in shell(*words, status=2).stderr
    assert shell.lines() == ["lost"]


def test_a_resolved_result_is_replayed(either):
    either.call("pay", "k", "account=lost", status=3)
    command = either.commands()[0]["id"]
    for words in ([], ["--did-not-happen", "--result", "1"], ["--happened", "--result-json", "{"]):
        either("resolve", command, *words, status=2)
    assert "could act twice" in either("retry", command, "--force", status=2).stderr
    either("resolve", command, "--happened", "--result", "123")
    assert either.call("pay", "k", "account=lost").stdout == "123\n"


def test_retry_with_corrected_arguments(shell):
    shell.call("pay", "k", "account=closed", status=1)
    command = shell.commands()[0]["id"]
    assert "JSON" in shell("retry", command, "--set", "cents=x", status=2).stderr
    shell("retry", command, "--set", "account=12", "--set", "cents=12")
    assert not shell.lines()
    assert shell.call("pay", "k", "account=12", "cents=12").stdout == "12\n"


def test_odd_names_and_files_are_bad_input(shell):
    shell.call("pay", "k", "account=a")
    Path("frozen.json").write_text("9" * 5_000)
    assert "is not JSON" in shell("manifest", "shop.py", "--check", "frozen.json", status=2).stderr
    assert "no such file" in shell("manifest", f"{'x' * 300}.py", status=2).stderr
    assert "--app" in shell("plan", "list", "--app", "\udcff", status=2).stderr


def test_cancel_is_final(shell):
    shell.call("guarded", "k", "account=a", status=3)
    command = shell.commands()[0]["id"]
    assert "belongs to" in shell("cancel", command, "--app", "other", status=2).stderr
    assert "was cancelled" in shell("cancel", command).stdout
    assert shell.commands()[0]["history"][-1]["actor"].startswith("cli")
    for decision in ("approve", "retry"):
        shell(decision, command, status=2)
    shell.call("guarded", "k", "account=a", status=1)
    assert "semel list --key" in shell("show", "k", status=2).stderr


def test_list_filters_and_pages(shell):
    shell.run("pay", ["closed", *(f"a{n}" for n in range(449))], status=1)
    assert len({command["key"] for command in shell.commands("--limit", "1000")}) == 450
    page = shell("list", "--limit", "400")
    assert len(page.stdout.splitlines()) == 401
    assert len(shell.commands("--after", page.stderr.split()[-1])) == 50
    assert [command["key"] for command in shell.commands("--state", "failed")] == ["k/1"]
    assert len(shell.commands("--key-prefix", "k/44", "--action", "pay")) == 11
    assert not shell.commands("--app", "other")


def test_pause_refuses_a_typo_and_an_ambiguous_name(either):
    either.call("pay", "k", "account=a")
    assert "did you mean 'pay'" in either("pause", "payy", status=2).stderr
    either("resume", "payy", status=2)
    Path("second.py").write_text(Path("shop.py").read_text().replace('"shop"', '"second"'))
    either("call", "second.py", "pay", "--key", "k", "account=b")
    assert "--app" in either("pause", "pay", status=2).stderr
    either("pause", "pay", "--app", "shop")
    either.call("pay", "next", "account=c", status=3)
    assert "is paused" in either("show", either.commands("--key", "next")[0]["id"]).stdout
    either("resume", "pay", "--app", "shop")
    either.call("pay", "next", "account=c")
    assert either.lines() == ["a", "b", "c"]


def test_help_puts_every_command_in_one_group():
    from click.testing import CliRunner

    from semel.cli import GROUPS, main

    grouped = [name for names in GROUPS.values() for name in names.split()]
    assert sorted(grouped) == main.list_commands(None)
    said = CliRunner().invoke(main, ["--help"]).output
    assert said.index("Run commands:") < said.index("  call ") < said.index("Look and decide:")
    assert not [line for line in said.splitlines()[1:] if line.endswith("...")]


FAILS_AS_IT_CLOSES = """import os, signal, semel
async def life(app):
    if {stops_itself}:
        os.kill(os.getpid(), signal.SIGTERM)
    yield
    raise OSError("the pool is stuck")
app = semel.App("a", lifespan=life)
@app.action
async def greet(ctx) -> str:
    return "hello"
"""


@pytest.mark.parametrize(
    ("line", "status", "printed"),
    [
        ("worker closing.py", 1, ""),
        ("serve closing.py --port 0 --no-link", 1, "Made the operator token"),
        ("call closing.py greet --key k", 0, "hello"),
    ],
)
def test_a_lifespan_that_fails_as_it_closes_is_named(shell, line, status, printed):
    Path("closing.py").write_text(FAILS_AS_IT_CLOSES.format(stops_itself=bool(status)))
    result = shell(*line.split(), status=status)
    assert "failed as it closed" in result.stderr and printed in result.stdout
    assert "closing.py, line 6: OSError: the pool is stuck" in result.stderr
