import csv
import io
import json
from pathlib import Path

from semel.operations import audit


def trail(shell, *words):
    return [json.loads(line) for line in shell("audit", "--json", *words).stdout.splitlines()]


def test_who_did_what_stays_true_after_pruning(either, monkeypatch):
    monkeypatch.setattr(audit, "_SORTED_AT_ONCE", 2)
    shell = either
    shell.call("pay", "a", "account=closed", "--actor", "ann", status=1)
    shell.call("pay", "=b", "account=lost", "--actor", "ann", status=3)
    refused, doubt = shell.commands("--action", "pay")
    shell("retry", refused["id"], "--set", "account=open", "--actor", "bo")
    shell("cancel", refused["id"], "--actor", "cy", "--note", "not owed")
    Path("june.csv").write_text(f"reference\n{doubt['token']}\nRent\n")
    shell("settle", "shop.py", "pay", "june.csv", "--yes", "--actor", "di", status=3)
    shell("findings", "--dismiss-all", "--actor", "ed")
    shell("pause", "pay", "--actor", "flo")
    shell("resume", "pay", "--actor", "gus")

    whole = trail(shell)
    assert [(entry["actor"], entry["event"], entry["key"]) for entry in whole] == [
        ("ann", "asked", "a"),
        ("ann", "asked", "=b"),
        ("bo", "corrected", "a"),
        ("bo", "retried", "a"),
        ("cy", "cancelled", "a"),
        ("di", "settled", None),
        ("di", "resolved", "=b"),
        ("ed", "dismissed", None),
        ("flo", "paused", None),
        ("gus", "resumed", None),
    ]
    assert "closed" in whole[2]["text"] and "not owed" in whole[4]["text"]
    assert trail(shell, "--since", whole[4]["at"], "--until", whole[8]["at"])[1:3] == whole[5:7]
    assert trail(shell, "--app", "other") == []
    table = list(csv.DictReader(io.StringIO(shell("audit").stdout)))
    assert [row["key"] for row in table[:2]] == ["a", "'=b"]

    whole[2]["text"] = None  # the values of a correction are pruned with the arguments
    for more in ((), ("--forget-keys",)):
        shell("prune", "--older-than", "0", *more)
        assert trail(shell) == whole
    assert shell.commands("--action", "pay") == []

    shell("prune", "--older-than", "0", "--forget-keys", "--forget-audit", "--actor", "hal")
    assert [(entry["actor"], entry["event"]) for entry in trail(shell)] == [("hal", "forgotten")]
