import asyncio
import contextlib
import re
from pathlib import Path

import httpx
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

import semel
from semel.access import tokens
from semel.observe import Collector
from semel.operations import meter
from semel.web import create_api
from tests.support.waiting import reaches

ROOT = Path(__file__).parents[2]


class Scrape:
    def __init__(self, text):
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def __call__(self, name, **labels):
        (value,) = [
            sample.value
            for sample in self.samples
            if sample.name == f"semel_{name}" and labels.items() <= sample.labels.items()
        ]
        return value


def scraper(*apps):
    registry = CollectorRegistry(auto_describe=True)
    registry.register(Collector(*apps))
    return lambda: Scrape(generate_latest(registry).decode())


def declare_pay(app, **options):
    @app.action(**options)
    async def pay(ctx, how: str = "well") -> None:
        if how == "refused":
            raise semel.Refused("no funds")
        if how == "lost":
            raise ConnectionError("the reply was lost")
        if how == "busy" and ctx.attempt == 1:
            raise semel.Retry("busy", after=0)

    return pay


async def run(action, key, how="well"):
    with contextlib.suppress(semel.Failed, semel.InDoubt):
        await action.once(key).run(how)


@pytest.mark.parametrize("settling", [16.0, 0.0])
async def test_each_outcome_is_counted_once_whoever_ran_it(app, url, monkeypatch, settling):
    monkeypatch.setattr(meter, "SETTLE_SECONDS", settling)
    monkeypatch.setattr("semel.store.drivers.postgres.database.SETTLE_SECONDS", settling)
    pay, watcher = declare_pay(app), semel.App("shop", url=url)
    async with app.open(work=False), watcher.open(work=False):
        scrape = scraper(watcher)
        scrape()
        await app.cancel((await pay.once("called off").submit()).id)
        other = semel.App("shop", url=url)
        theirs = declare_pay(other)
        async with other:
            for key, how in enumerate(["well", "well", "busy", "refused", "lost", "lost"]):
                await run(theirs, str(key), how)
            await run(theirs, "0")  # a replay
        assert scrape()("commands_finished_total", action="pay", state="succeeded") == 3
        await app.resolve((await app.get(pay, "4")).id, semel.Happened(None))
        scrape()
        seen = scrape()
    for state, count in {"succeeded": 4, "failed": 1, "cancelled": 1}.items():
        assert seen("commands_finished_total", action="pay", state=state) == count
    assert seen("attempts_total", action="pay") == 7
    assert seen("attempts_unknown_total", action="pay") == 2
    assert seen("in_doubt_commands", action="pay") == 1
    assert seen("command_duration_seconds_count", action="pay") == 6
    assert seen("attempt_duration_seconds_count", action="pay") == 3


async def test_a_counter_does_not_fall_when_a_failure_is_retried(app):
    pay, scrape = declare_pay(app), scraper(app)
    async with app:
        await run(pay, "k", "refused")
        assert scrape()("commands_finished_total", action="pay", state="failed") == 1
        await app.retry((await app.get(pay, "k")).id, args={"how": "well"})
        await reaches(app, pay, "k", "succeeded")
        seen = scrape()
    assert seen("commands_finished_total", action="pay", state="failed") == 1
    assert seen("commands_finished_total", action="pay", state="succeeded") == 1


async def shift(app, key, **seconds):
    changes = ", ".join(f"{column} = {column} - {amount}" for column, amount in seconds.items())
    sql = f"UPDATE semel_commands SET {changes} WHERE key = ?"
    await app._binding.engine.ledger.transact(lambda session: session.tx.run(sql, key))


async def test_durations_fall_in_their_buckets_and_ages_are_the_oldest(app):
    pay, scrape = declare_pay(app), scraper(app)
    async with app:
        for key, how in {"slow": "well", "old": "lost", "new": "lost"}.items():
            await run(pay, key, how)
        await shift(app, "slow", created_at=2000, began_at=100)
        await shift(app, "old", began_at=7200)
        seen = scrape()
    for name, below, above, seconds in (("command", 1800, 3600, 2000), ("attempt", 60, 300, 100)):
        assert seen(f"{name}_duration_seconds_bucket", action="pay", le=f"{below}.0") == 0
        assert seen(f"{name}_duration_seconds_bucket", action="pay", le=f"{above}.0") == 1
        assert seconds <= seen(f"{name}_duration_seconds_sum", action="pay") < seconds + 100
    assert 7200 <= seen("in_doubt_oldest_age_seconds", action="pay") < 7300


async def test_gauges_tell_what_waits_and_for_whom(app, url):
    pay, release = declare_pay(app), asyncio.Event()
    refund = declare_pay(app, name="refund", approval=True)
    cheap = declare_pay(app, name="cheap", doubt="ignore")

    @app.action
    async def slow(ctx) -> None:
        await release.wait()

    stranger = semel.App("bank", url=url)
    theirs, scrape = declare_pay(stranger), scraper(app, stranger)
    async with app, stranger.open(work=False):
        await app.pause(pay)
        await app.submit_many(pay, {"a": {}, "b": {}})
        await shift(app, "a", due_at=500)
        await pay.once("later", delay="1h").submit()
        await refund.once("k").submit()
        await run(cheap, "k", "lost")
        await app.submit_many(slow, {"head": {}, "behind": {}}, lane="one")
        await reaches(app, slow, "head", "running")
        await theirs.once("theirs").submit()
        seen = scrape()
        release.set()
    ours = {"app": "shop", "action": "pay"}
    assert seen("backlog_commands", **ours) == 2
    assert 500 <= seen("backlog_oldest_age_seconds", **ours) < 600
    assert seen("delayed_commands", **ours) == seen("action_paused", **ours) == 1
    assert seen("held_commands", action="refund") == seen("running_commands", action="slow") == 1
    assert seen("in_doubt_commands", action="cheap") == 0
    assert seen("attempts_unknown_total", action="cheap") == 1
    assert seen("lane_queued_commands", app="shop") == 1
    assert seen("workers", app="shop", state="active") == seen("action_workers", **ours) == 1
    assert seen("worker_slots", app="shop") == 64
    assert seen("backlog_commands", app="bank") == 1
    assert seen("action_workers", app="bank") == seen("action_paused", app="bank") == 0


async def test_commit_sizes_add_up_to_the_writes(sqlite_url):
    app = semel.App("shop", url=sqlite_url)
    pay, scrape = declare_pay(app), scraper(app)
    async with app.open(work=False):
        await asyncio.gather(*(pay.once(str(key)).submit() for key in range(20)))
        await pay.once("alone").submit()
        seen = scrape()
    assert seen("commit_batch_size_sum") == 21
    assert seen("commit_batch_size_bucket", le="1.0") >= 1
    assert 2 <= seen("commit_batch_size_count") <= 21


async def test_a_renamed_action_goes_by_its_new_name(sqlite_url):
    app = semel.App("shop", url=sqlite_url)
    odd = 'pay "out"\\\n'
    pay, scrape = declare_pay(app, name=odd, renamed_from="pay"), scraper(app)
    async with app:
        await run(pay, "k")
        seen = scrape()
    assert {sample.labels.get("action") for sample in seen.samples} == {odd, None}
    assert seen("attempts_total", action=odd) == 1


@pytest.fixture
async def served(sqlite_url):
    app = semel.App("shop", url=sqlite_url)
    app.budget("cents", cap=100)
    pay, transport = declare_pay(app), httpx.ASGITransport(create_api(app))
    async with app, httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
        token = await tokens.create(app._binding.engine, "prometheus", "viewer")
        http.headers["Authorization"] = f"Bearer {token}"
        await run(pay, "k")
        yield http


async def test_the_route_takes_a_viewers_token_and_any_number_of_scrapers(served):
    assert (await served.get("/metrics", headers={"Authorization": ""})).status_code == 401
    for response in await asyncio.gather(*(served.get("/metrics") for _ in range(5))):
        assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
        assert Scrape(response.text)("attempts_total", action="pay") == 1


async def test_the_alert_rules_and_the_manual_use_the_real_names(served):
    seen = Scrape((await served.get("/metrics")).text)
    labels = {sample.name: set(sample.labels) for sample in seen.samples}
    (group,) = YAML(typ="safe").load(ROOT / "examples/alerts.yml")["groups"]
    for rule in group["rules"]:
        names = re.findall(r"semel_\w+", rule["expr"])
        assert names and set(names) <= labels.keys(), rule["alert"]
        used = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", rule["expr"])))
        used += re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])
        assert all(set(used) <= labels[name] for name in names), rule["alert"]
        for name, label, value in re.findall(r'(semel_\w+)\{(\w+)="(\w+)"', rule["expr"]):
            assert any(s.name == name and s.labels[label] == value for s in seen.samples)
    manual = (ROOT / "docs/operating/observability.md").read_text()
    real = {f.name + ("_total" if f.type == "counter" else "") for f in seen.families}
    assert set(re.findall(r"^\| `(semel_\w+)`", manual, re.MULTILINE)) == real


def test_registering_opens_no_ledger_and_refuses_twins(sqlite_url, tmp_path):
    app = semel.App("shop", url=sqlite_url)
    scraper(app)
    assert not list(tmp_path.iterdir())
    with pytest.raises(semel.InvalidInput, match="a name of its own"):
        Collector(app, app)
