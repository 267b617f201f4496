"""Random events drive the real transitions, and a model target counts what really happened.

Handlers, checks and people in the model tell the truth, but at any time and in any order.
"""

import contextlib
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from semel.core import attempts, checks, decisions, derive
from semel.core.attempts import AttemptResult, NoAnswer, Outcome
from semel.core.decisions import Signature
from semel.core.errors import NotAllowed
from semel.core.intake import Draft, new_record
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import Stop
from semel.core.terms import Terms

TIMEOUT = 10.0
TRUST_AFTER = 5.0  # no request is on its way for longer than this
STORIES = 200
EVENTS = 70


@dataclass
class Handler:
    id: str
    token: str
    deadline: float
    may_act: bool
    sent: bool = False
    acted: bool = False
    cut_off: bool = False  # its lease has lapsed


class World:
    def __init__(self, seed, terms):
        self.chance = chance = random.Random(seed)
        self.terms, self.now = terms, 1_000.0
        start_within = chance.choice([None, None, None, 40.0])
        draft = Draft("id", "a", "pay", "k", Payload("{}"), terms, start_within=start_within)
        self.record = new_record(draft, self.now)
        self.handlers = []  # those really alive, whatever the ledger believes
        self.on_the_way = []  # when each request lands, and its token
        self.dead = []  # and not yet noticed
        self.answers = []  # of checks, not yet written
        self.remembered = {}  # by the target: when it first acted on each token
        self.effects = self.orders = 0
        self.permitted = False  # a person has ordered an attempt, whatever the risk
        self.seen = Counter()

    def land(self, token, at):
        first = self.remembered.get(token)
        if first is None or at >= first + self.terms.window:
            self.remembered[token] = at
            self.effects += 1

    def may_yet_act(self):
        return self.on_the_way or any(map(self.can_send, self.handlers))

    def can_send(self, handler):
        # A thread may act past its deadline, which only a window or a lapsed lease rules out.
        in_time = self.now < handler.deadline or not (handler.cut_off or self.terms.window)
        return handler.may_act and not handler.sent and in_time

    def could_act_twice(self):
        token, window = self.record.token, self.terms.window
        if not (self.effects or self.may_yet_act()):
            return False
        forgotten_at = self.remembered.get(token, self.now) + window
        others = {*self.remembered, *(request[1] for request in self.on_the_way)} - {token}
        return bool(others) or self.now + TIMEOUT + TRUST_AFTER > forgotten_at

    def pass_time(self):
        self.now += self.chance.choice([0.1, 0.5, 1.0, 3.0, 6.0, 12.0])
        for request in [r for r in sorted(self.on_the_way) if r[0] <= self.now]:
            self.on_the_way.remove(request)
            self.land(request[1], request[0])
        if self.record.review_at is not None and self.record.review_at <= self.now:
            derive.review(self.record, self.now)

    def begin(self):
        record, name = self.record, f"attempt-{self.record.attempt + 1}"
        if record.due_at is not None and record.due_at <= self.now:
            if attempts.begin(record, name, "worker", self.terms, self.now):
                assert record.facts.approved or not self.terms.approval
                assert record.facts.stop is None
                assert self.permitted or not self.could_act_twice(), "at most once"
                self.permitted = False
                may_act = not self.terms.prepares
                self.handlers.append(Handler(name, record.token, record.deadline, may_act))
                self.seen["repeat in doubt"] += bool(record.facts.doubts)

    def act(self):
        for handler in self.one_of(self.handlers):
            handler.may_act = handler.may_act or attempts.enter(self.record, handler.id, self.now)
            if self.can_send(handler):
                handler.sent = True
                handler.acted = self.chance.random() < 0.3
                if handler.acted:
                    self.land(handler.token, self.now)
                elif self.chance.random() < 0.3:
                    delay = self.chance.uniform(0, TRUST_AFTER * 0.99)
                    self.on_the_way.append((self.now + delay, handler.token))

    def report(self):
        for handler in self.one_of(self.handlers):
            self.handlers.remove(handler)
            true = [
                AttemptResult(Outcome.UNKNOWN, "reset"),
                AttemptResult(Outcome.UNKNOWN, stop=Stop.UNKNOWN),
            ]
            if handler.acted:
                true += [AttemptResult(Outcome.HAPPENED, result=Payload(f'"{handler.id}"'))] * 2
            elif not handler.sent:
                true += [
                    AttemptResult(Outcome.NOTHING, "busy", delay=1.0),
                    AttemptResult(Outcome.NOTHING, "not now", delay=2.0, refund=True),
                    AttemptResult(Outcome.NOTHING, "no", stop=Stop.REFUSED),
                ]
            news = self.chance.choice(true)
            self.permitted |= news.refund and self.orders > 0  # that attempt did not count
            self.seen["late report"] += not attempts.is_current(self.record, handler.id)
            attempts.report(self.record, handler.id, news, self.now)
            once = self.record.row()
            attempts.report(self.record, handler.id, news, self.now)  # the commit's answer was lost
            assert self.record.row() == once
            assert news.outcome is not Outcome.HAPPENED or self.record.state == "succeeded"

    def die(self):
        for handler in self.one_of(self.handlers):
            self.handlers.remove(handler)
            self.dead.append(handler)

    def recover(self):
        for handler in self.one_of(self.dead):
            self.dead.remove(handler)
            self.give_up(handler, NoAnswer("died", self.now, proven=True))

    def lose_patience(self):
        for handler in self.one_of(self.handlers):
            if self.chance.random() < 0.3:
                handler.cut_off = True
                self.give_up(handler, NoAnswer("lease", max(self.now, handler.deadline)))
            elif self.now >= handler.deadline:
                self.give_up(handler, NoAnswer("overdue"))
            else:
                attempts.still_alive(self.record, handler.id, self.now)

    def give_up(self, handler, silence):
        attempts.give_up(self.record, handler.id, silence, self.terms, self.now)

    def ask_check(self):
        if self.record.check_at is not None and self.record.check_at <= self.now:
            self.answers.append((checks.take_turn(self.record, self.now), self.effects > 0))

    def hear_check(self):
        for asking, found in self.one_of(self.answers):
            self.answers.remove((asking, found))
            if found:
                checks.found(self.record, asking, Payload('"check"'), None, self.now)
            else:
                doubted = self.record.unknowns
                checks.not_found(self.record, asking, TRUST_AFTER, self.now)
                self.seen["absence trusted"] += self.record.unknowns < doubted

    def decide(self):
        record, now, by = self.record, self.now, Signature("operator", None, self.record.version)
        before, choice = record.row(), self.chance.randrange(10)
        try:
            if choice < 2 and self.effects:
                decisions.resolve_happened(record, Payload('"person"'), None, by, now)
            elif choice < 2 and not self.may_yet_act():
                decisions.resolve_absent(record, by, now)
            elif choice == 2:
                decisions.retry(record, True, None, by, now)
                self.orders += record.facts.forced
                self.permitted = record.facts.forced
            elif choice == 3:
                decisions.retry(record, False, Payload('{"fixed":1}'), by, now)
            elif choice in (4, 5):
                decisions.retry(record, False, None, by, now)
            elif choice == 6 and self.chance.random() < 0.3:
                decisions.call_off(record, Stop.CANCELLED, by, now)
            elif choice > 6:
                decisions.approve(record, by, now)
        except NotAllowed:
            assert record.row() == before

    def one_of(self, things):
        return [self.chance.choice(things)] if things else []

    def step(self, event):
        before = Record(*self.record.row())
        event()
        self.record = record = Record(*self.record.row())  # only what is stored survives
        self.seen[record.state] += 1
        assert self.effects <= 1 + self.orders, "at most once"
        if before.state == "succeeded":
            assert (record.state, record.result) == ("succeeded", before.result), "same answer"
        if before.state in ("failed", "cancelled") and event != self.decide:
            assert (record.state, record.reason) == (before.state, before.reason), "same answer"
        if record.state in ("failed", "cancelled"):
            assert not self.effects and not self.on_the_way, "no guessing"
        assert record.state != "succeeded" or self.effects, "no guessing"
        assert record.version > before.version or record.state == before.state
        assert record.facts.stop == Stop.CANCELLED or before.facts.stop != Stop.CANCELLED

    def misbehave(self):
        events = [self.pass_time, self.begin, self.act, self.decide, self.report, self.ask_check]
        events += [self.hear_check, self.lose_patience, self.die, self.recover]
        # Each story starves some events, as the rare orders need that.
        weights = [4] * 2 + [self.chance.choice([0.2, 1, 4]) for _ in events[2:]]
        for event in self.chance.choices(events, weights, k=EVENTS):
            self.step(event)
            if self.record.state == "succeeded" and not (self.handlers or self.answers):
                return

    def approve(self):
        with contextlib.suppress(NotAllowed):
            decisions.approve(self.record, Signature(), self.now)

    def heal(self):
        """With honest workers and a check, and no person but an approver, everything ends."""
        events = [self.recover, self.approve, self.begin, self.act, self.report]
        for _ in range(300):
            if self.record.finished_at is not None:
                return
            for event in [*events, self.pass_time, self.ask_check, self.hear_check]:
                self.step(event)
        pytest.fail(f"nothing is lost: it is stuck as {self.record}")


KINDS = {
    "plain": {},
    "one attempt": {"max_attempts": 1},
    "idempotent": {"window": 1e12},
    "short window": {"window": 60.0},
    "prepares": {"prepares": True},
    "approval": {"approval": True},
    "everything": {"window": 60.0, "prepares": True, "approval": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_four_promises_hold_whatever_the_order_of_events(kind):
    seen = Counter()
    for seed in range(STORIES):
        world = World(seed, Terms(**{"timeout": TIMEOUT, "max_attempts": 3, **KINDS[kind]}))
        try:
            world.misbehave()
            world.heal()
        except AssertionError as error:
            error.add_note(f"seed {seed}: {world.record}")
            raise
        seen += world.seen
    hard_cases = {"late report", "absence trusted", "repeat in doubt"}
    assert hard_cases | {"succeeded", "failed", "cancelled", "in_doubt"} <= set(seen)
