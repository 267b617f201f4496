import hashlib
import json
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.statements.banks import camt, entry, statement, transfer
from tests.support.waiting import eventually_sync

APP = """
import os, signal, semel
app = semel.App("bank")

@app.action
async def payout(ctx, account: str, cents: int) -> str:
    if account != "lost" or os.path.exists("mended"):
        with open("effects", "a") as effects:
            print(ctx.token, account, file=effects)
    if account == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if account == "lost" and not os.path.exists("mended"):
        raise TimeoutError
    return "direct"
"""
SETTLE = ("settle", "bank.py", "payout", "june.xml", "--column", "cents=amount*100", "--lag", "0")


@pytest.fixture
def crashed(either):
    """One payout succeeded, one never arrived, and the process was killed just after a third."""
    Path("bank.py").write_text(APP)
    for account, status in (("ok", 0), ("lost", 3)):
        either(
            "call",
            "bank.py",
            "payout",
            "--key",
            account,
            f"account={account}",
            "cents=250",
            status=status,
        )
    words = "call", "bank.py", "payout", "--key", "killed", "account=killed", "cents=250"
    assert either.start(*words).wait() == -9
    tokens = [line.split()[0] for line in either.lines()]
    entries = [entry("2.50", transfer(token.upper())) for token in (*tokens, "Rent")]
    now = datetime.now(UTC)
    period = [moment.isoformat() for moment in (now - timedelta(hours=1), now)]
    Path("june.xml").write_text(camt(statement(*entries, period=period)))
    yield either
    for name in ("bank", "_semel_app_bank"):
        sys.modules.pop(name, None)


def states(shell):
    return {command["key"]: command["state"] for command in shell.commands("--action", "payout")}


def test_the_morning_after_a_crash(crashed, monkeypatch):
    shell, doubts = crashed, {"ok": "succeeded", "lost": "in_doubt", "killed": "in_doubt"}
    said = shell(*SETTLE, "--dry-run", "--out", "report.csv", status=3).stdout
    assert "1 happened (" in said and "1 did not happen (" in said and "1 unknown (" in said
    assert [line.split(",")[0].strip('"') for line in shell.lines("report.csv")] == [
        "list", "happened", "did_not_happen", "agreed", "unknown",
    ]  # fmt: skip
    assert "pass --yes" in shell(*SETTLE, status=2).stderr
    assert states(shell) == doubts

    words = *SETTLE, "--yes", "--retry", "--result", "bank_reference", "--json"
    items = [json.loads(line) for line in shell(*words, status=3).stdout.splitlines()]
    assert [(item["list"], item["key"]) for item in items][:2] == [
        ("happened", "killed"),
        ("did_not_happen", "lost"),
    ]
    (killed,) = shell.commands("--token", items[0]["token"], "--since", "2000-01-01")
    digest = hashlib.sha256(Path("june.xml").read_bytes()).hexdigest()
    assert killed["result"] == "B-1"
    assert f"june.xml (SHA-256 {digest})" in killed["history"][-1]["text"]
    assert shell.commands("--until", "2000-01-01T09:00+02:00") == []

    Path("mended").touch()
    shell("call", "bank.py", "payout", "--key", "lost", "account=lost", "cents=250")
    shell(*words, status=3)
    assert sorted(line.split()[1] for line in shell.lines()) == ["killed", "lost", "ok"]

    assert "bank/payout unknown (1)" in shell("doctor", "bank.py", status=1).stdout
    assert "RENT" in shell("findings").stdout
    assert "Dismissed 0" in shell("findings", "--dismiss-all", "--kind", "twice").stdout
    assert "no finding" in shell("findings", "--dismiss", "x", status=2).stderr
    assert "Dismissed 1" in shell("findings", "--dismiss-all", "--digest", digest).stdout
    assert shell("findings", "--json").stdout == ""


@pytest.mark.parametrize(("answer", "state"), [("n", "in_doubt"), ("y", "succeeded")])
def test_it_asks_on_a_terminal(shell, answer, state):
    shell.call("pay", "k", "account=lost", status=3)
    Path("june.csv").write_text(f"Reference\n{shell.commands()[0]['token']}\n")
    ours, theirs = os.openpty()
    process = shell.start("settle", "shop.py", "pay", "june.csv", stdin=theirs)
    eventually_sync(lambda: "Apply this report?" in Path("output").read_text())
    assert "1 happened" in Path("output").read_text()
    os.write(ours, f"{answer}\n".encode())
    assert (process.wait(), shell.commands()[0]["state"]) == (2 if answer == "n" else 0, state)
    os.close(ours), os.close(theirs)
