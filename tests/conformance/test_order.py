"""Commands that are accepted by different statements keep the order in which they were given."""

from pydantic import SecretStr

import semel


async def test_a_batch_in_which_only_some_have_a_secret_starts_in_its_order(url):
    app, started = semel.App("shop", url=url, concurrency=1), []
    items = {f"k{n}": {"n": n} | ({} if n % 2 else {"pin": "1234"}) for n in range(6)}

    @app.action()
    async def pay(ctx, n: int, pin: SecretStr | None = None) -> None:
        started.append(n)

    async with app:
        await app.submit_many("pay", items)
        await app.drain()
        assert [command.key for command in await app.list()] == list(items)
    assert started == list(range(6))
