import asyncio
import threading

import pytest

import semel
from semel import DidNotHappen, Happened, Refused, Retry
from tests.support.scripted import ends, in_doubt, lost_reply, outcomes, scripted
from tests.support.waiting import eventually, reaches


async def test_resolving_as_happened_gives_repeats_that_result(app):
    pay, target = scripted(app, lost_reply())
    async with app:
        command = await in_doubt(pay)
        with pytest.raises(semel.Stale):
            await app.resolve(command.id, Happened("r"), version=command.version - 1)
        with pytest.raises(semel.InvalidInput, match="result of pay"):
            await app.resolve(command.id, Happened(7))
        by = {"actor": "operator", "note": "on the statement", "version": command.version}
        settled = await app.resolve(command.id, Happened("r"), **by)
        assert await pay.once("k").run() == "r"
        with pytest.raises(semel.InvalidInput, match="succeeded"):
            await app.resolve(command.id, DidNotHappen())
        for decide in (app.retry, app.cancel, app.approve):
            with pytest.raises(semel.InvalidInput, match="succeeded"):
                await decide(command.id)
            with pytest.raises(semel.InvalidInput, match="no command"):
                await decide("no such id")
    story = [(line.event, line.actor, line.text) for line in settled.history]
    assert ("resolved", "operator", "on the statement") in story
    assert settled.version > command.version and len(target.calls) == 1


async def test_resolving_as_absent_fails_it_until_it_is_retried(app):
    pay, target = scripted(app, OSError("never arrived"))
    async with app:
        command = await in_doubt(pay)
        assert (await app.resolve(command.id, DidNotHappen())).state == "failed"
        await ends(semel.Failed, pay)
        await app.retry(command.id)
        assert await pay.once("k").run() == "receipt-1"
    assert target.calls == [command.token] * 2


async def test_force_needs_the_version_and_buys_one_attempt(app):
    pay, target = scripted(app, lost_reply(), Retry("busy"), Refused("no"))
    async with app:
        command = await in_doubt(pay)
        for half in ({}, {"force": True}, {"version": command.version}):
            with pytest.raises(semel.InvalidInput, match="could act twice"):
                await app.retry(command.id, **half)
        with pytest.raises(semel.InvalidInput, match="cannot be corrected"):
            await app.retry(command.id, force=True, version=command.version, args={"cents": 2})
        for attempts in (2, 3):
            await app.retry(command.id, force=True, version=command.version)
            with pytest.raises(semel.Stale):  # a double click
                await app.retry(command.id, force=True, version=command.version)
            command = await in_doubt(pay)
            assert target.calls == [command.token] * attempts
    assert outcomes(command) == ["unknown", "nothing", "nothing"]


async def test_the_token_changes_only_after_a_refusal_that_was_never_in_doubt(app):
    stories = {
        "refused": ([Refused()], 2),
        "exhausted": ([Retry(), Retry(), Retry()], 1),
        "doubted then refused": ([OSError(), Refused()], 1),
    }
    async with app:
        for name, (steps, tokens) in stories.items():
            pay, target = scripted(app, *steps, name=name, max_attempts=2)
            pay.check(trust_absence_after=0)(lambda ctx, cents: DidNotHappen())
            await app.retry((await ends(semel.Failed, pay)).id)
            await pay.once("k").run()
            assert (name, len(set(target.calls)), target.effects) == (name, tokens, [1])


async def test_corrected_arguments_get_a_new_token_and_become_the_ones_compared(app):
    pay, target = scripted(app, Retry(), max_attempts=1)
    async with app:
        command = await ends(semel.Failed, pay, cents=5)
        with pytest.raises(semel.InvalidInput, match="cents"):
            await app.retry(command.id, args={"cents": "many"})
        await app.retry(command.id, args={"cents": 6})
        assert await pay.once("k").run(cents=6) == "receipt-1"
        with pytest.raises(semel.KeyConflict):
            await pay.once("k").run(cents=5)
    assert (target.effects, len(set(target.calls))) == ([6], 2)


async def test_a_cancel_is_final_and_clears_no_doubt(app):
    pay, target = scripted(app, lost_reply())
    async with app:
        doubtful = await app.cancel((await in_doubt(pay)).id)
        waiting = await app.cancel((await pay.once("later", delay="1h").submit()).id)
        assert (doubtful.state, waiting.state) == ("in_doubt", "cancelled")
        for command in (doubtful, waiting):
            with pytest.raises(semel.InvalidInput, match="final"):
                await app.retry(command.id, force=True, version=command.version)
        await ends(semel.Cancelled, pay, "later")
        assert (await app.resolve(doubtful.id, DidNotHappen())).state == "cancelled"
    assert len(target.calls) == 1


async def test_a_cancel_never_interrupts_an_effect(app):
    started = asyncio.Event()

    @app.action
    async def pay(ctx) -> str:
        started.set()
        await eventually(lambda: ctx.stop_requested)
        return "paid"

    async with app:
        command = await pay.once("k").submit()
        await started.wait()
        assert (await app.cancel(command.id)).state == "running"
        assert await pay.once("k").run() == "paid"


async def test_a_command_is_held_until_approved_and_again_once_corrected(app):
    pay, target = scripted(app, Refused("too much"), approval=True)
    async with app:
        with pytest.raises(semel.StillRunning) as caught:
            await pay.once("k", wait=0).run(cents=9)
        command = caught.value.command
        assert (await app.retry(command.id)).state == command.state == "held"
        await app.drain()
        assert target.calls == []
        await app.approve(command.id, actor="finance")
        await ends(semel.Failed, pay, cents=9)
        assert (await app.retry(command.id, args={"cents": 5})).state == "held"
        await app.approve(command.id)
        await pay.once("k").run(cents=5)
    assert target.effects == [5]


async def test_a_late_result_overrules_a_person_and_is_reported_as_a_conflict(app):
    release, started = threading.Event(), []

    @app.action(timeout=0.3)
    def slow(ctx) -> str:
        started.append(ctx.attempt)
        release.wait(60)
        return "late"

    async with app:
        command = await slow.once("k").submit()
        await eventually(lambda: started)
        await in_doubt(slow)
        await app.resolve(command.id, DidNotHappen())
        await app.retry(command.id)
        release.set()
        command = await reaches(app, slow, "k", "succeeded")
        assert (command.result, command.conflict, len(started)) == ("late", True, 1)
        assert {"resolved", "conflict"} <= {line.event for line in command.history}
        seen = await app.resolve(command.id, Happened("other"))
        assert (seen.result, seen.conflict) == ("late", False)
