"""Secrets stay out of history, logs and errors, whichever failure quotes them."""

from typing import Annotated

import pytest
from pydantic import BeforeValidator, PlainSerializer, SecretStr

import semel
from semel.host import Host
from semel.store.drivers.registry import database_at

KEY = "hunter2-" * 8  # long enough for pydantic to quote only its ends


def expire(value):
    raise ValueError(f"{KEY} has expired")


def quoting(url):
    app = semel.App("shop", url=url)

    @app.action
    async def pay(ctx, key: SecretStr) -> Annotated[str, PlainSerializer(expire)]:
        raise OSError(f"rejected {key.get_secret_value()}")

    return app, pay


async def told(app, caplog):
    async with app:
        await app.drain()
        command = await app.get("pay", "k")
    return f"{command.reason} {command.history} {caplog.text}"


async def test_an_around_that_fails_after_the_handler(sqlite_url, caplog):
    app, pay = quoting(sqlite_url)

    @app.around
    def tidy(ctx):
        try:
            yield
        finally:
            raise RuntimeError("could not tidy")

    await pay.once("k").submit(KEY)
    text = await told(app, caplog)
    assert "could not tidy" in text and "hunter2" not in text


async def test_a_check_whose_result_cannot_be_stored(sqlite_url, caplog):
    app, pay = quoting(sqlite_url)
    pay.check(lambda ctx, key: semel.Happened("receipt"))
    await pay.once("k").submit(KEY)
    text = await told(app, caplog)
    assert "has expired" in text and "hunter2" not in text


async def test_a_check_whose_arguments_no_longer_fit(sqlite_url, caplog):
    older, pay = quoting(sqlite_url)
    await pay.once("k").submit(KEY)
    await told(older, caplog)
    app = semel.App("shop", url=sqlite_url)

    @app.action(name="pay")
    async def pay_more(ctx, key: SecretStr, cents: int): ...

    pay_more.check(lambda ctx, key, cents: None)
    text = await told(app, caplog)
    assert "Field required" in text and "hunter2" not in text


async def test_a_validator_that_turns_down_stored_arguments(sqlite_url, caplog):
    older, pay = quoting(sqlite_url)
    async with older.open(work=False):
        await pay.once("k").submit(KEY)
    app = semel.App("shop", url=sqlite_url)

    # A stored value goes through validators again only if it does not fit its new type.
    @app.action(name="pay")
    async def stricter(
        ctx, key: Annotated[int, BeforeValidator(lambda key: expire(SecretStr(key)))]
    ): ...

    text = await told(app, caplog)
    assert "has expired" in text and "hunter2" not in text


@pytest.mark.parametrize("password", ["hunter,2?x", "hunter,2#x", "a,[hunter]", "12345?x", "1/x"])
def test_a_password_that_is_not_escaped(password):
    with pytest.raises(semel.InvalidInput, match="percent-encode"):
        database_at(f"postgresql://me:{password}@127.0.0.1/shop", Host())


@pytest.mark.parametrize("place", ["127.0.0.1:1,localhost:2/shop", "[::1]:1/shop", "/shop"])
def test_a_label_has_no_password(place):
    url = f"postgresql://me:hunter,2@{place}?user=me@here&password=hunter2"
    assert database_at(url, Host()).label == f"postgresql://{place}"
