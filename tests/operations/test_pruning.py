import asyncio

import psycopg
import pytest

import semel
from semel.operations.doctor import examine
from semel.store import due, pruning, rows
from semel.store.drivers.postgres import health
from semel.store.drivers.postgres.dialect import postgres_statement
from tests.operations.shop import contents, shop_at, sql


async def test_payloads_go_and_keys_stay(cli, shop, url):
    async with shop.app:
        await shop.pay.once("plain").run(cents=4711)
        await shop.pay.once("noted").run(cents=4711, how="noted")
        assert (await cli("prune", "--older-than=1h", "--json", url=url)).lines[0]["pruned"] == 0
        assert "of 2 commands" in (await cli("prune", "--older-than=0", url=url)).output
        assert (await cli("prune", "--older-than=0", "--json", url=url)).lines[0]["pruned"] == 0

        with pytest.raises(semel.ResultUnavailable, match="pruned"):
            await shop.pay.once("plain").run(cents=4711)
        with pytest.raises(semel.KeyConflict, match="cents"):
            await shop.pay.once("plain").run(cents=1)
        history = (await shop.app.get("pay", "plain")).history
        assert [line.event for line in history] == ["accepted", "began", "happened"]
    left = repr(await contents(url))
    assert "paid 4711" not in left and ":4711" not in left and "remote-17" not in left
    assert shop.effects == ["plain", "noted"]


async def test_forgotten_keys_run_again_and_leave_nothing_behind(cli, shop, url):
    async with shop.app:
        await shop.pay.once("k").run(cents=1, how="noted")
        command = await shop.app.get("pay", "k")
        await sql(url, "INSERT INTO semel_message_bodies VALUES (?, 0, 'aGk=')", command.id)
        await cli("prune", "--older-than=0", "--forget-keys", url=url)
        assert await contents(url) == ([], [])
        assert await sql(url, "SELECT * FROM semel_message_bodies") == []
        await shop.pay.once("k").run(cents=2)
    assert shop.effects == ["k", "k"]


@pytest.mark.parametrize("options", [[], ["--forget-keys"]])
async def test_what_is_still_needed_is_spared(cli, shop, url, options):
    @shop.pay.on("failed")
    async def tell(ctx, command): ...

    async with shop.app:
        await shop.app.pause("hook:tell")
        await shop.doubt("doubtful")
        await shop.pay.once("later", delay="1h").submit(cents=1)
        with pytest.raises(semel.Failed):
            await shop.pay.once("hooked").run(cents=1, how="refused")
        conflicted = await shop.doubt("conflicted")
        await shop.app.resolve(conflicted.id, semel.DidNotHappen())
        await shop.app.resolve(conflicted.id, semel.Happened("after all"))
        await shop.order.once("parked").submit(then="lost")
        await shop.order.once("done").run(then="well")
        await shop.app.drain()
        result = await cli("prune", "--older-than=0", "--json", *options, url=url)
        whole = {c.key for c in await shop.app.list() if c.args and c.action != "hook:tell"}
    assert (result.lines[0]["pruned"], result.lines[0]["spared"]) == (3, 3)
    parked = {"parked", "order/parked/first", "order/parked/second"}
    assert whole == {"doubtful", "later", "hooked", "conflicted", *parked}


async def test_a_failed_workflow_keeps_its_children_until_it_is_forgotten(cli, shop, url):
    async with shop.app:
        with pytest.raises(semel.Failed):
            await shop.order.once("o").run(then="refused")
        await cli("prune", "--older-than=0", url=url)
        await cli("prune", "--older-than=0", "--forget-keys", "--action=pay", url=url)
        assert (await shop.app.get("pay", "order/o/first")).result == "paid 1"
        await cli("prune", "--older-than=0", "--forget-keys", url=url)
        assert await shop.app.list() == []


async def test_a_batch_is_bounded_and_keeps_to_its_app_and_action(shop, url):
    stranger = semel.App("other", url=url)
    theirs = stranger.action(shop.pay.handler)
    async with shop.app, stranger:
        await theirs.once("theirs").run(cents=1)
        await shop.order.once("o").run(then="well")
        await shop.app.submit_many(shop.pay, [(f"k{n}", {"cents": n}) for n in range(120)])
        await shop.app.drain()
        ledger = (await shop.app._binding.ready()).ledger
        sizes, after = [], 0
        while after is not None:
            options = {"after": after, "app": "shop", "action": "pay", "forget_keys": True}
            batch = await ledger.transact(
                lambda s, o=options: pruning.prune_batch(s.tx, s.now + 1, limit=60, **o)
            )
            sizes.append(batch.commands)
            after = batch.resume_after
    assert sizes == [59, 60, 3]
    assert await sql(url, "SELECT key FROM semel_commands ORDER BY seq") == [("theirs",), ("o",)]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--older-than=soon", "--older-than must be"),
        ("--action=pya", "no commands of an action 'pya'; it has: pay"),
        ("--app=shpo", "no commands of an app 'shpo'"),
    ],
)
async def test_a_typo_is_refused(cli, sqlite_url, option, message):
    await shop_at(sqlite_url).pay.once("k").submit(cents=1)
    result = await cli("prune", "--older-than=1d", option, url=sqlite_url, status=2)
    assert message in result.stderr


def pages_read_by_a_claim(url):
    statement, _ = postgres_statement(f"{rows.SELECT} {due.DUE}", (), None)
    with psycopg.connect(url, cursor_factory=psycopg.RawCursor) as connection:
        connection.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
        explain = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {statement}"
        plan = connection.execute(explain, ("shop", "pay", "", 0, 1e12, 64)).fetchone()[0][0][
            "Plan"
        ]
    return plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]


async def test_churn_under_a_long_open_snapshot_then_a_prune(
    cli, postgres, postgres_url, monkeypatch
):
    monkeypatch.setattr(health, "STALE_SNAPSHOT_TRANSACTIONS", 20)
    shop = shop_at(postgres_url)
    async with shop.app:
        await shop.doubt("doubtful")
        with psycopg.connect(postgres_url) as reporter:
            reporter.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            reporter.execute("SELECT count(*) FROM semel_commands")
            await shop.app.submit_many(shop.pay, [(f"k{n}", {"cents": n}) for n in range(3000)])
            await shop.app.drain()
            clogged = pages_read_by_a_claim(postgres_url)
            report = await examine(await shop.app._binding.ready())
            blamed = f"Process {reporter.info.backend_pid} has held a snapshot"
            assert any(blamed in finding.text for finding in report.findings)
        await cli("prune", "--older-than=0", "--forget-keys", url=postgres_url)
        assert [(c.key, c.state) for c in await shop.app.list()] == [("doubtful", "in_doubt")]
    # What autovacuum does at its next round.
    await asyncio.to_thread(postgres.execute, "VACUUM", postgres_url.rpartition("/")[2])
    assert pages_read_by_a_claim(postgres_url) <= 5 < clogged / 10
    assert len(shop.effects) == len(set(shop.effects)) == 3001
