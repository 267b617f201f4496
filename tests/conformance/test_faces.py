"""Faces parse, call and render.

import-linter keeps them from importing the store. But an engine leads to its ledger with no import,
so this reads their source.
"""

import ast
import re
from pathlib import Path

import pytest

import semel

SOURCE = Path(semel.__file__).parent
FACES = ["cli", "client", "mcp", "testing", "web"]
STORE_NAMES = {"ledger", "transact", "tx", "Session", "Tx"}
SQL = re.compile(r"\b(FROM|INTO|UPDATE) semel_")


def uses_of_the_store(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr=name) | ast.alias(name=name) if name in STORE_NAMES:
                yield node.lineno
            case ast.Constant(value=str(text)) if SQL.search(text):
                yield node.lineno


@pytest.mark.parametrize("face", FACES)
def test_no_face_reaches_the_ledger_or_opens_a_transaction(face):
    files = sorted((SOURCE / face).rglob("*.py"))
    assert files
    assert [f"{f}:{n}" for f in files for n in uses_of_the_store(f.read_text("utf-8"))] == []


def test_nor_does_a_template():
    files = sorted((SOURCE / "web").rglob("*.html"))
    assert files
    assert [file for file in files if ".ledger" in file.read_text("utf-8")] == []


@pytest.mark.parametrize(
    "source",
    [
        "engine.ledger.transact(job)",
        "read = engine.ledger.read",
        "from semel.runtime.deciding import Session",
        "query = 'SELECT 1 FROM semel_commands'",
    ],
)
def test_a_face_that_did_would_be_noticed(source):
    assert list(uses_of_the_store(source))
