"""Input that is small to send and would be vast to read is refused, within the caps."""

import struct

import pytest

from semel import InvalidInput
from semel.core.durations import seconds
from semel.plans.substitution import substituted
from semel.tabular import dates, numbers, trial
from tests.fuzz import files
from tests.fuzz.files import SHEET, ods_parts, ods_row, ods_text, read_statement, read_table, zipped
from tests.statements.banks import camt, entry, mt940, statement, transfer

pytestmark = pytest.mark.usefixtures("fuzz")
MIB = 2**20


def xlsx_with(part, old, new):
    parts = files.xlsx_parts()
    assert old in parts[part]
    return zipped(parts | {part: parts[part].replace(old, new, 1)})


def zip_bomb():
    """Its directory says that the last part has 4 GiB."""
    data = bytearray(zipped(files.xlsx_parts()))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 2**32 - 2)
    return bytes(data)


def ods_repeating(rows, columns, words="x"):
    cell = ods_text(words, f'table:number-columns-repeated="{columns}"')
    return zipped(ods_parts(ods_row(cell, more=f'table:number-rows-repeated="{rows}"')))


TABLES = {
    "a zip bomb": (zip_bomb, "unpacked, it is over the limit"),
    "a far cell": (
        lambda: xlsx_with(SHEET, b'<c r="B2"', b"<c s='0' r='XFD1048576'"),
        "limit exceeded|of memory",
    ),
    "repeated cells": (lambda: ods_repeating(1_000_000, 1_000), "cannot be read|of memory"),
    "a far row": (
        lambda: zipped(
            ods_parts(
                ods_row("<table:table-cell/>", more='table:number-rows-repeated="1000000"'),
                ods_row(ods_text("x", 'table:number-columns-repeated="60"')),
            )
        ),
        "spans more|of memory",
    ),
    "repeated text": (lambda: ods_repeating(100_000, 10, "x" * 30_000), "of memory"),
    "a long list of sheets": (
        lambda: xlsx_with("xl/workbook.xml", b"<sheets>", b"<sheets>" + b"<x/>" * 5 * MIB),
        "list of sheets is over",
    ),
    "an entity": (
        lambda: xlsx_with(
            "xl/workbook.xml", b"<workbook", b'<!DOCTYPE a [<!ENTITY b "c">]><workbook'
        ),
        "cannot be read as xlsx",
    ),
    "columns": (lambda: ("a," * 2_000_000 + "\n") * 3, "line 1 has more than 16,384 columns"),
    "a line": (lambda: "id\n" + "x" * 5 * MIB, "line 2 is over the limit"),
}
STATEMENTS = {
    "depth": (lambda: "<a>" * 100_000, "too deep or too large"),
    "elements": (lambda: "<a>" + "<b/>" * 300_000, "too deep or too large"),
    "a text": (
        lambda: camt(statement(entry("1", transfer("x" * 5 * MIB)))),
        "too deep or too large",
    ),
    "an attribute": (lambda: f'<a b="{"x" * 20 * MIB}"/>', "too deep or too large"),
    "an entity": (lambda: '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "document type"),
    "an entry": (lambda: mt940(":61:260630D1,NTRF\n" + ("x" * 999 + "\n") * 5_000), "is over"),
}


@pytest.mark.parametrize("case", TABLES)
def test_a_table(case, monkeypatch):
    monkeypatch.setattr(trial, "MEMORY_BYTES", 200 * MIB)  # which is quicker to fill
    make, message = TABLES[case]
    with pytest.raises(InvalidInput, match=message):
        read_table(make())


def test_cells_that_never_close_are_passed_over():
    unclosed = b"<sheetData>" + b'<c r="A1"' * 90_000 + b"/>"
    assert read_table(xlsx_with(SHEET, b"<sheetData>", unclosed))


@pytest.mark.parametrize("case", STATEMENTS)
def test_a_statement(case):
    make, message = STATEMENTS[case]
    with pytest.raises(InvalidInput, match=message):
        read_statement(make())


@pytest.mark.parametrize("text", ["1", "1,", " ", "${", "1h"])
def test_a_long_value(text):
    text *= MIB
    assert numbers.readings(text) == ({}, None)
    assert dates.readings(text, dates.ENGLISH_MONTHS) == {}
    assert substituted(text, {}) == text
    with pytest.raises(InvalidInput):
        seconds(text, "delay")


@pytest.mark.parametrize(
    ("text", "message"),
    [("${" + "a." * 100_000 + "}", "has no value"), ("${big}" * 40_000, "over the limit")],
    ids=["deep", "many"],
)
def test_references(text, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        substituted(text, {"a": {"a": 1}, "big": "x" * 200_000})
    assert len(str(refusal.value)) < 300
