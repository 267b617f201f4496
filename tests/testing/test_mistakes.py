"""What `crash_test` must catch, and what it must say."""

import asyncio
import contextlib
import uuid

import pytest

import semel
from semel.testing import crash_test, crash_test_sync


async def complaint(action, bank, **options):
    with pytest.raises(AssertionError) as caught:
        await crash_test(action, effects=bank.count, **options)
    return " ".join(str(caught.value).split())


async def test_an_action_wrongly_declared_idempotent(app, bank):
    @app.action(idempotent=True)
    async def payout(ctx):
        await bank.send(ctx.token)

    text = await complaint(payout, bank)
    assert "payout went wrong at 3 of 7 points" in text
    assert "A duplicate: payout had 2 effects, where a run with no fault has 1 effect" in text
    assert "a crash in payout, after the handler ends, before its outcome is recorded" in text
    assert "attempt 1: the target saw 1 effect; the ledger says unknown" in text
    assert "payout is declared idempotent, but the target acted on the repeat" in text


def test_home_made_deduplication_is_caught_between_its_two_lines(app, bank):
    done = {}

    @app.action(idempotent=True)
    def payout(ctx):
        if ctx.token not in done:
            bank.transfers.append(ctx.token)
            done[ctx.token] = True

    with pytest.raises(AssertionError, match="at 1 of") as caught:
        crash_test_sync(payout, effects=bank.count, lost_reply=())
    caught.match(r"Cause: a crash in payout, just before .*test_mistakes.py:\d+ `done\[ctx.token")


@pytest.mark.parametrize(
    ("max_attempts", "harm"),
    [(5, "A duplicate: payout had 2"), (1, "A lie: the ledger says that attempt 1 of payout did")],
)
async def test_a_check_that_wrongly_says_no(app, bank, max_attempts, harm):
    payout = app.action(name="payout", max_attempts=max_attempts)(lambda ctx: bank.pay(ctx.token))
    payout.check(trust_absence_after="2h")(lambda ctx: bank.find(ctx.key))
    text = await complaint(payout, bank, lost_reply=())
    assert harm in text and "The check of payout said DidNotHappen" in text


async def test_a_check_that_wrongly_says_yes(app, bank):
    payout = app.action(name="payout")(lambda ctx: bank.pay(ctx.token))
    payout.check(lambda ctx: semel.Happened() if bank.transfers else semel.DidNotHappen())
    text = await complaint(payout, bank, lost_reply=())
    assert "A lie: payout succeeded with no effect" in text
    assert "Cause: a crash in payout, before the handler starts" in text
    assert "The check of payout said Happened" in text and "pass reset=" in text


async def test_a_check_that_relies_on_a_note_made_after_the_effect(app, bank):
    async def pay(ctx):
        await ctx.note(receipt=bank.pay(ctx.token))

    @app.action
    async def payout(ctx):
        await pay(ctx)

    payout.check(lambda ctx: semel.Happened() if ctx.notes else semel.DidNotHappen())
    text = await complaint(payout, bank, lost_reply=())
    assert "Cause: a crash in payout, before its note is recorded" in text


async def test_a_retry_raised_after_the_effect(app, bank):
    @app.action
    async def payout(ctx):
        await bank.send(ctx.token)
        if ctx.attempt == 1:
            raise semel.Retry("no confirmation yet")

    text = await complaint(payout, bank)
    assert "payout went wrong with no fault at all. A duplicate" in text
    assert "the target saw 1 effect; the ledger says nothing (no confirmation yet)" in text
    assert "payout said that it had done nothing, after its effect" in text


async def test_a_retry_that_only_a_lost_reply_brings_out_even_in_a_helper(app, bank):
    async def pay(reference):
        try:
            await bank.send(reference)
        except TimeoutError:
            raise semel.Retry("the bank is slow") from None

    @app.action
    async def payout(ctx):
        await pay(ctx.token)

    text = await complaint(payout, bank)
    assert "Cause: a lost reply in payout: TimeoutError after the effect, at" in text
    assert "`await bank.send(reference)`" in text and "had done nothing, after its effect" in text


@pytest.mark.parametrize("how", ["thread", "gather", "with", "built in", "comprehension"])
async def test_a_reply_is_lost_however_the_call_is_made(app, bank, how):
    @contextlib.asynccontextmanager
    async def posting(reference):
        yield await bank.send(reference)

    async def in_a_thread(ctx):
        await asyncio.get_running_loop().run_in_executor(None, bank.pay, ctx.token)

    async def gathered(ctx):
        await asyncio.gather(bank.send(ctx.token))

    async def in_a_block(ctx):
        async with posting(ctx.token):
            pass

    handler = {
        "thread": in_a_thread,
        "gather": gathered,
        "with": in_a_block,
        "built in": lambda ctx: bank.transfers.append(ctx.token),
        "comprehension": lambda ctx: [bank.pay(token) for token in [ctx.token]],
    }[how]
    payout = app.action(name="payout", retry_on=TimeoutError, max_attempts=1)(handler)
    assert "Cause: a lost reply" in await complaint(payout, bank, lost_reply=[TimeoutError])


async def test_a_well_known_clients_timeout_is_tried_unasked(app, bank):
    import httpx  # at the top, it would add its exceptions to every test here

    payout = app.action(name="payout", retry_on=httpx.TimeoutException)(
        lambda ctx: bank.pay(ctx.token)
    )
    assert "ReadTimeout after the effect" in await complaint(payout, bank)


async def test_an_effect_that_is_repeated_without_end_is_a_duplicate(app, bank):
    @app.action
    def payout(ctx):
        bank.pay(ctx.token)
        raise semel.Retry("no confirmation yet", after="1m")

    assert "A duplicate: payout had 6 effects" in await complaint(payout, bank)


async def test_the_clients_own_exception_under_refuse_on(app, bank):
    class BankError(Exception):
        def __init__(self, status):
            super().__init__(status)

    payout = app.action(name="payout", refuse_on=BankError)(lambda ctx: bank.pay(ctx.token))
    text = await complaint(payout, bank, lost_reply=[BankError(504)])
    assert "A lie" in text and "BankError after the effect" in text and ": failed" in text


async def test_an_effect_outside_the_irreversible_block(app, bank):
    @app.action(prepares=True)
    async def payout(ctx):
        await bank.send(ctx.token)
        async with ctx.irreversible():
            pass

    assert "Move the effect inside that block" in await complaint(payout, bank, lost_reply=())


async def test_a_swallowed_failure(app, bank):
    @app.action
    def payout(ctx):
        with contextlib.suppress(TimeoutError):
            bank.pay(ctx.token)

    text = await complaint(payout, bank)
    assert "Cause: a lost request" in text and "must not swallow a failure" in text


async def test_a_handler_that_sends_again_by_itself(app, bank):
    @app.action
    def payout(ctx):
        for _ in range(2):
            with contextlib.suppress(TimeoutError):
                return bank.pay(ctx.token)

    assert "acted more than once in one attempt" in await complaint(payout, bank)


async def test_a_hook_that_is_not_idempotent(app, bank):
    payout = app.action(name="payout", idempotent=True)(lambda ctx: None)

    @payout.on("succeeded")
    def tell(ctx, command):
        bank.pay(command.key)

    text = await complaint(payout, bank, lost_reply=())
    assert "A duplicate: hook:tell" in text and "A hook may run more than once" in text


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("own effect", "A duplicate: the target saw 3 effects, where a run with no fault has 2"),
        ("random key", "a child needs the same key in every pass"),
        ("random argument", "was already used with a different note"),
    ],
)
async def test_a_workflow_that_cannot_run_twice(app, bank, mistake, said):
    @app.action(idempotent=True)
    async def payout(ctx, note: str):
        bank.pay(ctx.token, dedupe=True)

    @app.workflow
    async def refund(ctx):
        key = uuid.uuid4().hex if mistake == "random key" else ctx.child_key("pay")
        await payout.once(key).run(uuid.uuid4().hex if mistake == "random argument" else "")
        mistake == "own effect" and bank.pay("fee")

    assert said in await complaint(refund, bank, lost_reply=())


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"effects": lambda: 0}, "effects counted nothing"),
        ({"effects": list}, "must return a whole number"),
        ({"effects": 3}, "effects must be a plain function"),
        ({"reset": []}, "reset must be a function"),
        ({"key": "k"}, "needs reset="),
        ({"args": ["A-7"]}, "args maps"),
        ({"args": {"cents": 1}}, "cents: Extra inputs"),
        ({"lost_reply": TimeoutError}, "lost_reply must list"),
        ({"lost_reply": [UnicodeDecodeError]}, "need only a message"),
        ({"action": len}, "takes an action or a workflow"),
        ({}, "had 1 effect in one run and no effect in the next.*pass reset="),
    ],
)
async def test_a_test_that_would_prove_nothing_is_refused(app, bank, options, said):
    payout = app.action(name="payout")(lambda ctx: bank.pay("always the same", dedupe=True))
    with pytest.raises(semel.InvalidInput, match=said):
        await crash_test(**{"action": payout, "effects": bank.count, **options})


async def test_endless_retries_and_too_many_points_are_refused(app, bank, monkeypatch):
    monkeypatch.setattr("semel.testing.trials.MOST_STEPS", 5)
    monkeypatch.setattr("semel.testing.crashes.MOST_POINTS", 2)

    @app.action
    async def payout(ctx, busy: bool):
        if busy:
            raise semel.Retry("busy", after=1)
        bank.pay(ctx.token)

    with pytest.raises(semel.InvalidInput, match="has not settled after 5 moves"):
        await crash_test(payout, {"busy": True}, effects=bank.count)
    with pytest.raises(semel.InvalidInput, match="over the limit of 2"):
        await crash_test(payout, {"busy": False}, effects=bank.count)


async def test_points_that_are_never_reached_again_are_not_counted_as_tested(app, bank):
    @app.action
    def payout(ctx):
        if bank.count() < 2:
            ctx.note_sync(early=True)
        bank.pay(ctx.token)

    with pytest.warns(UserWarning, match="3 of its points were not tested"):
        report = await crash_test(payout, effects=bank.count, lost_reply=())
    assert not any("note" in point for point in report.points)
