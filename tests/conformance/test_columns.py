"""SQL filters on columns, so nothing that a user writes into a command's JSON can mislead it."""

import asyncio
import json
import re
from pathlib import Path

import pytest

import semel
from semel.core.decisions import Signature
from semel.inbox import GitHub, Message
from semel.inbox.door import INBOXES
from semel.inbox.tables import letters, markers
from semel.store import attention, health, measuring, rows
from tests.release.test_kept_ledgers import kept  # noqa: F401
from tests.support.scripted import connect, sql
from tests.support.waiting import eventually, reaches

SOURCE = Path(semel.__file__).parent
FLAGS = ("asked", "parked", "confirmed", "dismissed", "doubt_ignored", "no_effect")
MISLEADING = {
    "asked": 1,
    "parked": True,
    "vouched": True,
    "letter_dismissed": True,
    "ignore_doubt": True,
    "workflow": True,
    "door": {"inbox": ["hooks", "m", None]},
}
_SEARCH = re.compile(
    r"(_text|\bargs|\bresult|\bpayload)\b[^\n]{0,20}\b(LIKE|ILIKE|GLOB|SIMILAR)\b"
    r"|\b(instr|strpos|json_extract)\(|::jsonb?\b|->>|LIKE\W+%"
)


def test_no_statement_searches_json_text():
    files = [*SOURCE.rglob("*.py"), *SOURCE.rglob("*.sql")]
    found = {file.name for file in files if _SEARCH.search(file.read_text(encoding="utf-8"))}
    assert found == {"001_ledger.sql"}  # released, and its one such index is replaced


async def test_no_index_searches_json_text(app, url):
    async with app:
        pass
    on_sqlite = "SELECT sql FROM sqlite_master WHERE type = 'index'"
    on_postgres = "SELECT indexdef FROM pg_indexes WHERE tablename = 'semel_commands'"
    with connect(url) as connection:
        listed = connection.execute(on_sqlite if url.startswith("sqlite") else on_postgres)
        indexes = " ".join(row[0] or "" for row in listed)
    assert "semel_attention" in indexes
    assert not re.search("facts_text|terms_text", indexes)


def stored_columns(url):
    """By action and key, each derived column that is set. They are checked against the JSON."""
    with connect(url) as connection:
        found = connection.execute(
            f"SELECT action, key, state, facts_text, terms_text, origin, {', '.join(FLAGS)}"
            " FROM semel_commands"
        ).fetchall()
    columns = {}
    for action, key, state, facts_text, terms_text, origin, *flags in found:
        facts, terms = json.loads(facts_text or "{}"), json.loads(terms_text)
        assert flags == [
            *(facts.get(name, 0) for name in ("asked", "parked", "vouched", "letter_dismissed")),
            state == "in_doubt" and "ignore_doubt" in terms,
            state in ("failed", "cancelled") and "workflow" not in terms,
        ], (action, key)
        assert origin == ("inbox" if "inbox" in facts.get("door", {}) else None)
        named = zip((*FLAGS, "origin"), (*flags, origin), strict=True)
        columns[action, key] = {name for name, value in named if value}
    return columns


@pytest.mark.no_ledger
async def test_a_ledger_of_an_earlier_format_gets_its_columns_filled_in(app, url, kept):  # noqa: F811
    async with app.open(work=False):
        pass
    assert set().union(*stored_columns(url).values()) >= {"confirmed", "no_effect", "origin"}


async def test_each_column_follows_its_fact_and_can_be_derived_again(app, url):
    @app.action(doubt="ignore")
    async def cheap(ctx):
        raise ConnectionResetError

    @app.action
    async def pay(ctx):
        raise ConnectionResetError

    @app.workflow
    async def order(ctx):
        await pay.once("below").run()

    @app.inbox("hooks", source=GitHub("secret"))
    async def handle(ctx, message):
        raise semel.Refused("no")

    async with app:
        engine = app._binding.engine
        for action in (cheap, pay):
            await action.once("k").submit()
            command = await reaches(app, action, "k", "in_doubt")
        await app.resolve(command.id, semel.Happened(None))
        await app.cancel((await pay.once("later", delay="1h").submit()).id)
        await order.once("k").submit()
        await app._registry.services[INBOXES]["hooks"].store(engine, [Message("m", b"{}")])
        letter = await reaches(app, handle, "m", "failed")
        await engine.ledger.transact(lambda s: letters.dismiss(s, engine, letter.id, Signature()))
        await reaches(app, pay, "below", "in_doubt")
        await eventually(lambda: stored_columns(url)["order", "k"])
        await app.drain()
        expected = {
            ("cheap", "k"): {"doubt_ignored"},
            ("pay", "k"): {"confirmed"},
            ("pay", "later"): {"no_effect"},
            ("pay", "below"): set(),
            ("order", "k"): {"parked"},
            ("inbox:hooks", "m"): {"dismissed", "origin"},
        }
        assert stored_columns(url) == expected

    async with app.open(work=False):
        sql(url, f"UPDATE semel_commands SET origin = NULL, {' = 0, '.join(FLAGS)} = 0")
        await app._binding.engine.ledger.transact(lambda session: rows.derive_columns(session.tx))
    assert stored_columns(url) == expected


async def test_a_users_notes_fool_no_query(app, url):
    release = asyncio.Event()

    @app.action
    async def pay(ctx, then: str):
        await ctx.note(**MISLEADING)
        if then == "wait":
            await release.wait()
        if then == "lose":
            raise ConnectionResetError

    @app.workflow
    async def order(ctx):
        await ctx.note(**MISLEADING)
        await pay.once("below").submit("lose")
        raise semel.Retry(after="1h")

    @app.inbox("hooks", source=GitHub("secret"))
    async def handle(ctx, message):
        await ctx.note(**MISLEADING)
        raise semel.Refused("no")

    async with app:
        engine = app._binding.engine
        read = engine.ledger.read
        try:
            await pay.once("done").run("return")
            await pay.once("waiting").submit("wait")
            await order.once("head", lane="l").submit()
            await order.once("behind", lane="l").submit()
            await app._registry.services[INBOXES]["hooks"].store(engine, [Message("m", b"{}")])
            await reaches(app, handle, "m", "failed")
            await reaches(app, pay, "below", "in_doubt")
            await reaches(app, order, "head", "pending")

            async def has_noted():
                return (await app.get(pay, "waiting")).notes == MISLEADING

            await eventually(has_noted)
            counts = await read(lambda tx: attention.counts(tx, "shop", 10))
            assert (counts["doubts"], counts["letters"]) == (1, 1)
            assert await read(lambda tx: health.blocked_lanes(tx, "shop")) == []
            assert await read(lambda tx: markers.count_unmarked(tx, "shop")) == 0
            finished = await read(lambda tx: measuring.finished(tx, "shop", 0.0, 0.0, [1.0]))
            (paid,) = [group for group in finished if group.state == "succeeded"]
            assert paid.attempt_seconds is not None
            assert set().union(*stored_columns(url).values()) == {"origin"}
        finally:
            release.set()
