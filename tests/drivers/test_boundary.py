"""Nothing outside a driver asks which database it has. import-linter holds the imports."""

import ast
import re
from pathlib import Path

import pytest

import semel

SOURCE = Path(semel.__file__).parent
A_DATABASE = re.compile(r"sqlite|postgres|psycopg|asyncpg", re.I)
ITS_OWN_SQL = re.compile(
    r"\bPRAGMA |\bsqlite_master\b|\bjson_each\(|\bpg_[a-z]+|\bSET LOCAL\b|\bclock_timestamp\("
    r"|::(float8|int8?|text)\b"
)


def questions_in(code):
    """Names that mention a database, tests of a value against one's name, and its own SQL."""
    for node in ast.walk(ast.parse(code)):
        name = getattr(node, "id", None) or getattr(node, "attr", None) or ""
        if A_DATABASE.search(name) or name == "sqlstate":
            yield name
        if isinstance(node, ast.Constant) and ITS_OWN_SQL.search(str(node.value)):
            yield node.value
        if isinstance(node, ast.Compare):
            tested = [node.left, *node.comparators]
        elif isinstance(node, ast.Dict):
            tested = filter(None, node.keys)
        elif isinstance(node, ast.MatchValue):
            tested = [node.value]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "startswith":
            tested = node.args
        else:
            tested = []
        yield from (text for text in map(ast.unparse, tested) if A_DATABASE.search(text))


def test_no_module_asks_which_database_it_has():
    asking = {
        path.relative_to(SOURCE).as_posix(): found
        for path in SOURCE.rglob("*.py")
        if SOURCE / "store" / "drivers" not in path.parents
        and (found := list(questions_in(path.read_text(encoding="utf-8"))))
    }
    # One turns Django's settings into a ledger's URL. The other's database is a temporary file.
    assert asking.keys() == {"django/settings.py", "statements/scratch.py"}


@pytest.mark.parametrize(
    "code",
    [
        "database.product == 'SQLite'",
        "url.startswith('sqlite:')",
        "isinstance(tx, BorrowedPostgres)",
        "{'sqlite': 1}[kind]",
        "tx.rows('SELECT 1 FROM pg_class')",
    ],
)
def test_such_a_question_would_be_found(code):
    assert list(questions_in(code))
