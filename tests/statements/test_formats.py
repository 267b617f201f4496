import contextlib
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

import semel
from semel.statements import references
from semel.statements.formats.files import Choices, Files
from semel.statements.model import Status
from semel.tabular.files import copy_of
from semel.tabular.parameters import sources_of
from semel.tabular.table import Reading
from tests.statements.banks import camt, entry, mt940, statement, transfer
from tests.statements.conftest import Payouts

A, B, C = (letter * 8 + "0123456789abcdef01234567" for letter in "abc")
ACTION = Payouts(None).payout._definition


@pytest.fixture
def read(tmp_path):
    """Gives each entry's known tokens, status and fields."""

    def read(*contents, columns=("cents=amount*100",), zone=UTC, **choices):
        sources = sources_of(columns, "payout", ACTION.codec.parameters)
        with contextlib.ExitStack() as stack:
            copies = []
            for number, content in enumerate(contents):
                path = tmp_path / f"file{number}"
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
                copies.append(stack.enter_context(copy_of(path)))
            files = Files(copies, ACTION, Choices(sources=sources, zone=zone, **choices))
            read.entries, read.incomplete = (
                list(files.statement.entries),
                files.statement.incomplete,
            )
        read.covers = [
            tuple(f"{datetime.fromtimestamp(moment, UTC):%m-%d %H:%M}" for moment in span)
            for span in files.statement.covers
        ]
        return [
            (*sorted(references.candidates(e.reference) & {A, B, C}), e.status, *e.fields.values())
            for e in read.entries
        ]

    return read


@pytest.mark.parametrize(("version", "status"), [(2, "{}"), (4, "{}"), (8, "<Cd>{}</Cd>")])
def test_camt(read, version, status):
    booked, pending = status.format("BOOK"), status.format("PDNG")
    entries = [
        entry("12.50", transfer(A.upper()), status=booked),
        entry(
            "3.00", transfer(B, "1.00"), transfer(amount="2.00", text=(C[:9], C[9:])), status=booked
        ),
        entry("4.00", transfer(A), status=pending),
        entry("5.00", transfer(B), side="CRDT", reversal=True, status=booked),
        entry("6.00", transfer(C, more="<RtrInf/>"), side="CRDT", status=booked),
        entry("7.00", transfer("Invoice"), side="CRDT", status=booked),
    ]
    assert read(camt(statement(*entries), version=version), result="bank reference") == [
        (A, Status.BOOKED, 1250),
        (B, Status.BOOKED, 100),
        (C, Status.BOOKED, 200),
        (Status.IF_KNOWN, 300),
        (A, Status.PENDING, 400),
        (B, Status.REVERSED, 500),
        (C, Status.REVERSED, 600),
        (Status.OPPOSITE, 700),
    ]
    assert (read.entries[2].place, read.entries[0].result) == ("entry 2.2", "B-1")
    assert (read.covers, read.incomplete) == ([("06-30 00:00", "07-01 00:00")], None)


def test_the_other_partys_account_and_the_other_direction(read):
    file = camt(statement(entry("1.00", transfer(A))))
    assert read(file, columns=["account=account"]) == [(A, Status.BOOKED, "DE02120300000000202051")]
    assert read(file, direction="credit") == [(A, Status.OPPOSITE, 100)]


def day(date, *entries, **more):
    period = (f"2026-06-{date}T00:00:00+02:00", f"2026-06-{date}T23:59:59+02:00")
    return statement(*entries, period=period, **more)


@pytest.mark.parametrize(
    ("statements", "covers"),
    [
        ([day(26), day(27, number=7)], [("06-25 22:00", "06-27 22:00")]),
        ([day(29, number=2), day(26)], [("06-25 22:00", "06-29 22:00")]),
        (
            [day(26), day(29, number=3)],
            [("06-25 22:00", "06-26 22:00"), ("06-28 22:00", "06-29 22:00")],
        ),
        ([day(26), day(27), day(27, account="DE2")], [("06-26 22:00", "06-27 22:00")]),
        (
            [day(26, head="<CreDtTm>2026-06-26T15:00:00Z</CreDtTm>")],
            [("06-25 22:00", "06-26 15:00")],
        ),
    ],
    ids=["adjoining", "over a weekend", "one is missing", "two accounts", "written early"],
)
def test_what_several_statements_cover(read, statements, covers):
    read(*map(camt, statements))
    assert read.covers == covers


def test_without_a_zone_a_period_counts_only_where_it_holds_in_every_zone(read):
    file = camt(statement(first="2026-06-26"))
    read(file, zone=None)
    assert read.covers == [("06-27 12:00", "06-30 10:00")]
    read(file, zone=ZoneInfo("Europe/Berlin"))
    assert read.covers == [("06-26 22:00", "06-30 22:00")]


def page(number, last):
    head = f"<StmtPgntn><PgNb>{number}</PgNb><LastPgInd>{str(last).lower()}</LastPgInd></StmtPgntn>"
    return camt(day(26, head=head), version=8)


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ([camt(statement(entry("9.00", batch="<NbOfTxs>3</NbOfTxs>")))], "without listing all"),
        ([camt(statement(entry("9.00", batch="<PmtInfId>P</PmtInfId>")))], "without listing all"),
        ([camt(statement(entry("9.00", transfer(A), batch="<PmtInfId>P</PmtInfId>")))], None),
        ([mt940(":61:260630D0,NTRFNONREF\n:86:191?00SEPA?20KREF+7\n")], "without listing all"),
        ([mt940(f":61:260630D0,NTRFNONREF\n:86:191?00SEPA?20KREF+{A}\n")], None),
        ([camt(statement(error=5))], "do not add up to its balances"),
        ([page(1, False)], "The last page of"),
        ([page(1, False), page(3, True)], "is missing or out of order"),
        ([page(1, False), page(2, True)], None),
        ([mt940("", closing="F:C260630EUR990,00")], "do not add up to its balances"),
        ([mt940("", closing="M:C260630EUR1000,00")], "The last page of"),
        ([mt940("").partition(":62")[0]], "The last page of"),
        ([mt940("", closing="M:C260630EUR1000,00") + mt940("", "M:C260630EUR1000,00")], None),
    ],
    ids=range(13),
)
def test_a_statement_that_may_lack_something_says_so(read, files, why):
    read(*files)
    assert why in read.incomplete if why else (read.incomplete, len(read.covers)) == (None, 1)


def test_mt940(read):
    body = (
        ":61:2606300630DR12,50NTRFNONREF//B-1\n"
        f":86:177?00SEPA?20EREF+{A[:22].upper()}?21{A[22:27]}\n{A[27:]}?31DE02?32M\xfcller\n"
        f":61:260630D1,NTRF{B}\n"
        f":61:260630RD2,00NTRFNONREF\n:86:/EREF/{C[:30]}\n{C[30:]}/REMI/Payout\n"
        ":61:260630C7,00NTRFNONREF\n:86:Invoice\n"
    )
    file = "{1:F01BANK}{2:O940}{4:\r\n" + mt940(body, closing="F:C260630EUR995,50")[:-3] + "-}"
    with pytest.raises(semel.InvalidInput, match=r"line 8 is not UTF-8.*--encoding windows-1252"):
        read(file.encode("cp1252"))
    assert read(file.encode("cp1252"), reading=Reading(encoding="cp1252")) == [
        (A, Status.BOOKED, 1250),
        (B, Status.BOOKED, 100),
        (C, Status.REVERSED, 200),
        (Status.OPPOSITE, 700),
    ]
    assert (read.covers, read.incomplete) == ([("06-30 00:00", "07-01 00:00")], None)


def test_mt940_with_a_reference_that_is_longer_than_the_standard_allows(read):
    body = f":61:260630D1,NTRF{A}//2026063012345678901\n:61:260230D2,NOVB{B}\nJ Smith\n"
    found = read(mt940(body, closing="F:C260630EUR997,"), result="bank_reference")
    assert found == [(A, Status.BOOKED, 100), (B, Status.BOOKED, 200)]
    assert [entry.result for entry in read.entries] == ["2026063012345678901", None]


def test_a_table(read):
    file = f"Konto 17\n\nText;Zweck;Betrag;Account\nx;{A};-1.234,50;7\n{B[:9]};{B[9:]};;\n"
    choices = {"references": ["text", "Zweck"], "covers": (date(2026, 6, 29), date(2026, 6, 30))}
    assert read(file, columns=["cents=Betrag*-100"], **choices) == [
        (A, Status.BOOKED, "7", 123450),
        (B, Status.BOOKED, None, ""),
    ]
    assert read.covers == [("06-29 00:00", "07-01 00:00")]
    assert read(file, columns=["account="], references=["Zweck"])[0] == (A, Status.BOOKED)
    assert read.covers == []
    assert read(f'{{"reference": "{A}", "amount": 12.5}}') == [(A, Status.BOOKED, 1250)]


@pytest.mark.parametrize(
    ("content", "choices", "message"),
    [
        (camt(statement())[:-30], {}, "file0: it is not well-formed XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', {}, "it has a document type"),
        ("<html/>", {}, "holds no camt.053 statement"),
        ("<Document><BkToCstmrAcctRpt/></Document>", {}, "an intraday report"),
        ("<a>" * 1000, {}, "too deep or too large"),
        (camt(statement(entry("1.00")).replace("1.00", "1,00")), {}, "entry 1: '1,00' is not an"),
        (camt(statement()), {"references": ["x"]}, "is camt.053, so leave out --reference"),
        (
            camt(statement()),
            {"columns": ["cents=Betrag"]},
            "has no column 'Betrag' .it has: amount",
        ),
        (mt940(":61:nonsense\n"), {}, "line 5, or one just below it, is not MT940"),
        ("Text,amount\na,1\n", {}, "name the column of the tokens with --reference"),
        ("reference,amount\na,1\n", {"direction": "debit"}, "leave out --direction"),
        ("reference,amount\na,1.200\n", {}, r"line 2, column amount \('1.200'\).*--locale"),
        ("reference,amount\na,1\nEnd\n", {}, "line 3: it has 1 cells.*--skip-last"),
        ("\ufeff\r\n", {}, "file0 is empty"),
    ],
    ids=range(14),
)
def test_faults(read, content, choices, message):
    with pytest.raises(semel.InvalidInput, match=message):
        read(content, **choices)


@pytest.mark.parametrize(("last", "is_whole"), [("Total", True), (B, False)])
def test_a_last_row_that_is_left_out_may_be_a_payout(read, last, is_whole):
    read(f"reference,amount\n{A},1\n{last},1\n", reading=Reading(skip_last=1))
    assert read.incomplete is None if is_whole else "leaves out line 3" in read.incomplete


def test_a_header_alone_is_a_statement_without_lines(read):
    assert read("reference,amount\n") == []


def test_one_file_twice(read):
    with pytest.raises(semel.InvalidInput, match="two of the files are the same"):
        read(mt940(""), mt940(""))
