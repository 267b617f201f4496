import contextlib
from itertools import groupby

import pytest

from semel import InvalidInput
from semel.core.durations import rate, seconds
from semel.core.limits import DURATION_SECONDS, RATE_COUNT
from tests.fuzz.fuzzer import ODD_VALUES

SPELLINGS = {
    0.001: "ms millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3_600: "h hr hrs hour hours",
    86_400: "d day days",
    604_800: "w week weeks",
}
UNITS = {name: size for size, names in SPELLINGS.items() for name in names.split()}


def some_duration(fuzz):
    text, total = "", 0
    for _ in range(fuzz.randint(1, 3)):
        number = fuzz.choice(["{}", "{}.5", ".{}", "0{}"]).format(fuzz.randint(1, 999))
        unit, gap = fuzz.choice(list(UNITS)), fuzz.choice(["", " "])
        text += f"{number}{gap}{fuzz.choice([unit, unit.upper()])}{gap}"
        total += float(number) * UNITS[unit]
    fuzz.last = text
    return text, total


def read_another_way(text):
    """Without regular expressions. It raises if the text is not numbers and units in turn."""
    runs = ["".join(run).strip() for _, run in groupby(text.strip().lower(), str.isalpha)]
    assert all(set(number) <= set("0123456789.") for number in runs[::2])
    if len(runs) == 1:
        return float(runs[0])
    return sum(float(n) * UNITS[unit] for n, unit in zip(runs[::2], runs[1::2], strict=True))


def test_a_well_formed_duration_is_read_exactly(fuzz):
    for _ in fuzz.rounds(2_000):
        text, total = some_duration(fuzz)
        assert seconds(text, "delay") == pytest.approx(total)


def test_a_damaged_duration_is_refused_or_means_what_it_says(fuzz):
    for _ in fuzz.rounds(5_000):
        text = fuzz.damaged_text(some_duration(fuzz)[0])
        try:
            amount = seconds(text, "delay")
        except InvalidInput as error:
            assert str(error).startswith("delay must") and str(error).isprintable()
            assert len(str(error)) < 200
        else:
            assert 0 <= amount <= DURATION_SECONDS
            assert amount == pytest.approx(read_another_way(text))


def test_a_damaged_rate_is_refused_or_means_what_it_says(fuzz):
    for _ in fuzz.rounds(5_000):
        starts, (period, total) = fuzz.randint(1, RATE_COUNT), some_duration(fuzz)
        if fuzz.random() < 0.5:
            period, total = fuzz.choice(list(UNITS.items()))
        assert rate(f"{starts}/{period}", "rate") == (starts, pytest.approx(total))
        text = fuzz.damaged_text(f"{starts}/{period}")
        with contextlib.suppress(InvalidInput):
            found = rate(text, "rate")
            count, _, period = text.partition("/")
            assert 1 <= found.starts == int(count) <= RATE_COUNT
            said = UNITS.get(period.strip().lower()) or read_another_way(period)
            assert 0 < found.per_seconds == pytest.approx(said)


@pytest.mark.parametrize("read", [seconds, rate])
def test_a_value_of_any_type_is_read_or_refused(read):
    for value in ODD_VALUES:
        with contextlib.suppress(InvalidInput):
            assert 0 <= read(value, "it") <= DURATION_SECONDS
            assert not isinstance(value, bool | list | dict | None)
