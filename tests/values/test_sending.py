"""A client that does not know an annotation never has a model converted a second time."""

import pytest

import semel
from tests.values.support import Charge, Echo, Euros, Money

REFUSED = "the server would validate it into another value"


async def test_arguments_by_name_and_corrections(app, served):
    echo, plain = Echo(app, list[Charge]), Echo(app, Money, "plain")
    async with served(app) as api, semel.Client(api.url, token=api.tokens["operator"]) as client:
        with pytest.raises(semel.InvalidInput, match=f"value.0: {REFUSED}"):
            await client.once("echo", "k").run(value=[Charge(cents=1000)])
        command = await echo.refused([Charge(cents=1)])
        with pytest.raises(semel.InvalidInput, match=REFUSED):
            await client.retry(command, args={"value": [Charge(cents=1000)]})
        await client.retry(command, args={"value": [{"cents": 1000}]})
        assert (await echo.after(command))[0].cents == 1030
        await client.once("plain", "k").run(value=Money(amount=5))
    assert len(echo.seen) == 1 and plain.seen == [Money(amount=5)]


@pytest.mark.parametrize("how", ["resolve", "report"])
async def test_results(app, served, how):
    @app.action
    async def quote(ctx) -> Euros:
        raise semel.Unknown("handed over")

    async with served(app) as api, semel.Client(api.url, token=api.tokens["operator"]) as client:
        doubt = await app.wait((await quote.once("k").submit()).id, timeout=60)
        settle, name = getattr(client, how), doubt.id if how == "resolve" else doubt.token
        with pytest.raises(semel.InvalidInput, match=f"result: {REFUSED}"):
            await settle(name, semel.Happened(Euros(amount=5000)))
        await settle(name, semel.Happened({"amount": 5000}))
        assert (await quote.once("k").run()).amount == 50
