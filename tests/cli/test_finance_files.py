"""Numbers, dates, totals and workbooks, as a finance team saves them."""

import csv
import io
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pytest
import xlsxwriter
from pydantic import BeforeValidator
from python_calamine import CalamineWorkbook

import semel

app = semel.App("finance")


@app.action
async def pay(
    ctx,
    amount: Decimal | None = None,
    cents: int | None = None,
    rate: float | None = None,
    due: date | None = None,
    at: datetime | None = None,
    account: str = "",
): ...


@app.action
async def pay_own_way(
    ctx, amount: Annotated[Decimal, BeforeValidator(lambda t: t.replace(".", "").replace(",", "."))]
): ...


@pytest.fixture
def column(read):
    def column(name, *cells, **how):
        text = io.StringIO()
        csv.writer(text).writerows([("id", name), *((f"r{n}", c) for n, c in enumerate(cells))])
        rows = read(text.getvalue(), pay, "{id}", keep_last=True, **how)
        return [args[name] for _, args in rows]

    return column


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("amount", ["40,000.00", "1,200", "7"], ["40000.00", "1200", "7"]),
        ("amount", ["1.234,56", "1.200", "7"], ["1234.56", "1200", "7"]),
        ("amount", ["1.200", "12.5"], ["1.200", "12.5"]),
        ("amount", ["4.0E+04", "0.125", ".5"], ["40000", "0.125", "0.5"]),
        ("amount", ["1\u202f234,5", "1 200"], ["1234.5", "1200"]),
        ("amount", ["1'234.50", "12,34,567.5"], ["1234.50", "1234567.5"]),
        ("amount", ["(5.00)", "5.00-", "\u22125", "+5"], ["-5.00", "-5.00", "-5", "5"]),
        ("amount", ["$5.50", "-$6", "$-7", "($8)", "9"], ["5.50", "-6", "-7", "-8", "9"]),
        ("amount", ["5,50 €", "1.200 €"], ["5.50", "1200"]),
        ("amount", ["5,-", "1.200,\u2013 €"], ["5.00", "1200.00"]),
        ("amount", ["Fr. 5.--", "-6.-"], ["5.00", "-6.00"]),
        ("due", ["30JUN2026", "Tue 30 Jun 2026"], ["2026-06-30"] * 2),
        ("amount", ["CHF 5.50", "6 CHF"], ["5.50", "6"]),
        ("amount", ["Rs.500", "Rs. 5.50"], ["500", "5.50"]),
        ("cents", ["1.200.000", "1.200", "4,0E+04"], [1200000, 1200, 40000]),
        ("rate", ["1.5E+30", "1,200"], [1.5e30, 1200.0]),
        ("due", ["30.06.2026", "01.02.2026"], ["2026-06-30", "2026-02-01"]),
        ("due", ["6/30/2026", "01/02/2026"], ["2026-06-30", "2026-01-02"]),
        ("due", ["2026/06/30", "20260630", "05/05/2026"], ["2026-06-30"] * 2 + ["2026-05-05"]),
        ("due", ["30 Jun 2026", "30-JUN-26", "Tuesday, June 30th, 2026"], ["2026-06-30"] * 3),
        ("due", ["30.06.2026 00:00", "2026-06-30"], ["2026-06-30"] * 2),
        ("at", ["6/30/2026 12:05 AM"], ["2026-06-30T00:05:00"]),
        ("at", ["2026-06-30T14:05:06.5+02:00"], ["2026-06-30T14:05:06.500000+02:00"]),
        ("account", ["1.200", "01/02/2026", "$5"], ["1.200", "01/02/2026", "$5"]),
    ],
)
def test_a_form_with_one_meaning_in_its_column(column, name, cells, values):
    assert column(name, *cells) == values


@pytest.mark.parametrize(
    ("name", "cell", "meanings"),
    [
        ("amount", "1.200", {"en_US": "1.200", "de_DE": "1200"}),
        ("amount", "1,200", {"en_GB": "1200", "fr": "1.200"}),
        ("due", "01/02/2026", {"en_US": "2026-01-02", "en-GB": "2026-02-01"}),
        ("due", "01-02-03", {"ja": "2001-02-03", "de": "2003-02-01"}),
    ],
)
def test_two_meanings_are_refused_until_a_locale_settles_them(column, name, cell, meanings):
    with pytest.raises(semel.InvalidInput) as caught:
        column(name, cell)
    assert f"line 2, column {name} ({cell!r}): " in str(caught.value)
    assert "--locale" in str(caught.value)
    assert {locale: column(name, cell, locale=locale)[0] for locale in meanings} == meanings


def test_a_locale_brings_its_months(column):
    with pytest.raises(semel.InvalidInput, match="add --locale"):
        column("due", "1. März 2026")
    assert column("due", "1. März 2026", "1-Okt-26", locale="de") == ["2026-03-01", "2026-10-01"]


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("amount", ["$5", "6 €"], "line 3, column amount ('6 €'): it is in €, and line 2 is in $"),
        ("amount", ["1.5", "2,5"], "line 3, column amount ('2,5'): it is written another way than"),
        ("due", ["30/06/2026", "06/30/2026"], "it is written another way than line 2"),
        ("amount", ["1.2E+11"], "a spreadsheet has shortened this number"),
        ("amount", ["1,20,0"], "it is not a number"),
        ("amount", ["5%"], "it is not a number"),
        ("amount", ["5 PCS"], "it is not a number"),
        ("amount", ["--5"], "it is not a number"),
        ("rate", ["NaN"], "it is not a number"),
        ("rate", ["1e999"], "it is too large a number"),
        ("cents", ["true"], "it is not a number"),
        ("cents", ["12,50"], "it is not a whole number"),
        ("cents", ["$5.00"], "give the factor, as in --column 'cents=COLUMN*100'"),
        ("due", ["46203"], "it is a number; format the column as dates"),
        ("due", ["31.06.2026"], "it is not a date"),
        ("due", ["30.06.2026 14:00"], "it has a time of day"),
    ],
)
def test_what_is_refused(column, name, cells, message):
    with pytest.raises(semel.InvalidInput) as caught:
        column(name, *cells)
    assert message in str(caught.value)


def test_a_locale_does_not_overrule_the_column(column):
    assert column("amount", "12.50", locale="de") == ["12.50"]
    with pytest.raises(semel.InvalidInput, match="de reads it one way, and line 2 is written"):
        column("amount", "12.50", "1.200", locale="de")


def test_a_program_that_reads_the_text_itself_still_gets_it(read):
    assert read("id;amount\n1;1.234,50\n", pay_own_way, "{id}") == [("1", {"amount": "1234.50"})]


@pytest.mark.parametrize(
    "content", ["Nr;Betrag;cents\n1;1.234,56 €;9\n", '{"Nr": 1, "Betrag": 1234.56, "cents": 9}']
)
def test_a_column_is_mapped_to_a_parameter_in_another_unit(read, content):
    ((_, args),) = read(content, pay, "{Nr}", columns=["cents=Betrag*100"])
    assert (args["cents"], read.unused) == (123456, ["cents"])


def test_an_encoding_is_named_and_never_guessed(read):
    content = "employee_id,account\n1,Müller €\n"
    with pytest.raises(semel.InvalidInput, match=r"line 2 is not UTF-8.*--encoding windows-1252"):
        read(content.encode("cp1252"))
    for name in ("windows-1252", "utf-16"):
        assert read(content.encode(name), encoding=name)[0][1]["account"] == "Müller €"


@pytest.mark.parametrize(
    "rows",
    [
        "1,a,10.50\n2,b,20.00\n3,c,5.25\n4,d,35.75",
        "1,a,0.33\n2,b,0.33\n3,c,0.33\n4,d,1.00",
        "1,a,10\n2,b,20\nSumme,x,30",
        "1,a,10\nGesamt,,10",
    ],
)
def test_a_last_row_that_is_the_sum_is_not_paid_unless_ordered(read, rows):
    content, count = f"id,account,amount\n{rows}\n\n", rows.count("\n") + 1
    with pytest.raises(semel.InvalidInput, match=f"line {count + 1}: its amount is the sum of"):
        read(content, pay, "{id}")
    assert len(read(content, pay, "{id}", keep_last=True)) == count
    assert len(read(content, pay, "{id}", skip_last=1)) == count - 1
    assert read.remarks == [f"Left out by --skip-last: line {count + 1} and what follows."]


def test_a_total_is_noticed_where_the_amount_is_a_part_of_the_key(read):
    with pytest.raises(semel.InvalidInput, match="line 5: its amount is the sum of"):
        read("id,amount\na,1\nb,2\nc,4\nSumme,7\n", pay, "{id}-{amount}")


def test_a_third_row_that_is_the_sum_by_chance_is_only_pointed_out(read):
    assert len(read("id,amount\n1,100\n2,200\n3,300\n", pay, "{id}")) == 3
    assert "Mind line 4: its amount is the sum of the rows above" in read.remarks[0]
    assert len(read("id,amount\n1,100\n2,100\n", pay, "{id}")) == 2
    assert read.remarks == []


def test_a_footer_gets_the_option_that_leaves_it_out(read):
    content = "employee_id,account\n1,a\nPrinted on Monday\n"
    with pytest.raises(semel.InvalidInput, match=r"line 3: it has 1 cells.*--skip-last 1"):
        read(content)
    assert len(read(content, skip_last=1)) == 1


def test_a_file_of_one_column(read):
    def accounts(content, **how):
        return [key for key, _ in read(content, key="{account}", **how)]

    assert accounts('April list\n\naccount\nDoe, J.\n"a;b"\n\nc\n') == ["Doe, J.", "a;b", "c"]
    with pytest.raises(semel.InvalidInput, match="line 1: it reads as a row, but is above"):
        accounts("a-17\naccount\nb-2\n")
    assert accounts("a-17\naccount\nb-2\n", skip_first=1) == ["b-2"]
    assert read("amount\n1,5\n", pay, "{amount}")[0][1]["amount"] == "1.5"


def xlsx(sheets, at=(0, 0)):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd.mm.yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    place = at[0] + number, at[1] + column
                    if isinstance(cell, tuple):
                        sheet.write_formula(*place, cell[0], None, cell[1])
                    else:
                        sheet.write(*place, cell)
    return file.getvalue()


HEADER = ["id", "account", "amount", "due"]


def picked(rows):
    return [(key, args["account"], args["amount"], args["due"]) for key, args in rows]


def test_a_workbook_gives_what_its_csv_would(read):
    rows = [
        ["Payroll for June"],
        [],
        HEADER,
        [1, "007", 1.2, date(2026, 2, 1), None, "a note beside the table"],
        [],
        [2, 1234567890, ("=0.1+0.2", 0.1 + 0.2), "30.06.2026"],
    ]
    assert picked(read(xlsx({"Notes": [["x"]], "June": rows}, at=(2, 3)), pay, "{id}")) == [
        ("1", "007", "1.2", "2026-02-01"),
        ("2", "1234567890", "0.3", "2026-06-30"),
    ]


def test_one_of_several_sheets_is_named(read):
    book = xlsx({"May": [HEADER, [1, "a"]], "June": [HEADER, [2, "b"]]})
    with pytest.raises(semel.InvalidInput, match=r"several sheets fit \('May', 'June'\).*--sheet"):
        read(book, pay, "{id}")
    with pytest.raises(semel.InvalidInput, match=r"no sheet 'Juni'.*did you mean"):
        read(book, pay, "{id}", sheet="Juni")
    assert [key for key, _ in read(book, pay, "{id}", sheet="June")] == ["2"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            [1, "a", ("=1/0", "#DIV/0!")],
            "row 4, column amount ('#N/A'): it is a spreadsheet's error",
        ),
        ([1, "a", ("=1+1", "")], "row 4, column amount ('#N/A')"),
        ([1, 12345678901234567, 5], "row 4, column account ('1.23456789012346E+16'): a spread"),
        ([1, "a", 5, 46203], "row 4, column due ('46203'): it is a number"),
        ([1, "a", True], "row 4, column amount ('true'): it is not a number"),
    ],
)
def test_a_cell_without_a_usable_value_is_never_the_default(read, row, message):
    with pytest.raises(semel.InvalidInput) as caught:
        read(xlsx({"June": [HEADER, row]}, at=(2, 1)), pay, "{id}")
    assert message in str(caught.value)


def test_a_stray_cell_in_the_far_corner_is_refused_before_it_takes_the_memory(read):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write("XFD1048576", "x")
    with pytest.raises(semel.InvalidInput, match="spans more than 50,000,000 cells"):
        read(file.getvalue(), pay, "{id}")


def test_an_ods_file(read):
    def text(words):
        held = f"<text:p>{words}</text:p>"
        return f'<table:table-cell office:value-type="string">{held}</table:table-cell>'

    cells = (
        '<table:table-cell office:value-type="float" office:value="1"/>'
        f'{text("007")}<table:table-cell office:value-type="currency" office:value="1.2"/>'
        '<table:table-cell office:value-type="date" office:date-value="2026-02-01"/>'
    )
    rows = "".join(
        f"<table:table-row>{r}</table:table-row>" for r in ("".join(map(text, HEADER)), cells)
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="June">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert picked(read(file.getvalue(), pay, "{id}")) == [("1", "007", "1.2", "2026-02-01")]


@pytest.mark.parametrize(
    ("content", "how", "message"),
    [
        (b"PK\x03\x04 cut short", {}, "it cannot be read as xlsx, ods or xls"),
        (b"PK\x03\x04", {"encoding": "utf-8"}, "is a spreadsheet, so leave out --encoding"),
        (b"id\n1\n", {"sheet": "June"}, "is not a spreadsheet, so leave out --sheet"),
        (b'{"id": 1}', {"locale": "de"}, "leave out --locale"),
        (b"id\n1\n", {"locale": "xx"}, "--locale 'xx' is unknown"),
        (b"id\n1\n", {"locale": "en"}, "needs a country"),
        (b"id,a\n1,2\n", {"columns": ["account=a*100"]}, "can have no factor"),
        (b"id,a\n1,2\n", {"columns": ["cent=a"]}, "no parameter 'cent'; did you mean"),
        (b"id,a\n1,2\n", {"columns": ["cents=b"]}, "the header has no column b"),
    ],
)
def test_no_option_is_ignored(read, content, how, message):
    with pytest.raises(semel.InvalidInput, match=message):
        read(content, pay, "{id}", **how)


def test_the_results_keep_the_files_own_columns_and_text_stays_text(shell):
    rows = [["id", "account", "Note", "Due"], [1, "007", " =1+1", date(2026, 6, 30)]]
    Path("in.xlsx").write_bytes(xlsx({"June": rows}))
    for out in ("out.xlsx", "out.csv"):
        shell("run", "shop.py", "pay", "in.xlsx", "--key", "k/{id}", "--yes", "--out", out)
    header, row = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()
    assert header[:3] + header[-4:] == [
        "line",
        "key",
        "state",
        "id (file)",
        "account",
        "Note",
        "Due",
    ]
    assert row[:3] + row[-4:] == [2, "k/1", "succeeded", 1, "007", "=1+1", date(2026, 6, 30)]
    assert b"<f>" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert shell.lines("out.csv")[1].endswith(""""1","007","'=1+1","2026-06-30\"""")
    assert len(shell.lines()) == 1
