import threading
from datetime import timedelta

import pytest

import semel
from semel import DidNotHappen, Happened
from tests.support.scripted import ends, in_doubt, lost_reply, outcomes, scripted
from tests.support.waiting import eventually, reaches


async def test_a_check_finds_the_effect_by_token_arguments_and_notes(app):
    target = {}

    @app.action
    async def pay(ctx, cents: int) -> int:
        await ctx.note(job="j-7")
        target[ctx.token, "j-7", cents] = 42
        raise OSError("reset")

    @pay.check
    def find(ctx, cents: int):
        return Happened(target[ctx.token, ctx.notes["job"], cents])

    async with app:
        assert await pay.once("k").run(cents=5) == 42
        assert outcomes(await app.get(pay, "k")) == ["happened"]


async def test_a_thing_that_the_target_lists_only_later_is_adopted(app):
    pay, target = scripted(app, lost_reply())
    listed = []

    @pay.check
    async def find(ctx, cents):
        return Happened(listed[0]) if listed else DidNotHappen()

    async with app:
        await in_doubt(pay)
        listed.append("adopted")
        await reaches(app, pay, "k", "succeeded")
        assert await pay.once("k").run() == "adopted"
    assert len(target.calls) == 1


async def test_absence_counts_once_its_waiting_time_has_passed(app):
    pay, target = scripted(app, OSError("never arrived"))
    pay.check(trust_absence_after="300ms")(lambda ctx, cents: DidNotHappen())
    async with app:
        await pay.once("k").submit()
        command = await reaches(app, pay, "k", "succeeded")
    first, second = command.attempts
    assert second.began_at - first.ended_at >= timedelta(seconds=0.299)
    assert (outcomes(command), target.calls) == (["nothing", "happened"], [command.token] * 2)


async def test_absence_fails_a_command_that_may_not_try_again(app):
    pay, target = scripted(app, semel.Unknown("cut off"))
    pay.check(trust_absence_after=0)(lambda ctx, cents: DidNotHappen())
    async with app:
        assert "found no effect" in (await ends(semel.Failed, pay)).reason
    assert len(target.calls) == 1


async def test_answers_that_settle_nothing(app):
    unsettling = {
        "none": (0, lambda ctx, cents: None),
        "raises": (0, lambda ctx, cents: 1 / 0),
        "false is no verdict": (0, lambda ctx, cents: False),
        "too soon": (60, lambda ctx, cents: DidNotHappen()),
        "never trusted": (None, lambda ctx, cents: DidNotHappen()),
    }
    async with app:
        for name, (trust, check) in unsettling.items():
            pay, target = scripted(app, lost_reply(), name=name)
            pay.check(trust_absence_after=trust)(check)
            assert (await in_doubt(pay)).history[-1].event == "checked"
            assert len(target.calls) == 1


async def test_absence_never_counts_while_the_handler_lives(app):
    release, started, effects = threading.Event(), [], []

    @app.action(timeout=0.3)
    def slow(ctx) -> str:
        started.append(ctx.attempt)
        release.wait(60)
        effects.append(ctx.attempt)
        return "late"

    slow.check(trust_absence_after=0)(lambda ctx: None if effects else DidNotHappen())
    async with app:
        await slow.once("k").submit()
        await eventually(lambda: started)
        await in_doubt(slow)
        release.set()
        assert (await reaches(app, slow, "k", "succeeded")).result == "late"
    assert len(effects) == len(started) == 1


async def test_a_check_that_gives_no_result_settles_it_without_one(app):
    pay, _ = scripted(app, lost_reply())
    pay.check(lambda ctx, cents: Happened())
    async with app:
        assert (await ends(semel.ResultUnavailable, pay)).state == "succeeded"


def test_a_check_must_take_the_handlers_parameters():
    pay, _ = scripted(semel.App("shop"))
    with pytest.raises(semel.InvalidInput, match=r"must take \(ctx, cents\)"):
        pay.check(lambda ctx: None)
