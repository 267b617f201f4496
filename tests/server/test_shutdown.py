"""The five steps of a shutdown, seen from outside the process."""

import asyncio
import json
import signal

import pytest

import semel
from semel.store import workers
from tests.server.processes import TOKEN, Wire
from tests.support.waiting import eventually

FACES = {"serve": ("serve", "--port", "0"), "worker": ("worker",)}
each_face = pytest.mark.parametrize("face", FACES.values(), ids=FACES)
SERVE = FACES["serve"]
HUNG = ("hung", "hung_thread", "hung_call")
LONG_GRACE = ("--grace", "600")  # never reached, so a test that passes has waited for no limit


@pytest.fixture
async def ledger(sqlite_url):
    """Another process's view: it has the actions' names, and runs none of them."""
    app = semel.App("stopping", url=sqlite_url)

    async def elsewhere(ctx):
        raise AssertionError("this app never works")

    for name in ("quick", "until_told", "until_writes_are_refused", "preparing", *HUNG):
        app.action(name=name, timeout=600, prepares=name == "preparing")(elsewhere)
    async with app.open(work=False):
        yield app


async def submit(ledger, *actions):
    for action in actions:
        await ledger.submit_many(action, [(action, {})])


async def state_of(ledger, action):
    return (await ledger.get(action, action)).state


async def the_worker(ledger):
    (worker,) = await ledger._binding.engine.ledger.read(workers.read_all)
    return worker


async def is_leaving(ledger):
    return (await the_worker(ledger)).state == "leaving"


@each_face
async def test_the_five_steps(face, ledger, program, tmp_path):
    await submit(ledger, "until_told", "until_writes_are_refused", "preparing")
    running = program(*face, *LONG_GRACE)
    await running.has_marked("until_told.effect", "preparing.prepared")
    await eventually(lambda: ledger.get("quick", "later"))

    running.process.send_signal(signal.SIGTERM)
    await eventually(lambda: is_leaving(ledger))
    await submit(ledger, "quick")
    gated = await ledger.get("until_writes_are_refused", "until_writes_are_refused")
    assert (await ledger.wait(gated.id, 60)).result == "a write was refused, and a read was not"
    (tmp_path / "until_told.finish").touch()
    assert await running.exit_status() == 0, running.output

    assert (await ledger.get("until_told", "until_told")).result == "done"
    assert await state_of(ledger, "preparing") == await state_of(ledger, "quick") == "pending"
    assert sorted(path.name for path in tmp_path.glob("*.effect")) == [
        "until_told.effect",
        "until_writes_are_refused.effect",
    ]
    worker = await the_worker(ledger)
    assert (worker.state, worker.alive) == ("left", False)
    assert list(tmp_path.glob("ledger.db-workers/*")) == []


@each_face
async def test_hung_effects_and_an_open_stream_do_not_hold_the_exit(
    face, ledger, program, tmp_path
):
    await submit(ledger, *HUNG)
    running = program(*face, "--grace", "2")
    await running.has_marked(*(f"{name}.effect" for name in HUNG))
    if face == SERVE:
        stream = await Wire.to(await running.port())
        stream.send("GET /api/events")
        assert await stream.status() == 200

    running.process.send_signal(signal.SIGTERM)
    assert await running.exit_status() == 0, running.output

    assert [await state_of(ledger, name) for name in HUNG] == ["in_doubt"] * 3
    assert [path.read_text() for path in tmp_path.glob("*.effect")] == ["x"] * 3
    assert (await the_worker(ledger)).state == "left"
    assert "Traceback" not in running.output
    if face == SERVE:
        assert (await stream.rest()).endswith("0\r\n\r\n")  # ended, not cut


async def test_new_requests_are_refused_while_admitted_ones_drain(ledger, program, tmp_path):
    running = program(*SERVE, *LONG_GRACE)
    port = await running.port()
    idle, stream, uploading, waiting, waiting_in_vain = [await Wire.to(port) for _ in range(5)]
    idle.send("GET /healthz")
    await idle.until(b'"ok"}')
    stream.send("GET /api/events")
    assert await stream.status() == 200
    await uploading.begin_post(
        "/api/commands/quick", 2, "Idempotency-Key: quick", "Prefer: wait=99"
    )
    waiting.send("POST /api/commands/until_told", "Idempotency-Key: until_told", "Prefer: wait=99")
    waiting_in_vain.send(
        "POST /api/commands/quick?delay=1d", "Idempotency-Key: b", "Prefer: wait=99"
    )
    await running.has_marked("until_told.effect")
    await eventually(lambda: ledger.get("quick", "b"))

    running.process.send_signal(signal.SIGTERM)
    assert await idle.rest() == ""
    assert (await stream.rest()).endswith("0\r\n\r\n")
    assert await waiting_in_vain.status() == 202
    for request, status in [
        ("POST /api/commands/until_told", 503),  # a repeat of one under way: never 409
        ("POST /api/runner", 503),
        ("POST /inbox/github", 503),
        ("GET /readyz", 503),
        ("GET /healthz", 200),
    ]:
        late = await Wire.to(port)
        late.send(request, "Idempotency-Key: until_told", "Connection: close")
        assert await late.status() == status, request
        assert status == 200 or "shutting-down" in await late.rest()

    uploading.writer.write(b"{}")
    assert await uploading.status() == 202
    (tmp_path / "until_told.finish").touch()
    assert await waiting.status() == 200
    assert json.loads(await waiting.rest())["result"] == "done"
    assert await running.exit_status() == 0, running.output
    assert await state_of(ledger, "quick") == "pending"
    assert not (tmp_path / "quick.effect").exists()


async def test_a_request_that_outlasts_the_drain_limit_is_aborted(ledger, program):
    running = program(*SERVE, "--grace", "1")
    stalled = await Wire.to(await running.port())
    await stalled.begin_post("/api/commands/quick", 2, "Idempotency-Key: quick")

    running.process.send_signal(signal.SIGINT)

    assert await stalled.status() == 503
    assert await running.exit_status() == 0, running.output
    assert await ledger.get("quick", "quick") is None


async def test_draining_a_worker_over_http_shuts_its_server_down(ledger, program):
    running = program(*SERVE, *LONG_GRACE)
    wire = await Wire.to(await running.port())
    wire.send(f"POST /api/workers/{(await the_worker(ledger)).id}/drain")

    assert await wire.status() == 202
    assert await running.exit_status() == 0, running.output
    assert (await the_worker(ledger)).state == "left"


async def test_a_client_rides_out_a_killed_server(ledger, program, tmp_path):
    first = program(*SERVE)
    port = await first.port()
    async with semel.Client(f"http://127.0.0.1:{port}", token=TOKEN, retry_for=90) as client:
        call = asyncio.create_task(client.once("until_told", "k").run())
        await first.has_marked("k.effect")
        first.process.kill()
        await first.exit_status()
        program("serve", "--port", str(port))
        with pytest.raises(semel.InDoubt):
            await call
    assert (tmp_path / "k.effect").read_text() == "x"
