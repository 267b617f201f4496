import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from semel.cli.table_output import inert


def accounts(count, kind="a"):
    return [f"{kind}{n}" for n in range(count)]


def results():
    with open("out.csv", newline="") as file:
        return list(csv.DictReader(file))


def dump():
    with closing(sqlite3.connect("semel.db")) as ledger:
        return list(ledger.iterdump())


def test_running_twice_acts_once(either):
    first = either.run("pay", accounts(600)).stdout
    second = either.run("pay", None, "--out", "out.csv").stdout
    assert "600 rows: 600 new, 0 replayed, 0 conflicting" in first
    assert "600 rows: 0 new, 600 replayed, 0 conflicting" in second
    assert sorted(either.lines()) == sorted(accounts(600))
    assert [row["result"] for row in results()] == accounts(600)
    assert {row["replayed"] for row in results()} == {"true"}


@pytest.mark.parametrize(
    ("rows", "status", "summary"),
    [
        (["a", "closed"], 1, "1 succeeded, 1 failed."),
        (["a", "lost"], 3, "1 succeeded, 1 in doubt."),
        (["closed", "lost"], 3, "0 succeeded, 1 failed, 1 in doubt."),
    ],
)
def test_exit_status_is_the_same_on_a_second_run(shell, rows, status, summary):
    assert summary in shell.run("pay", rows, status=status).stdout
    effects = shell.lines()
    shell.run("pay", None, status=status)
    assert shell.lines() == effects


def test_one_bad_row_refuses_the_file(shell):
    assert "line 4, column account: it is empty" in shell.run("pay", "ab ", status=2).stderr
    assert not Path("semel.db").exists() and not shell.lines()


def test_without_a_terminal_yes_is_required(shell):
    assert "--yes" in shell(*shell.run_words("pay", "a"), status=2).stderr
    assert not Path("semel.db").exists()


def test_a_dry_run_creates_and_changes_nothing(shell):
    words = shell.run_words("checked", "abc", "--dry-run", "--out", "out.csv", "--json")
    assert json.loads(shell(*words).stdout)["new"] == 3
    assert {p.name for p in Path().iterdir()} - {"__pycache__"} == {"rows.csv", "shop.py"}
    shell.run("checked", None, "--limit", "1", status=3)
    with open("shop.py", "a") as app:
        app.write("\n@app.on('failed')\nasync def new_hook(ctx, command): ...\n")
    before = dump()
    plan = json.loads(shell(*words).stdout)
    assert (plan["new"], plan["replayed"], plan["ledger"]) == (2, 1, str(Path.cwd() / "semel.db"))
    assert dump() == before


def test_a_renamed_action_keeps_its_rows(shell):
    shell.run("pay", "ab")
    Path("new.py").write_text(
        "import semel\napp = semel.App('shop')\n@app.action(renamed_from='pay')\n"
        "async def send(ctx, account: str, cents: int = 1) -> str:\n    raise AssertionError\n"
    )
    said = shell("run", "new.py", "send", "rows.csv", "--key", "k/{id}", "--yes").stdout
    assert "0 new, 2 replayed" in said and "2 succeeded" in said


def test_a_conflict_refuses_the_file_unless_it_is_skipped(shell):
    shell.run("pay", "ab")
    refused = shell.run("pay", "axc", status=2)
    assert "1 new, 1 replayed, 1 conflicting" in refused.stdout
    assert "line 3, k/2: the key was already used with a different account" in refused.stdout
    assert len(shell.commands()) == 2
    shell.run("pay", None, "--skip-conflicts", "--out", "out.csv", status=1)
    assert [row["state"] for row in results()] == ["succeeded", "conflicting", "succeeded"]
    assert sorted(shell.lines()) == ["a", "b", "c"]


def test_limit_carries_on(shell):
    assert "3 not started" in shell.run("pay", "abcde", "--limit", "2", status=3).stdout
    assert len(shell.commands()) == 2
    shell.run("pay", None, "--limit", "2", status=3)
    assert sorted(shell.lines()) == list("abcd")
    shell.run("pay", None, "--limit", "2")
    assert sorted(shell.lines()) == list("abcde")


def test_an_outage_puts_ten_rows_in_doubt_and_no_more(either):
    Path("down").touch()
    said = either.run("pay", accounts(200), status=3).stdout
    assert "10 unknown outcomes in a row" in said and "10 in doubt, 190 not started" in said
    assert len(either.lines()) == len(either.commands()) == 10
    Path("down").unlink()
    assert "190 succeeded, 10 in doubt." in either.run("pay", None, status=3).stdout
    assert sorted(either.lines()) == sorted(accounts(200))


def test_scattered_unknowns_do_not_stop_it(shell):
    rows = [f"lost{n}" if n % 8 == 0 else f"a{n}" for n in range(160)]
    assert "140 succeeded, 20 in doubt." in shell.run("pay", rows, status=3).stdout


def test_checks_settle_an_earlier_run_however_far_off_their_turn_was(shell):
    Path("down").touch()
    assert "2 in doubt" in shell.run("checked", ["sent", "unsent"], status=3).stdout
    Path("down").unlink()
    with closing(sqlite3.connect("semel.db")) as ledger, ledger:
        ledger.execute("UPDATE semel_commands SET check_at = check_at + 3600")
    shell.run("checked", None)
    assert shell.lines() == ["sent", "unsent"]
    assert sorted(shell.lines("hooks")) == ["k/1", "k/2"]


def test_it_waits_until_an_absence_can_be_trusted_but_not_past_wait(shell, monkeypatch):
    monkeypatch.setenv("TRUST", "3600")
    Path("down").touch()
    shell.run("checked", ["unsent"], status=3)
    Path("down").unlink()
    monkeypatch.setenv("TRUST", "3")
    shell.run("checked", None)
    assert shell.lines() == ["unsent"]


def test_held_rows_do_not_hang_it_and_run_once_approved(shell):
    assert "30 held" in shell.run("guarded", accounts(30), status=3).stdout
    shell("approve", shell.commands()[4]["id"])
    assert (
        "1 succeeded (1 from earlier runs), 29 held" in shell.run("guarded", None, status=3).stdout
    )
    assert shell.lines() == ["a4"]


def test_a_paused_action_starts_no_row(shell):
    shell.run("pay", "abc", "--limit", "1", status=3)
    shell("pause", "pay")
    assert "pay is paused" in shell.run("pay", None, status=3).stdout
    assert len(shell.commands()) == 1
    shell("resume", "pay")
    shell.run("pay", None)


def test_a_distant_retry_does_not_hang_it(shell):
    assert "1 pending" in shell.run("later", "a", status=3).stdout


def test_it_starts_no_work_but_its_own(either):
    for action in ("guarded", "pay"):
        either.call(action, "other", "account=closed", status=3 if action == "guarded" else 1)
    held, failed = either.commands()
    either("approve", held["id"])
    either("retry", failed["id"], "--set", "account=stranger")
    either.run("pay", accounts(100))
    assert [command["state"] for command in either.commands("--key", "other")] == ["pending"] * 2
    assert "stranger" not in either.lines() and not either.lines("service")


def test_a_workflow_parked_on_a_doubt_carries_on_with_its_children(shell):
    Path("down").touch()
    assert "1 pending" in shell.run("both", ["unsent"], status=3).stdout
    Path("down").unlink()
    shell.run("both", None)
    assert shell.lines() == ["unsent", "after-unsent"]


def test_secrets_reach_the_handler_and_nothing_else(shell):
    words = "run", "shop.py", "login", "in.csv", "--yes", "--out", "out.csv", "--key"
    Path("in.csv").write_text("user,password,tries\na,hunter2,1\nlocked,hunter2,1\n")
    seen = shell(*words, "{user}", status=1).output
    seen += shell(*words, "{user}", "--json", status=1).output
    seen += shell(*words, "{password}", status=2).output
    seen += "".join(shell("show", command["id"]).output for command in shell.commands())
    for faulty in ("user,password,tries\na,1,hunter2\n", "a,hunter2,1\n"):
        Path("in.csv").write_text(faulty)
        seen += shell(*words, "{user}", status=2).output
    assert shell.lines() == ["hunter2"]
    assert results()[0]["result"] == "**********"
    assert "hunter2" not in seen + Path("out.csv").read_text()


def test_cells_stay_text(shell):
    said = shell.run("pay", ["=1+1", "@x", "-5", "closed\x1b[2J"], "--out", "out.csv", status=1)
    assert [row["result"] for row in results()] == ["'=1+1", "'@x", "-5", ""]
    assert "\x1b" not in said.output + Path("out.csv").read_text()
    assert [inert(text) for text in ("+1", " =A1", "-1+A1")] == ["'+1", "' =A1", "'-1+A1"]


@pytest.mark.parametrize("out", ["rows.csv", "semel.db", "shop.py", "missing/out.csv", "."])
def test_a_bad_out_is_refused_before_anything_runs(shell, out):
    assert "--out" in shell.run("pay", "a", "--out", out, status=2).stderr
    assert not shell.lines()


@pytest.mark.parametrize("spec", ["shop.py:app", "shop:app"])
def test_out_spares_the_apps_file_however_that_is_named(shell, spec):
    _, _, *rest = shell.run_words("pay", "a", "--yes", "--out", "shop.py")
    assert "would overwrite" in shell("run", spec, *rest, status=2).stderr


def test_json_is_one_object_a_row(shell):
    said = shell.run("pay", "ab", "--limit", "1", "--json", status=3).stdout
    first, second = map(json.loads, said.splitlines())
    assert (first["line"], first["result"], first["resultAvailable"]) == (2, "a", True)
    assert (second["key"], second["state"]) == ("k/2", "not_started")
