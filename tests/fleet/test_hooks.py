"""A hook is an idempotent command, accepted in the transaction of the change."""

import pytest

import semel
from tests.support.waiting import eventually, reaches


def declare_pay(app, **options):
    @app.action(**options)
    async def pay(ctx, then: str = "return") -> int:
        if then == "lose":
            raise ConnectionResetError
        if then == "refuse":
            raise semel.Refused("closed", code="closed")
        return 42

    return pay


async def test_hooks_hear_their_action_and_states_once_each(app):
    pay, other = declare_pay(app), declare_pay(app, name="other")
    ended, doubted = [], []

    @pay.on("succeeded", "failed")
    async def record_end(ctx, command):
        ended.append((command.key, command.state, command.result, command.code))

    @app.on("in_doubt")
    def page(ctx, command):
        doubted.append((command.action, command.args))

    async with app:
        for action in (pay, other, pay):
            for then in ("return", "refuse", "lose"):
                await action.once(then).submit(then=then)
            await app.drain()
    assert sorted(ended) == [
        ("refuse", "failed", None, "closed"),
        ("return", "succeeded", 42, None),
    ]
    assert doubted == [("pay", {"then": "lose"}), ("other", {"then": "lose"})]


async def test_the_hook_is_on_disk_when_the_caller_hears_the_result(app):
    pay, heard = declare_pay(app), []

    @pay.on("succeeded")
    async def thank(ctx, command):
        heard.append(command.key)

    async with app:
        await app.pause("hook:thank")
        await pay.once("k").run()
        assert [hook.state for hook in await app.list(action="hook:thank")] == ["pending"]
        await app.resume("hook:thank")
        await app.drain()
    assert heard == ["k"]


async def test_a_hook_that_raises_is_repeated_with_one_token_and_fires_no_hook(app):
    pay, tokens, heard = declare_pay(app), [], []

    @pay.on("succeeded")
    async def flaky(ctx, command):
        tokens.append(ctx.token)
        if ctx.attempt == 1:
            raise ConnectionResetError

    @app.on("succeeded", "failed", "in_doubt")
    async def everything(ctx, command):
        heard.append(command.action)

    async with app:
        assert await pay.once("k").run() == 42
        await eventually(lambda: app.list(action="hook:flaky", state="succeeded"))
        await app.drain()
    assert (len(tokens), len(set(tokens)), heard) == (2, 1, ["pay"])


async def test_a_decision_made_without_the_code_fires_hooks(app, url):
    pay, heard = declare_pay(app), []

    @pay.on("succeeded", "cancelled")
    async def tell(ctx, command):
        heard.append((command.key, command.state, command.result))

    async with app:
        later = await pay.once("later", delay="1h").submit()
        await pay.once("lost").submit(then="lose")
        lost = await reaches(app, pay, "lost", "in_doubt")
    async with semel.App("shop", url=url).open(work=False) as operator:
        await operator.resolve(lost.id, semel.Happened(7))
        await operator.cancel(later.id)
    async with app:
        await app.drain()
    assert sorted(heard) == [("later", "cancelled", None), ("lost", "succeeded", 7)]


async def test_a_worker_that_was_running_before_the_subscription_fires_it(app, url):
    pay, heard = declare_pay(app), []
    listener = semel.App("shop", url=url)

    @listener.on("succeeded")
    async def tell(ctx, command):
        heard.append(command.key)

    async with app:
        await pay.once("before").run()
        async with listener:
            await pay.once("after").run()
            await listener.drain()
    assert heard == ["after"]


async def test_a_late_hook_sees_the_state_that_fired_it(app):
    pay, heard = declare_pay(app, approval=True), []

    @pay.on("held", "in_doubt", "succeeded")
    async def tell(ctx, command):
        heard.append((command.version, command.state, command.result))

    async with app:
        await app.pause("hook:tell")
        command = await pay.once("k").submit(then="lose")
        await app.approve(command.id)
        await app.wait(command.id)
        await app.resolve(command.id, semel.Happened(7))
        await app.resume("hook:tell")
        await app.drain()
    story = [(state, result) for _, state, result in sorted(heard)]
    assert story == [("held", None), ("in_doubt", None), ("succeeded", 7)]


async def test_failing_again_after_a_retry_fires_again(app):
    pay, versions = declare_pay(app), []

    @pay.on("failed")
    async def tell(ctx, command):
        versions.append(command.version)

    async with app:
        command = await pay.once("k").submit(then="refuse")
        await app.drain()
        await app.retry(command.id)
        await app.drain()
    assert len(versions) == len(set(versions)) == 2


async def test_a_hook_removed_from_the_code_is_no_longer_fired(app, url):
    @declare_pay(app).on("succeeded")
    async def tell(ctx, command): ...

    async with app:
        pass
    newer = semel.App("shop", url=url)
    pay = declare_pay(newer)
    async with newer:
        await pay.once("k").run()
        assert [command.action for command in await newer.list()] == ["pay"]


async def test_old_code_that_starts_while_new_code_is_opening_drops_no_hook(url):
    async def while_an_old_worker_starts():
        async with semel.App("shop", url=url):
            pass
        yield

    app = semel.App("shop", url=url, lifespan=while_an_old_worker_starts)
    pay, heard = declare_pay(app), []

    @app.on("succeeded")
    async def tell(ctx, command):
        heard.append(command.key)

    async with app:
        await pay.once("k").run()
        await app.drain()
    assert heard == ["k"]


@pytest.mark.parametrize("states", [(), ("running",), ("done",)])
def test_a_state_that_cannot_be_hooked_is_refused(states):
    with pytest.raises(semel.InvalidInput, match="succeeded, failed"):
        semel.App("shop").on(*states)
