import asyncio
import threading

import pytest
from click.testing import CliRunner

import semel
from semel.cli import main
from semel.testing import crash_test
from tests.support.waiting import eventually, reaches


def chat(app, sent, lost, **options):
    """The first `lost` replies of the target never arrive."""

    @app.action(**{"doubt": "resend", "backoff": 0, **options})
    async def say(ctx) -> int:
        sent.append(ctx.token)
        if len(sent) <= lost:
            raise TimeoutError
        return len(sent)

    return say


async def test_an_unknown_attempt_is_sent_again_and_the_command_says_so(app):
    say = chat(app, sent := [], lost=1)
    async with app:
        assert await say.once("k").run() == 2
        assert await say.once("k").run() == 2
        command = await app.get(say, "k")
        assert sent == [command.token] * 2 and command.resent and not command.conflict
        assert "may have acted twice" in command.reason
        assert [attempt.outcome for attempt in command.attempts] == ["unknown", "happened"]
        assert [line.attempt for line in command.history if line.event == "resent"] == [2]

        await say.once("plain").run()
        plain = await app.get(say, "plain")
        assert (plain.resent, plain.reason) == (False, None)


async def test_it_stays_in_doubt_once_its_attempts_are_spent(app):
    say = chat(app, sent := [], lost=9, max_attempts=3)
    async with app:
        with pytest.raises(semel.InDoubt) as doubt:
            await say.once("k").run()
        assert len(sent) == 3 and doubt.value.command.resent
        absent = await app.resolve(doubt.value.command.id, semel.DidNotHappen())
        assert (absent.state, absent.resent) == ("failed", False)


@pytest.mark.parametrize(
    ("verdict", "trust", "sends", "resent"),
    [
        (semel.Happened(7), 0, 1, False),
        (semel.DidNotHappen(), 0.05, 2, False),
        (semel.DidNotHappen(), None, 2, True),
        (None, 0, 2, True),
        (OSError("the listing is down"), 0, 2, True),
    ],
)
async def test_the_check_is_asked_first(sqlite_url, verdict, trust, sends, resent):
    app, asked_after = semel.App("shop", url=sqlite_url), set()
    say = chat(app, sent := [], lost=1)

    @say.check(trust_absence_after=trust)
    async def look(ctx):
        asked_after.add(len(sent))
        if isinstance(verdict, Exception):
            raise verdict
        return verdict

    async with app:
        await say.once("k").submit()
        command = await reaches(app, say, "k", "succeeded")
        assert (asked_after, len(sent), command.resent) == ({1}, sends, resent)


@pytest.mark.parametrize("last", [semel.Unknown("handed over"), semel.Refused("blocked")])
async def test_a_stop_ends_it_and_clears_no_doubt(sqlite_url, last):
    app, errors = semel.App("shop", url=sqlite_url), [TimeoutError(), last]

    @app.action(doubt="resend", backoff=0)
    async def say(ctx) -> None:
        raise errors.pop(0)

    async with app:
        with pytest.raises(semel.InDoubt) as doubt:
            await say.once("k").run()
        assert len(doubt.value.command.attempts) == 2
        assert doubt.value.command.resent == isinstance(last, semel.Unknown)


async def test_a_resend_that_turns_out_late_to_have_done_nothing_does_not_end_it(sqlite_url):
    app, sent, release = semel.App("shop", url=sqlite_url), [], threading.Event()

    @app.action(doubt="resend", backoff=0, timeout=0.2, max_attempts=100)
    def say(ctx) -> None:
        sent.append(ctx.attempt)
        if len(sent) == 1:
            raise TimeoutError
        if len(sent) == 2:
            release.wait()
            raise semel.Retry

    async def both_are_unknown():
        return len(sent) == 2 and (await app.get(say, "k")).state == "pending"

    async with app:
        await say.once("k").submit()
        await eventually(both_are_unknown)
        release.set()
        assert (await reaches(app, say, "k", "succeeded")).resent


async def test_each_resend_is_charged_to_the_budget(app):
    app.budget("texts", cap=2)
    say = chat(app, sent := [], lost=9, cost={"texts": 1})
    async with app:
        with pytest.raises(semel.InDoubt):
            await say.once("k").run()
        assert len(sent) == 2


async def test_a_deploy_that_drops_the_option_sends_nothing_again(url):
    old, new, sent = semel.App("shop", url=url), semel.App("shop", url=url), []
    say = chat(old, sent, lost=9, backoff=3600)
    chat(new, sent, lost=9, doubt="hold")

    async def waiting_to_resend():
        command = await old.get(say, "k")
        return command if command.attempts and command.state == "pending" else None

    async with old:
        await say.once("k").submit()
        command = await eventually(waiting_to_resend)
    async with new:
        await new.retry(command.id)  # which only lifts the backoff
        doubt = await reaches(new, "say", "k", "in_doubt")
        assert len(sent) == 1 and "no longer declared to resend" in doubt.reason


async def test_a_restored_backlog_is_left_to_a_person(sqlite_url):
    app = semel.App("shop", url=sqlite_url)
    say = chat(app, sent := [], lost=0)
    async with app.open(work=False):
        await say.once("k").submit()
    done = await asyncio.to_thread(CliRunner().invoke, main, ["restored", "--url", sqlite_url])
    assert done.exit_code == 0, done.output
    async with app:
        await app.drain()
        assert ((await app.get(say, "k")).state, sent) == ("in_doubt", [])


async def test_a_crash_test_allows_the_repeats_that_were_asked_for():
    sent = []

    @semel.App("shop").action(doubt="resend")
    async def say(ctx) -> None:
        await asyncio.sleep(0)
        sent.append(ctx.attempt)
        await asyncio.sleep(0)

    report = await crash_test(say, effects=lambda: len(sent))
    assert 2 in sent and not report.in_doubt
