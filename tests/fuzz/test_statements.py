import math

import pytest

from semel import InvalidInput
from semel.statements.references import candidates
from tests.fuzz.files import read_or_refused, read_statement
from tests.statements.banks import camt, entry, mt940, statement, transfer

A, B, C = (letter * 8 + "0123456789abcdef01234567" for letter in "abc")
CAMT = camt(
    statement(
        entry("12.50", transfer(A)),
        entry("3.00", transfer(B, "1.00"), transfer(amount="2", text=(C[:9], C[9:])), batch="<x/>"),
        entry("4.00", side="CRDT", batch="<NbOfTxs>2</NbOfTxs>"),
        head="<CreDtTm>2026-07-01T06:00:00+02:00</CreDtTm>",
    ),
    statement(period=("2026-07-01T00:00:00Z", "2026-07-01T23:59:59Z"), number=2, opening="988.5"),
)
MT940 = mt940(
    f":61:2606300630DR12,50NTRFNONREF//B-1\n:86:177?00SEPA?20EREF+{A[:22]}?21{A[22:]}?32Ann\n"
    f":61:260630D1,NTRF{B}\n:NS:01Payout\n:61:260630C2,00NTRFNONREF\n:86:/EREF/{C}/REMI/x\n",
    closing="F:C260630EUR988,50",
) + mt940(
    ":34F:EURD0,\n:13D:2607010600+0200\n:90D:1EUR1,\n",
    "F:C260701EUR988,50",
    "F:C260702EUR988,50",
    number=2,
)
TABLE = f'Konto 17\n\nreference;amount;due\n{A};"1.234,50";30.06.2026\n{B};7;1. July 2026\n'
JSON_LINES = f'{{"reference": "{A}", "amount": 12.5}}\n{{"reference": ["{B}"], "amount": "1e2"}}\n'
FILES = {"camt": CAMT, "mt940": MT940, "table": TABLE, "json": JSON_LINES}


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_statement_is_refused_or_read(fuzz, kind):
    assert read_statement(FILES[kind])[0]
    for _ in fuzz.rounds(100):
        damage = fuzz.choice((fuzz.damaged, fuzz.with_odd_value))
        if found := read_or_refused(read_statement, damage(FILES[kind].encode())):
            entries, read = found
            assert all(isinstance(each.reference, str) for each in entries)
            assert all(math.isfinite(span.end) and span.start < span.end for span in read.covers)


@pytest.mark.parametrize("kind", ["camt", "mt940"])
def test_a_statement_that_has_lost_a_part_never_shows_a_payment_to_be_absent(fuzz, kind):
    """Absence leads to a second payment, so an entry that is gone must leave the day uncovered."""
    whole, noon = FILES[kind], 1_782_820_800  # of 30 June 2026
    entries, read = read_statement(whole)
    assert any(span.start < noon < span.end for span in read.covers)
    for _ in fuzz.rounds(60):
        start = fuzz.randrange(len(whole))
        end = fuzz.choice((len(whole), start + fuzz.randrange(400)))
        fuzz.last = whole[:start] + whole[end:]
        left, read = read_or_refused(read_statement, fuzz.last) or ([], None)
        if read and not read.incomplete and any(s.start < noon < s.end for s in read.covers):
            assert _count(left) == _count(entries)


def _count(entries):
    """Of the bank's own entries, each of which may have several transfers."""
    return len({each.place.partition(".")[0] for each in entries})


def test_an_mt940_total_of_neither_debits_nor_credits_is_refused():
    with pytest.raises(InvalidInput, match="line 1, or one just below it, is not MT940"):
        read_statement(mt940(":90L:1EUR1,\n"))


def test_a_token_is_found_however_a_bank_has_dressed_it(fuzz):
    for _ in fuzz.rounds(1_000):
        token = fuzz.randbytes(16).hex()
        dressed = "".join(
            fuzz.choice((digit, digit.upper())) + fuzz.choice(["", "", "", *" \n-/._\u00a0"])
            for digit in token
        )
        before, after = fuzz.damaged_text("EREF+ Dec 12"), fuzz.damaged_text("FEE 2026")
        fuzz.last = reference = before + dressed + after
        found = candidates(reference)
        assert token in found and len(found) <= len(reference)
        assert all(len(each) == 32 and bytes.fromhex(each) for each in found)
