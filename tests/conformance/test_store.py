import asyncio
import sqlite3

import psycopg
import pytest

import semel
from semel.core.attempts import AttemptResult, Outcome
from semel.core.intake import Draft
from semel.core.payload import Payload
from semel.core.terms import Terms
from semel.runtime.engine import open_existing
from semel.store import listing
from semel.store.ops import Accept, Change, Finish
from tests.support.scripted import scripted, sql

TERMS = Terms(timeout=7.0)
RETURNED = AttemptResult(Outcome.HAPPENED, result=Payload('"receipt"'))


def draft(key):
    args = Payload('{"a":1,"b":2}', passed="a")
    return Draft(f"id-{key}", "shop", "pay", key, args, TERMS, actor="billing")


@pytest.fixture
async def ledger(url):
    async with open_existing(url, create=True) as engine:
        yield engine.ledger


@pytest.mark.no_ledger
async def test_creating_a_ledger_is_logged_and_a_newer_one_is_refused(app, url, caplog):
    for _ in range(2):
        async with app:
            assert caplog.text.count("created a new ledger") == 1
    sql(url, "UPDATE semel_meta SET format = 999")
    with pytest.raises(semel.InvalidInput, match=r"newer semel.*999"):
        await app.__aenter__()
    assert sql(url, "SELECT format FROM semel_meta") == [(999,)]


async def test_constraints_reject_impossible_rows(ledger, url):
    await ledger.perform(Accept(draft("a")))
    await ledger.perform(Accept(draft("b")))
    for change in (
        "state = 'lost'",
        "state = 'running', due_at = NULL",
        "state = 'in_doubt', due_at = NULL",
        "state = 'failed', due_at = NULL, finished_at = 1, unknowns = 1",
        "state = 'cancelled', due_at = NULL, finished_at = 1, unknowns = 1",
        "state = 'succeeded', finished_at = 1",
        "state = 'held'",
        "result = '1'",
        "live = 1",
        "lane = 'not at its head'",
        "key = 'b'",
    ):
        with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError)):
            sql(url, f"UPDATE semel_commands SET {change} WHERE key = 'a'")


async def test_many_callers_share_commits(app):
    pay, target = scripted(app)
    commits = []
    async with app:
        app._binding.engine.ledger.on_commit.append(lambda session, ops: commits.append(ops))
        await asyncio.gather(*(pay.once(str(n)).run() for n in range(64)))
    assert len(target.effects) == 64
    assert sum(commits) >= 128 and len([ops for ops in commits if ops]) <= 32


async def test_a_bad_op_fails_alone(ledger):
    def impossible(record, now):
        record.state = "in_doubt"

    await ledger.perform(Accept(draft("victim")))
    ops = [Accept(draft(str(n))) for n in range(20)]
    ops += [Change("id-victim", impossible), Change("id-victim", lambda record, now: 1 / 0)]
    ops += [Change("id-victim", lambda record, now: record.log(now, "neighbour"))]
    answers = await asyncio.gather(*map(ledger.perform, ops), return_exceptions=True)
    assert [n for n, answer in enumerate(answers) if isinstance(answer, Exception)] == [20, 21]
    found = await ledger.read(lambda tx: listing.find(tx, listing.Search()))
    assert [record.state for record in found] == ["pending"] * 21
    assert [line.event for line in found[0].story] == ["accepted", "neighbour"]


async def test_an_outcome_counts_only_for_its_own_attempt_and_only_once(ledger):
    begun = (await ledger.perform(Accept(draft("k"), "worker"))).record
    states = []
    for attempt_id in ("another attempt", "id-k", "id-k"):
        op = await ledger.perform(Finish(begun, attempt_id, RETURNED, awaited_here=True))
        states.append((op.record.state, op.record.version))
    assert states == [("running", 2), ("succeeded", 3), ("succeeded", 3)]
