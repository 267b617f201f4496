import csv
import io
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from semel.tabular import dates, numbers
from tests.fuzz import files
from tests.fuzz.files import ods_row, ods_text, read_or_refused, read_table

CSV = b'June\n\nid;amount;due\r\na;"1.234,50";30.06.2026\n"b\n""c""";7;\n;;\nid;amount;due\n'
JSON_LINES = b'{"id": "a", "amount": 12.5, "tags": [1, {"x": null}]}\n\n{"id": 1e3}\n'
ODS = files.ods_parts(
    ods_row(
        ods_text('a<text:s text:c="2"/>b'),
        '<table:table-cell office:value-type="currency" office:value="1.2"/>',
        '<table:table-cell office:value-type="date" office:date-value="2026-02-01T10:00:00"/>',
        more='table:number-rows-repeated="2"',
    ),
    ods_row(
        ods_text("c", 'table:number-columns-repeated="2"'),
        '<table:table-cell office:value-type="time" office:time-value="PT10H30M00S"/>',
    ),
)


def test_any_cells_are_read_back_from_a_csv_file(fuzz):
    for _ in fuzz.rounds(300):
        rows = [
            [f"k{fuzz.text('ab,;|', 3)}", fuzz.text("ab 1,;\t|\"'\n\r\u2028ß😀{[", 8).strip()]
            for _ in range(fuzz.randint(1, 4))
        ]
        text = io.StringIO()
        csv.writer(text, delimiter=fuzz.choice(",;\t|")).writerows([["id", "note"], *rows])
        fuzz.last = text.getvalue()
        assert [list(row.cells) for row in read_table(fuzz.last)] == rows


@pytest.mark.parametrize("content", [CSV, JSON_LINES], ids=["csv", "json"])
def test_a_damaged_text_file_is_refused_or_read(fuzz, content):
    for _ in fuzz.rounds(400):
        encoding = fuzz.choice((None, None, None, "cp1252", "utf-16"))
        needed = fuzz.choice(((), ("id",), ("id", "amount")))
        damaged = fuzz.choice((fuzz.damaged, fuzz.with_odd_value))(content)
        rows = read_or_refused(read_table, damaged, needed=needed, encoding=encoding) or []
        assert [row.line for row in rows] == sorted({row.line for row in rows})
        assert all(row.fault or len(row.cells) >= len(needed) or row.is_json for row in rows)


@pytest.mark.parametrize("kind", ["xlsx", "ods"])
def test_a_damaged_spreadsheet_is_refused_or_read(fuzz, kind, capfd):
    parts = files.xlsx_parts() if kind == "xlsx" else ODS
    assert len(read_table(files.zipped(parts))) == 3
    for _ in fuzz.rounds(6):
        name = fuzz.choice([*parts, *[files.SHEET if kind == "xlsx" else "content.xml"] * 6])
        if fuzz.random() < 0.25:
            content = fuzz.damaged(files.zipped(parts))
        else:
            damage = fuzz.choice((fuzz.damaged, fuzz.with_odd_value, fuzz.with_odd_value))
            content = files.zipped(parts | {name: damage(parts[name])})
        for row in read_or_refused(read_table, content) or ():
            assert all(isinstance(cell, str | Decimal | date) for cell in row.cells)
    assert capfd.readouterr().err == ""


def some_number(fuzz):
    """As some country writes it, with its decimal mark and its value."""
    value = Decimal(fuzz.randrange(10 ** fuzz.randint(1, 12))).scaleb(-fuzz.choice((0, 1, 2, 3)))
    mark, group = fuzz.choice([".,", ",.", ", ", ".'", ",\u202f", (".", ""), (",", "")])
    text = f"{value:,f}".translate({ord(","): group, ord("."): mark})
    text = fuzz.choice(("{}", "${}", "{} €", "EUR {}", "{} kr")).format(text)
    signed = fuzz.choice(("{}", "{}", "-{}", "({})", "\u2212{}"))
    return signed.format(text), mark, value if signed == "{}" else -value


def test_a_number_is_read_exactly_and_a_damaged_one_keeps_its_digits(fuzz):
    for _ in fuzz.rounds(2_000):
        text, mark, value = fuzz.last = some_number(fuzz)
        assert numbers.readings(text)[0][mark] == value
        text = fuzz.damaged_text(text)
        for value in numbers.readings(text)[0].values():
            written = "".join(filter(str.isdigit, text)).strip("0")
            digits = "".join(map(str, value.as_tuple().digits)).strip("0")
            assert digits == written or ("e" in text.lower() and written.startswith(digits))


DATE_FORMS = {
    "ymd": ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S"],
    "dmy": ["%d.%m.%Y", "%d/%m/%y", "%d %B %Y", "%d%b%Y", "%a, %d %b %Y %H:%M:%S"],
    "mdy": ["%m/%d/%Y", "%B %d, %Y", "%m-%d-%y %I:%M %p"],
}


def test_a_date_is_read_exactly_and_a_damaged_one_has_only_what_it_says(fuzz):
    for _ in fuzz.rounds(2_000):
        order = fuzz.choice(list(DATE_FORMS))
        form = fuzz.choice(DATE_FORMS[order])
        moment = datetime(1970, 1, 1) + timedelta(minutes=fuzz.randrange(40_000_000))
        fuzz.last = text = moment.strftime(form)
        expected = moment if "%M" in form else moment.date()
        assert dates.readings(text, dates.ENGLISH_MONTHS)[order] == expected
        text = fuzz.damaged_text(text)
        for day in dates.readings(text, dates.ENGLISH_MONTHS).values():
            assert f"{day.year % 100:02}" in text and str(day.day) in text


def test_a_header_with_no_name_fits_no_row():
    (row,) = read_table('""\na\n', needed=())
    assert row.fault == "it has 1 cells, the header 0"
