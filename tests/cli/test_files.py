"""Files as people save them give the clean file's rows, or an error that names place and cause."""

import pytest

import semel
from semel.tabular import files, table
from tests.cli import shop

CLEAN = [
    ("k/1", {"account": "007", "cents": 5}),
    ("k/2", {"account": "B, C", "cents": 60}),
]
TYPED = "employee_id,account,amount,memo"


@pytest.mark.parametrize(
    "content",
    [
        'employee_id,account,cents\n1,007,5\n2,"B, C",60\n',
        '\ufeffCents, ACCOUNT ,Employee ID\r\n5 ,007, 1\r\n60.0, "B, C",2',
        "employeeId;account;cents\r1;007;5\r2;B, C;60\r",
        "employee_id\taccount\tcents\n1\t007\t5\n2\tB, C\t60\n",
        "sep=;\nApril, final;;\n\nemployee_id;account;cents;;\n1;007;5;;\n;;;;\n\n2;B, C;60\n",
        "employee_id|account|cents\n1|007|5\nemployee_id|account|cents\n2|B, C|60\n",
        "employee_id|account|cents\n1|007|5\n\ufeffEmployee ID|Account|Cents\n2|B, C|60\n",
        "Payroll|April|final\nemployee_id|account|cents\n1|007|5\n2|B, C|60\n",
        '{"employee_id":1,"account":"007","cents":5}\n\n'
        '{"Cents":"60","Account":"B, C","Employee ID":"2"}\n',
    ],
)
def test_spellings_of_one_file(read, content):
    assert read(content) == CLEAN


def test_one_column_with_trailing_separators(read):
    assert read("account;;\na;;\n", key="{account}") == [("a", {"account": "a", "cents": 1})]


def test_unused_columns_are_reported(read):
    read("employee_id,Team,account,sents\n1,x,a,5\n")
    assert read.unused == ["Team", "sents"]


def test_cells_take_their_parameters_types(read):
    rows = read(
        f"{TYPED},cents,due,urgent,tier,address,rate\n"
        '1,a,0.10,m,12345678901234567890,2026-04-30,TRUE,2,"{""city"": ""X""}",1.5E+3\n'
        "2,a,1,,,,,,,\n",
        shop.typed,
    )
    full, empty = (list(args.values()) for _, args in rows)
    assert full == [
        "a",
        "0.10",
        "m",
        12345678901234567890,
        "2026-04-30",
        True,
        2,
        {"city": "X"},
        1500,
    ]
    assert empty == ["a", "1", None, 5, None, False, 1, None, 1.0]


def test_a_long_json_number_keeps_its_digits(read):
    line = '{"employee_id":1,"account":"a","memo":null,"amount":12345678901234567.89}'
    assert read(line, shop.typed)[0][1]["amount"] == "12345678901234567.89"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (",a,1", "line 2, column employee_id: it is blank"),
        (
            "1,a,1\n2,b,1\n 1,c,1",
            "line 4, column employee_id: the key 'k/1' is repeated from line 2",
        ),
        ("1.2E+11,a,1", "line 2, column employee_id ('1.2E+11'): a spreadsheet has shortened"),
        ("1,1.2E+11,1", "line 2, column account ('1.2E+11'): a spreadsheet has shortened"),
        ("7.0,a,1", "an id has been given decimals"),
        ("1\u200b,a,1", "invisible character"),
        ("x" * 300 + ",a,1", "line 2: its key must be 1 to 255 characters"),
        ("1,#N/A,1", "a spreadsheet's error"),
        ("1,a,1.000", "may set off thousands or decimals"),
        ("1,a,1,000", "line 2: it has 4 cells, the header 3; put quotes"),
        ("1,a", "line 2: it has 2 cells"),
        ('1,"a\nb",1\n2,b,ten', "line 4, column cents ('ten'): it is not a number"),
        ('1,a,1\n2,"b,1\n3,c,1', "line 3: a quote is stray or never closed"),
        ("1,a,1\nTotal,all,1", "line 3, column employee_id ('Total'): this looks like a row of"),
        ("", "has no rows"),
        ("\n".join([",a,1"] * 50), "20 or more faults"),
    ],
    ids=lambda text: text[:20],
)
def test_faulty_rows(read, rows, message):
    with pytest.raises(semel.InvalidInput) as caught:
        read(f"employee_id,account,cents\n{rows}\n")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("employee_id,acount\n1,a\n", "no column account (it has: employee_id, acount); did you"),
        ("employee_id,account,Account\n1,a,b\n", "'account' and 'Account' mean the same"),
        ("\nApril,\n1,a\nemployee_id,account\n2,b\n", "line 3: it reads as a row, but is above"),
        ("employee_id,account\n1,a\naccount,employee_id\nb,2\n", "line 3: it is the header again"),
        (
            b"employee_id,account\n1,\xe9\n",
            "line 2 is not UTF-8 text; save the file as CSV UTF-8, or",
        ),
        ("employee_id,account\n1,a\n".encode("utf-16"), "as in --encoding utf-16"),
        ('[{"employee_id": 1}]', "it is a JSON array"),
        ('{"employee_id":1,"account":"a"}\n{"employee_id":2,', "line 2: it is not one JSON object"),
        ('{"employee_id":1,"account":"a","account":"b"}', "one name twice"),
        ('# April\n{"employee_id":1,"account":"a"}', "line 1 is not a JSON object"),
        ('{"employee_id":1}', "line 1: account is missing"),
        ('{"account":"a"}', "line 1: it has no 'employee_id'"),
        ('{"employee_id":1.2E+11,"account":"a"}', "a key takes text or a whole number"),
        ('{"a":' * 100_000, "line 1"),
        ("x" * (files.LINE_CHARS + 1), "line 1 is over the limit"),
        ("employee_id,account\n1," + "x" * 2**20, "over the limit of 1,048,576"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_faulty_files(read, content, message):
    with pytest.raises(semel.InvalidInput) as caught:
        read(content)
    assert message in str(caught.value)


@pytest.mark.parametrize("key", ["fixed", "k/{", "k/{}", "k/{employee_id:>5}"])
def test_faulty_key_templates(read, key):
    with pytest.raises(semel.InvalidInput, match="--key"):
        read("employee_id,account\n1,a\n", key=key)


def test_a_file_that_grows_while_it_is_read_is_refused(read, tmp_path, monkeypatch):
    copied = files.copied

    def read_and_grow(*given):
        copy = copied(*given)
        with open(tmp_path / "rows", "a") as same:
            same.write("0\n")
        return copy

    monkeypatch.setattr(files, "copied", read_and_grow)
    with pytest.raises(semel.InvalidInput, match="changed while it was being read"):
        read("employee_id,account,cents\n1,a,50")


def test_too_many_rows(read, monkeypatch):
    monkeypatch.setattr(table, "MOST_ROWS", 1)
    with pytest.raises(semel.InvalidInput, match="more than 1 rows"):
        read("employee_id,account\n1,a\n2,b\n")
