"""A command's state is the core's affair."""

import ast
from pathlib import Path

import semel

SOURCE = Path(semel.__file__).parent
# What the rule reads and writes. Doors' own rows have a state too, but none is called a record.
COLUMNS = {"state", "live", "conflict", "attempt_id", "due_at", "check_at", "finished_at"}
FACTS = {"doubts", "cleared", "stop", "approved", "forced", "parked", "confirmed", "token_doubted"}
RECORDS = {"record", "workflow", "child", "holder", "command", "ours", "theirs"}


def changes_in(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            owner = ast.unparse(node.value).rpartition(".")[2]
            if node.attr in (FACTS if owner == "facts" else COLUMNS if owner in RECORDS else ()):
                yield f"{path.relative_to(SOURCE)}:{node.lineno}"


def test_nothing_outside_the_core_changes_a_commands_evidence_or_state():
    found = [change for path in SOURCE.rglob("*.py") for change in changes_in(path)]
    assert any(change.startswith("core/") for change in found)
    allowed = ("core/", "client/remote.py")  # the client only copies what a server has reported
    assert [change for change in found if not change.startswith(allowed)] == []
