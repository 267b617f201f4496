import contextlib
import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from pydantic import SecretStr

import semel
from semel.web import create_api
from tests.support.waiting import PATIENCE_SECONDS, eventually, reaches

TRACED = Path(__file__).with_name("traced.py")


class Traces:
    def __init__(self):
        self.provider, self._exporter = TracerProvider(), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def named(self, name):
        return [span for span in self._exporter.get_finished_spans() if span.name == name]

    def ancestry(self, name):
        by_id = {span.context.span_id: span for span in self._exporter.get_finished_spans()}
        span, names = self.named(name)[0], []
        while span.parent is not None:
            span = by_id[span.parent.span_id]
            names.append(span.name)
        return names


@pytest.fixture
def traces(monkeypatch):
    """The real provider can be set only once in a process, which other tests share."""
    traces = Traces()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: traces.provider)
    return traces


@pytest.fixture
def shop(sqlite_url):
    return semel.App("shop", url=sqlite_url)


def declare_pay(app):
    @app.action
    async def pay(ctx) -> int:
        return 1

    return pay


@contextlib.contextmanager
def worker(folder, url, *options):
    command = [sys.executable, "-m", "semel", "worker", TRACED, "--url", url, *options]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


async def test_a_trace_and_its_log_follow_a_command_to_another_process(app, url, traces, tmp_path):
    @app.action
    def pay(ctx, pin: SecretStr) -> None: ...

    async with app.open(work=False):
        with traces.span("checkout"):
            command = await pay.once("k").submit(SecretStr("hunter2"))
        with worker(tmp_path, url, "--log-format", "json", "--log-level", "debug") as process:
            await reaches(app, pay, "k", "succeeded")
            process.terminate()
            assert process.wait(PATIENCE_SECONDS) == 0
    (submit,) = traces.named("submit pay")
    assert traces.ancestry("submit pay") == ["checkout"]
    assert submit.attributes["semel.id"] == command.id
    exported, logged = (tmp_path / "spans.jsonl").read_text(), (tmp_path / "log").read_text()
    assert "hunter2" not in exported + logged
    bank, first, _, second = spans = [json.loads(line) for line in exported.splitlines()]
    assert {int(span["context"]["trace_id"], 16) for span in spans} == {submit.context.trace_id}
    assert bank["parent_id"] == first["context"]["span_id"]
    for span, number, outcome in ((first, 1, "nothing"), (second, 2, "happened")):
        assert (span["name"], int(span["parent_id"], 16)) == ("attempt pay", submit.context.span_id)
        assert span["attributes"]["semel.attempt"] == number
        assert span["attributes"]["semel.outcome"] == outcome
    lines = [json.loads(line) for line in logged.splitlines()]
    about_it = [line for line in lines if (line.get("action"), line.get("key")) == ("pay", "k")]
    assert [(line["logger"], line["level"], line["attempt"]) for line in about_it] == [
        *[("shop", "warning", 1), ("semel", "info", 1)],
        *[("shop", "warning", 2), ("semel", "debug", 2)],
    ]
    assert about_it[0]["cents"] == 5
    assert {int(line["traceId"], 16) for line in about_it} == {submit.context.trace_id}


async def test_a_killed_attempt_shows_in_its_trace(shop, sqlite_url, traces, tmp_path):
    @shop.action
    def die(ctx) -> None: ...

    async with shop.open(work=False):
        await die.once("k").submit()
    with worker(tmp_path, sqlite_url) as process:
        assert process.wait(PATIENCE_SECONDS) == -9
    async with shop:
        (span,) = await eventually(lambda: traces.named("recover die"))
    assert traces.ancestry("recover die") == ["submit die"]
    assert span.attributes["semel.state"] == "in_doubt"
    assert not span.status.is_ok


async def test_children_checks_and_hooks_join_the_trace(shop, traces):
    @shop.action
    async def pay(ctx, pin: SecretStr) -> int:
        raise ConnectionError(f"lost {pin.get_secret_value()}")

    @pay.check
    def find(ctx, pin):
        with traces.span("lookup"):
            return semel.Happened(1)

    @pay.on("succeeded")
    async def tell(ctx, command):
        with traces.span("mail"):
            pass

    @shop.workflow
    async def order(ctx) -> int:
        return await pay.once(ctx.child_key("pay")).run(SecretStr("hunter2"))

    async with shop:
        with traces.span("checkout"):
            assert await order.once("k").run() == 1
        await shop.drain()
    above = ["run pay", "attempt order", "run order", "checkout"]
    assert traces.ancestry("attempt pay") == above
    assert traces.ancestry("lookup") == ["check pay", *above]
    assert traces.ancestry("mail")[1:] == above
    (attempt,) = traces.named("attempt pay")
    assert attempt.attributes["semel.outcome"] == "unknown"
    assert "lost" in attempt.status.description
    assert "hunter2" not in attempt.to_json()
    assert all(span.status.is_ok for span in traces.named("attempt order"))


async def test_a_repeat_links_to_the_first_call_and_a_conflict_is_an_error(shop, traces):
    @shop.action
    async def pay(ctx, cents: int) -> None: ...

    async with shop:
        await pay.once("k").run(1)
        await pay.once("k").run(1)
        with pytest.raises(semel.KeyConflict):
            await pay.once("k").run(2)
    first, repeat, conflict = traces.named("run pay")
    assert (first.attributes["semel.replayed"], repeat.attributes["semel.replayed"]) == (
        False,
        True,
    )
    assert [link.context.span_id for link in repeat.links] == [first.context.span_id]
    assert conflict.attributes["error.type"] == "KeyConflict"
    assert len(traces.named("attempt pay")) == 1


def test_sync_bulk_and_transactional_calls_carry_the_trace(shop, traces, tmp_path):
    pay = declare_pay(shop)
    with traces.span("startup"), shop, traces.span("checkout"):
        pay.once("run").run_sync()
        pay.once("submit").submit_sync()
        shop.sync.submit_many(pay, {"bulk": {}})
        with contextlib.closing(sqlite3.connect(tmp_path / "ledger.db", timeout=60)) as tx, tx:
            tx.execute("BEGIN IMMEDIATE")
            pay.once("tx", tx=tx).submit_sync()
        shop.sync.drain()
    calls = [
        span for verb in ("run", "submit", "submit_many") for span in traces.named(f"{verb} pay")
    ]
    assert [span.parent for span in calls] == [traces.named("checkout")[0].context] * 4
    parents = {span.parent.span_id for span in traces.named("attempt pay")}
    assert parents == {span.context.span_id for span in calls}


async def test_the_http_api_continues_its_callers_trace(shop, traces, monkeypatch):
    declare_pay(shop)
    monkeypatch.setitem(os.environ, "SEMEL_TOKEN", "t")
    headers = {"Authorization": "Bearer t", "Idempotency-Key": "k", "Prefer": "wait=60"}
    headers["traceparent"] = f"00-{'ab' * 16}-{'cd' * 8}-01"
    async with shop, httpx.AsyncClient(transport=httpx.ASGITransport(create_api(shop))) as http:
        await http.post("http://127.0.0.1/api/commands/pay", headers=headers, json={})
    assert traces.named("attempt pay")[0].context.trace_id == int("ab" * 16, 16)


async def test_a_trace_that_was_not_sampled_stays_so(shop, traces):
    pay = declare_pay(shop)
    async with shop:
        with TracerProvider(ALWAYS_OFF).get_tracer("test").start_as_current_span("checkout"):
            await pay.once("k").run()
    assert not traces.named("attempt pay")


@pytest.mark.parametrize("method", ["on_start", "on_end"])
async def test_a_faulty_span_processor_costs_no_command(shop, traces, method, caplog):
    faulty = type("Faulty", (SpanProcessor,), {method: lambda *_, **__: 1 / 0})
    traces.provider.add_span_processor(faulty())
    pay = declare_pay(shop)
    async with shop:
        assert await pay.once("k").run() == 1
    assert "ZeroDivisionError" in caplog.text


async def test_without_a_provider_nothing_is_traced_or_stored(shop):
    pay = declare_pay(shop)
    async with shop:
        await pay.once("k").run()
        assert shop._registry.spans is None
        assert (await shop.get(pay, "k"))._record.facts_text is None


def test_running_a_command_imports_no_library_of_traces_or_metrics(sqlite_url):
    program = (
        "import sys, semel, semel.observe\n"
        f"with semel.App('shop', url={sqlite_url!r}) as app:\n"
        "    app.action(name='pay')(lambda ctx: 1).once('k').run_sync()\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"opentelemetry", "prometheus_client"} & set(loaded)
