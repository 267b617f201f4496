"""Each fast statement writes what the rule would.

Random lives of commands are played on two ledgers. One takes them as a worker's ops, and so uses
the fast statements wherever it may. The other, the reference, is given the same times and only ever
loads a record, applies `new_record`, `begin` or `report`, and writes the whole record and history.
"""

import asyncio
import copy
import dataclasses
import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest

import semel
from semel.core import attempts, decisions, derive
from semel.core.attempts import AttemptResult, Outcome
from semel.core.intake import Draft, new_record
from semel.core.payload import Payload
from semel.core.record import WRITTEN_COLUMNS
from semel.core.rule import Stop, state_of
from semel.core.terms import Terms
from semel.host import Host
from semel.store import alike, autocommit, fast_statements, listing, marks, policy
from semel.store.ledger import Ledger
from semel.store.ops import Accept, Change, Claim, Finish, Want

SEEDS = range(40)
IN_A_TRANSACTION = {"accept", "accept_copies", "begin_locked", "succeed"}
ALONE = {"accept_alone", "begin_alone", "succeed_alone"}
LATER = 1e6  # seconds that do not pass during the test
TEXTS = ("", "plain", "it's ? $1 (?*)", "żółć 🙂")


def seldom(chance, value, otherwise=None):
    return value if chance.random() < 0.1 else otherwise


def some_terms(chance):
    return Terms(
        timeout=chance.choice([0.25, 7.0, 30.0]),
        max_attempts=chance.choice([1, 5]),
        window=chance.choice([0.0, LATER]),
        prepares=chance.random() < 0.3,
        workflow=chance.random() < 0.2,
        approval=seldom(chance, True, False),
        ignore_doubt=chance.random() < 0.3,
        secret_result=chance.random() < 0.3,
    )


def some_news(chance):
    if chance.random() < 0.15:
        return AttemptResult(chance.choice([Outcome.NOTHING, Outcome.UNKNOWN]), "it broke")
    result = Payload(json.dumps({"a": chance.choice(TEXTS)}), seldom(chance, [["a"]], ()))
    return AttemptResult(Outcome.HAPPENED, seldom(chance, "with a remark"), result)


def columns(record):
    """All but `lines`, which says only how much of the history is stored and how much implied."""
    named = dict(zip(WRITTEN_COLUMNS, record.row(), strict=True))
    del named["lines"]
    facts = named["facts_text"] = json.loads(named["facts_text"] or "{}")
    # `report` notes when the token was first used. That only limits a further attempt, which a
    # command that has succeeded cannot have.
    if record.state == "succeeded":
        facts.pop("token_since", None)
    return named


def history(record):
    return record.story if record.lines else record.implied_story()


async def read(ledger, action):
    search = listing.Search(action=action, limit=1_000)
    return {r.key: r for r in await ledger.read(lambda tx: listing.find(tx, search), quick=True)}


class Life:
    """The commands of one action, on both ledgers."""

    def __init__(self, seed, ledger, reference):
        self.chance = random.Random(seed)
        self.ledger, self.reference = ledger, reference
        self.action, self.terms = f"pay-{seed}", some_terms(self.chance)
        self.made = 0
        self.paused = False
        self.stored = {}
        self.begun = []  # the records that a worker holds, each as it was begun

    async def on_both(self, change):
        for ledger in (self.ledger, self.reference):
            await ledger.transact(lambda session: change(session.tx))

    async def follow(self, steps):
        """Apply `step(session)` to the reference, at the time at which its key was changed."""
        self.stored = await read(self.ledger, self.action)

        async def job(session):
            for key, step in steps:
                session.now = self.stored[key].changed_at
                await step(session)
                await session.flush()

        await self.reference.transact(job)
        expected = await read(self.reference, self.action)
        assert self.stored.keys() == expected.keys()
        for key, record in self.stored.items():
            assert columns(record) == columns(expected[key])
            assert history(record) == history(expected[key])
            assert record.state == state_of(derive.evidence_of(record, record.changed_at))

    def require_as_stored(self, held):
        """What a worker or a caller is handed is not read back, so it must be right too."""
        if held.lane is None:  # or a neighbour may have moved it since
            assert columns(held) == columns(self.stored[held.key])

    def drafts(self, count):
        chance = self.chance
        options = {
            "actor": chance.choice([None, "billing"]),
            "lane": seldom(chance, self.action),
            "delay": seldom(chance, LATER, 0.0),
            "start_within": seldom(chance, LATER),
            "door": seldom(chance, {"tick": True}),
            "trace": chance.choice([None, None, {"traceparent": "00-1"}]),
        }
        secrets = seldom(chance, [["a"]], ())
        for _ in range(count):
            self.made += 1
            text, key = (
                json.dumps({"a": chance.choice(TEXTS)}),
                f"{chance.choice(TEXTS)}{self.made}",
            )
            args = Payload(text, secrets, chance.choice([None, "a"]))
            yield Draft(
                f"{self.action}-{self.made}", "shop", self.action, key, args, self.terms, **options
            )

    def accepting(self, draft, worker=None):
        async def step(session):
            record = new_record(draft, session.now)
            at_once = record.due_at == session.now and draft.start_within is None
            [holder] = await session.insert([record])
            if holder is record and worker and at_once and not self.paused:
                record = await session.get(draft.id)
                assert attempts.begin(record, draft.id, worker, draft.terms, session.now)

        return draft.key, step

    async def accept(self):
        chance, drafts = self.chance, list(self.drafts(self.chance.randint(1, 3)))
        if self.stored and chance.random() < 0.3:
            key = chance.choice(list(self.stored))
            drafts.append(dataclasses.replace(drafts[0], id=f"{drafts[0].id}-again", key=key))
        ops = [Accept(draft, chance.choice([None, "worker"])) for draft in drafts]
        await asyncio.gather(*map(self.ledger.perform, ops))
        await self.follow([self.accepting(op.draft, op.worker) for op in ops])
        for op in ops:
            self.require_as_stored(op.record)
        self.begun += [op.record for op in ops if op.record.attempt_id == op.draft.id]

    async def accept_a_lot(self):
        drafts = list(self.drafts(3))
        if self.chance.random() < 0.5 and alike.are_alike(drafts):
            assert await self.ledger.transact(lambda s: alike.accept_if_all_new(s, drafts, 2))
        elif not await self.ledger.accept_if_all_new([Accept(draft) for draft in drafts]):
            return
        await self.follow([self.accepting(draft) for draft in drafts])

    async def claim(self):
        self.made += 1
        attempt_id = f"{self.action}-claim-{self.made}"
        terms = self.chance.choice([self.terms, some_terms(self.chance)])  # as after a deploy
        op = Claim("shop", "worker", attempt_id, [Want(self.action, 1_000, terms, json.loads)])
        op.expects_few, op.expects_no_rival = True, self.chance.random() < 0.5
        waiting = () if self.paused else self.stored.values()
        due = [r for r in waiting if r.due_at and r.due_at < r.created_at + LATER / 2]

        def beginning(command):
            async def step(session):
                attempts.begin(await session.get(command), attempt_id, "worker", terms, session.now)

            return step

        await self.ledger.perform(op)
        await self.follow([(record.key, beginning(record.id)) for record in due])
        begun = {r.key for r in self.stored.values() if r.attempt_id == attempt_id}
        assert {record.key for record, _ in op.begun} == begun
        for record, _ in op.begun:
            self.require_as_stored(record)
            self.begun.append(record)

    async def finish(self):
        """Some attempts report twice, and some reports are of an attempt that is not theirs."""
        chance, ops = self.chance, {}
        for record in [record for record in self.begun if chance.random() < 0.7]:
            if record.id not in ops:
                attempt_id = seldom(chance, "another attempt", record.attempt_id)
                news = some_news(chance)
                ops[record.id] = Finish(copy.deepcopy(record), attempt_id, news, awaited_here=True)
                if chance.random() < 0.8:
                    self.begun.remove(record)

        def reporting(op):
            async def step(session):
                attempts.report(
                    await session.get(op.record.id), op.attempt_id, op.news, session.now
                )

            return op.record.key, step

        await asyncio.gather(*map(self.ledger.perform, ops.values()))
        await self.follow([reporting(op) for op in ops.values()])
        for op in ops.values():
            self.require_as_stored(op.record)

    async def interfere(self):
        """Something that the worker does not know of, after which its statement must not apply."""
        unfinished = [record for record in self.stored.values() if not record.finished_at]
        if not unfinished:
            return
        victim, cancels = self.chance.choice(unfinished), self.chance.random() < 0.5

        def change(record, now):
            if cancels:
                decisions.call_off(record, Stop.CANCELLED, decisions.Signature("ann"), now)
            elif record.attempt_id:
                attempts.note(record, record.attempt_id, {"step": self.made}, now)

        async def step(session):
            change(await session.get(victim.id), session.now)

        await self.ledger.perform(Change(victim.id, change))
        await self.follow([(victim.key, step)])

    async def change_the_policy(self):
        """Past the ledger's cached copy, as another process would."""
        if self.chance.random() < 0.5:
            hook = policy.Subscription(f"after-{self.action}", self.action, "succeeded")
            await self.on_both(lambda tx: policy.subscribe(tx, "shop", [hook]))
        elif self.paused:
            await self.on_both(lambda tx: policy.resume(tx, "shop", self.action))
            self.paused = False
        else:
            pause = policy.Pause("shop", self.action, 1.0, None, None)
            await self.on_both(lambda tx: policy.pause(tx, pause))
            self.paused = True

    async def play(self):
        steps = [self.accept, self.claim, self.finish] * 3
        steps += [self.accept_a_lot, self.interfere, self.interfere]
        for step in [self.accept, *self.chance.choices(steps, k=8), self.claim, self.finish]:
            if self.chance.random() < 0.15:
                await self.change_the_policy()
            await step()
        hooks = [await read(each, f"after-{self.action}") for each in (self.ledger, self.reference)]
        assert hooks[0].keys() == hooks[1].keys()


class QuickHost(Host):
    flushes_to_disk = False


@pytest.fixture
async def ledgers(url, tmp_path):
    both = [Ledger(each, QuickHost()) for each in (url, f"sqlite:///{tmp_path}/reference.db")]
    for ledger in both:
        await ledger.open(create=True)
    yield both
    for ledger in both:
        await ledger.close()
        ledger.stop_thread()


async def test_each_fast_statement_writes_what_the_rule_would(ledgers, monkeypatch):
    ledger, reference = ledgers
    keeper = ledger.marks = marks.OwnMark("worker")
    await ledger.transact(lambda s: keeper.raise_in(s.tx, s.now, s.after_commit))
    used, takes = Counter(), autocommit.takes

    def counted(name, real):
        async def statement(tx, given, *more, **options):
            used[name] += bool(given)
            return await real(tx, given, *more, **options)

        return statement

    for name in IN_A_TRANSACTION | ALONE:
        monkeypatch.setattr(fast_statements, name, counted(name, getattr(fast_statements, name)))
    for seed in SEEDS:
        # Every third life keeps to transactions, as all do behind a pooler.
        monkeypatch.setattr(autocommit, "takes", takes if seed % 3 else lambda op, policy: False)
        try:
            await Life(seed, ledger, reference).play()
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    possible = IN_A_TRANSACTION | (ALONE if ledger.database.has_autocommit else set())
    assert {name for name, times in used.items() if times >= 5} == possible


def test_no_other_sql_sets_the_state_of_a_command():
    source = Path(semel.__file__).parent
    sets_state = re.compile(
        r"INSERT INTO semel_commands|UPDATE semel_commands((?!WHERE|\n\n).)*\bstate\s*=", re.S
    )
    found = {
        path.relative_to(source).as_posix()
        for path in source.rglob("*.py")
        if sets_state.search(path.read_text(encoding="utf-8"))
    }
    assert found == {"store/fast_statements.py", "store/rows.py"}
