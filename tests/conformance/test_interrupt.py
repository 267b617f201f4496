import asyncio
import threading

import pytest

import semel
from semel.operations import cancelling
from tests.support.waiting import reaches


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """A busy machine may take longer than a user's cancel waits."""
    monkeypatch.setattr(cancelling, "PATIENCE_SECONDS", 60)


def hanging(app, entered, when_cut_off=None, **options):
    @app.action(**options)
    async def job(ctx) -> str:
        entered.append(ctx.attempt)
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if when_cut_off is None:
                raise
            return await when_cut_off()

    return job


async def under_way(app, job, entered, count=1):
    command = await job.once("k").submit()
    while len(entered) < count:
        await asyncio.sleep(0.001)
    return command


async def test_another_process_cuts_a_handler_off_and_leaves_it_unknown(app, url):
    job = hanging(app, entered := [], idempotent=True, backoff=0, pause_after=1)
    async with app, semel.App("shop", url=url).open(work=False) as elsewhere:
        command = await under_way(app, job, entered)
        assert (await elsewhere.cancel(command.id)).state == "running"
        cut = await elsewhere.cancel(command.id, interrupt=True, actor="ann")
        assert (cut.state, cut.code) == ("in_doubt", "interrupted")
        assert [attempt.outcome for attempt in cut.attempts] == ["unknown"]
        assert [line.actor for line in cut.history if line.event == "interrupting"] == ["ann"]
        await app.drain()
        assert entered == [1] and not app._binding.engine.ledger.policy.paused


async def refuses():
    await asyncio.sleep(0)  # it may tidy up, and is not cancelled again
    raise semel.Refused("the upload was aborted")


async def returns():
    return "done"


@pytest.mark.parametrize(("answer", "state"), [(refuses, "cancelled"), (returns, "succeeded")])
async def test_the_handler_may_say_otherwise(app, answer, state):
    job = hanging(app, entered := [], answer)
    async with app:
        command = await under_way(app, job, entered)
        assert (await app.cancel(command.id, interrupt=True)).state == state


async def test_a_thread_runs_on_and_the_answer_says_so(app, monkeypatch):
    monkeypatch.setattr(cancelling, "PATIENCE_SECONDS", 0.05)
    entered, release = [], threading.Event()

    @app.action
    def job(ctx) -> bool:
        entered.append(1)
        release.wait()
        return True

    async with app:
        command = await under_way(app, job, entered)
        answer = await app.cancel(command.id, interrupt=True)
        release.set()
        assert answer.state == "running"
        await reaches(app, "job", "k", "succeeded")


async def test_a_workflows_steps_are_cut_off_at_any_depth(app):
    job = hanging(app, entered := [])

    @app.workflow
    async def inner(ctx) -> None:
        await asyncio.gather(job.once("a").run(), job.once("b").run())

    @app.workflow
    async def outer(ctx) -> None:
        await inner.once("inner").run()

    async with app:
        command = await under_way(app, outer, entered, 2)
        await app.cancel(command.id, interrupt=True)
        assert [step.code for step in await app.list(action=job)] == ["interrupted"] * 2
        await reaches(app, "outer", "k", "cancelled")


async def test_a_cancel_that_names_another_attempt_changes_nothing(app):
    entered = []

    @app.action
    async def job(ctx) -> None:
        entered.append(ctx.attempt)
        if ctx.attempt == 1:
            raise semel.Retry(after=0)
        await asyncio.Event().wait()

    async with app:
        command = await under_way(app, job, entered, 2)
        version = (await app.command(command.id)).version
        with pytest.raises(semel.Stale, match="is at attempt 2, not 1"):
            await app.cancel(command.id, interrupt=True, attempt=1)
        for wrong in ({"attempt": 0}, {"attempt": "2"}, {"interrupt": "no"}):
            with pytest.raises(semel.InvalidInput, match=next(iter(wrong))):
                await app.cancel(command.id, **wrong)
        assert (await app.command(command.id)).version == version
        assert (await app.cancel(command.id, interrupt=True, attempt=2)).state == "in_doubt"
