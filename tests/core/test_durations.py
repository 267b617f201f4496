from datetime import timedelta

import pytest

import semel
from semel.core.durations import backoff_seconds, rate, seconds


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        *[(0, 0), (1.5, 1.5), (timedelta(minutes=2), 120), ("90", 90), ("250ms", 0.25)],
        *[("10m", 600), (" 24H ", 86_400), ("1h30m", 5_400), ("1 day 2 hours", 93_600)],
    ],
)
def test_durations(written, amount):
    assert seconds(written, "delay") == amount


@pytest.mark.parametrize(
    "written",
    [
        *[-1, True, None, float("nan"), float("inf"), 10**400, timedelta(seconds=-1)],
        *["", "m", "-5s", "1h30", "1,5s", "3 months", "99999w", "1" * 5_000],
    ],
    ids=lambda written: str(written)[:12],
)
def test_a_bad_duration_is_refused_by_name(written):
    with pytest.raises(semel.InvalidInput, match=r"^delay must be"):
        seconds(written, "delay")


@pytest.mark.parametrize(
    ("written", "meant"), [("30/s", (30, 1)), ("100 / min", (100, 60)), ("5/10m", (5, 600))]
)
def test_rates(written, meant):
    assert rate(written, "rate") == meant


@pytest.mark.parametrize("written", [30, "30", "0/s", "1/0s", "1.5/s", "/s", "1/x", "100001/s"])
def test_a_bad_rate_is_refused_by_name(written):
    with pytest.raises(semel.InvalidInput, match=r"^rate must"):
        rate(written, "rate")


def test_backoff_doubles_from_a_second_up_to_an_hour():
    assert [backoff_seconds(spent) for spent in (1, 2, 3, 13, 10**6)] == [1, 2, 4, 3_600, 3_600]


@pytest.mark.parametrize("after", [-0.2, timedelta(seconds=-1)])
def test_a_not_now_that_has_already_passed_means_at_once(after):
    assert semel.Retry("rate limited", after=after).after == 0
