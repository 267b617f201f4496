"""The judge, on made-up accounts: it finds each kind of fault, and nothing in a sound run."""

import pytest

from torture import verdict
from torture.calls import Answer
from torture.target import Effect
from torture.verdict import Entry
from torture.vitals import trend


class Accounts:
    def __init__(self):
        self.ledger = {
            entry.name: entry
            for entry in [
                Entry("a", "ordered", "job-0", "succeeded", "receipt-1", lane="lane"),
                Entry("b", "ordered", "job-1", "succeeded", "receipt-2", lane="lane"),
                Entry("c", "plain", "job-2", "in_doubt"),
                Entry("d", "checked", "job-3", "failed"),
                Entry("e", "pair", "job-4", "succeeded", "receipt-3 receipt-4"),
                Entry("f", "checked", "first", "succeeded", "receipt-3", parent="e"),
                Entry("g", "checked", "second", "succeeded", "receipt-4", parent="e"),
                Entry("h", "hooked", "job-5", "succeeded", "receipt-5"),
                Entry("i", "hook:announce", "h/3", "succeeded"),
                Entry("j", "order", "job-6", "failed", code="turned_down"),
                Entry("k", "step", "reserve", "succeeded", "receipt-8", parent="j"),
                Entry("l", "step", "charge", "succeeded", "receipt-9", parent="j"),
                Entry("m", "semel.undo", "order/job-6/undo", "failed"),
                Entry("n", "semel.undo:step", "charge", "succeeded", "receipt-10", parent="m"),
                Entry("o", "semel.undo:step", "reserve", "failed", parent="m"),
                Entry("p", "tally", "job-7", "succeeded", "gold silver"),
                Entry("q", "credit", "coin-0", "failed", parent="p"),
                Entry("r", "credit", "coin-1", "succeeded", "receipt-11", parent="p"),
                Entry("s", "spent", "job-8", "succeeded", "receipt-12"),
            ]
        }
        acted = ["job-0", "job-1", "first", "second", "job-5", "job-5 announced", "job-2"]
        acted += ["reserve", "charge", "charge undone", "coin-1", "job-8"]
        self.book = {key: [Effect(n, 1, 1, at=n)] for n, key in enumerate(acted, 1)}
        self.change_effect("coin-1", detail={"coin": "silver"})
        self.change_effect("job-8", detail={"account": "a", "cents": 3_000})
        self.told = {
            0: {Answer("pending", "a"), Answer("succeeded", result="receipt-1")},
            2: {Answer("in_doubt", "c")},
            3: {Answer("failed", "d")},
        }
        self.clashes = [(0, Answer("refused"))]
        self.accepted_by = {0: 1, 1: 2}

    def act(self, key):
        self.book.setdefault(key, []).append(Effect(99, 1, 2, 0.0))

    def change(self, key, **fields):
        self.ledger[key] = self.ledger[key]._replace(**fields)

    def change_effect(self, key, **fields):
        self.book[key] = [self.book[key][0]._replace(**fields)]

    def forget_effect(self, key):
        del self.book[key]
        self.change(key, state="failed", result=None)

    def act_late(self, key):
        del self.book[key]
        self.act(key)
        self.change(key, result="receipt-99")
        self.told.clear()

    def kinds(self):
        ledger = list(self.ledger.values())
        found = verdict.judge(self.book, self.told, self.clashes, self.accepted_by, ledger)
        return {finding.kind for finding in found}


def test_a_sound_run_has_no_findings():
    assert Accounts().kinds() == set()


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        (verdict.DUPLICATE, lambda run: run.act("job-2")),
        (verdict.DUPLICATE, lambda run: run.act("job-5 announced")),
        (verdict.LOST, lambda run: run.ledger.pop("job-3")),
        (verdict.LOST, lambda run: run.change("job-3", id="accepted anew")),
        (verdict.LOST, lambda run: run.change("job-2", state="running")),
        (verdict.LOST, lambda run: run.act("a key that the ledger lacks")),
        (verdict.LOST, lambda run: run.book.pop("job-5 announced")),
        (verdict.FALSE_FAILURE, lambda run: run.act("job-3")),
        (verdict.FALSE_FAILURE, lambda run: run.change("job-2", state="cancelled")),
        (verdict.FALSE_FAILURE, lambda run: run.change("job-4", state="failed")),
        (verdict.FALSE_SUCCESS, lambda run: run.book.pop("job-1")),
        (verdict.FALSE_SUCCESS, lambda run: run.change("job-1", result="receipt-1")),
        (verdict.FALSE_SUCCESS, lambda run: run.change("job-4", result="receipt-3")),
        (verdict.LEFT_IN_DOUBT, lambda run: run.change("job-2", action="checked")),
        (verdict.CHANGED_ANSWER, lambda run: run.told[0].add(Answer("failed", "a"))),
        (verdict.CHANGED_ANSWER, lambda run: run.clashes.append((0, Answer("pending", "a")))),
        (verdict.OUT_OF_ORDER, lambda run: run.act_late("job-0")),
        (
            verdict.OUT_OF_ORDER,
            lambda run: (run.act_late("first"), run.change("job-4", result="receipt-99 receipt-4")),
        ),
        (verdict.CONFLICT, lambda run: run.change("job-0", conflict=True)),
        (
            verdict.OVER_CAP,
            lambda run: run.change_effect("job-8", detail={"account": "a", "cents": 3_001}),
        ),
        (verdict.UNDONE_TWICE, lambda run: run.act("charge undone")),
        (verdict.WRONGLY_UNDONE, lambda run: run.forget_effect("charge")),
        (
            verdict.WRONGLY_UNDONE,
            lambda run: run.change("job-6", state="succeeded", result="receipt-8 receipt-9"),
        ),
        (verdict.NOT_UNDONE, lambda run: run.ledger.pop("reserve undone")),
        (verdict.FALSE_FAILURE, lambda run: run.act("reserve undone")),
        (verdict.FALSE_FAILURE, lambda run: run.change("job-6", code=None)),
        (verdict.SHORT_SLEEP, lambda run: run.change_effect("charge", at=8.1)),
        (verdict.SIGNAL_MISCOUNTED, lambda run: run.change("job-7", result="gold gold silver")),
        (
            verdict.SIGNAL_MISCOUNTED,
            lambda run: run.change_effect("coin-1", detail={"coin": "gold"}),
        ),
    ],
)
def test_each_fault_is_found_and_named(kind, spoil):
    spoil(run := Accounts())
    assert run.kinds() == {kind}


def test_a_lanes_calls_that_overlapped_may_act_in_either_order():
    (run := Accounts()).act_late("job-0")
    run.accepted_by[0] = 2
    assert run.kinds() == set()


def test_a_budget_at_rest_must_have_counted_what_the_target_paid():
    book = Accounts().book
    assert verdict.of_total(book, 3_000) == []
    assert [finding.kind for finding in verdict.of_total(book, 3_100)] == [verdict.MISCOUNTED]


def test_a_leak_is_growth_but_warming_up_and_spikes_are_not():
    assert not trend("open files", [20 + n // 4 for n in range(100)]).flat
    assert trend("open files", [min(5 * n, 60) + 50 * (n % 9 == 0) for n in range(100)]).flat
