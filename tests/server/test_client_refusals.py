"""The client never says that nothing happened when something may have."""

import contextlib
import json

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

import semel
from semel.client.remote import RemoteCommand
from semel.web.api.commands import command_body
from semel.web.api.wire import json_response


@contextlib.asynccontextmanager
async def behind_gateway(api, statuses):
    """A stand-in for a gateway. It passes requests on, and answers some with its own status."""

    async def relay(request):
        status = statuses.pop(0) if statuses else None
        if status == 404:  # it has no route while a deploy is under way
            return web.Response(status=404, text="404 page not found")
        headers = {n: v for n, v in request.headers.items() if n != "Prefer"}
        async with httpx.AsyncClient(base_url=api.url) as http:
            answer = await http.request(
                request.method, request.path_qs, headers=headers, content=await request.read()
            )
        return web.Response(status=status or answer.status_code, body=answer.content)

    async with RawTestServer(relay) as gateway:
        with semel.Client(str(gateway.make_url("")), token=api.tokens["operator"]) as client:
            yield client


@pytest.mark.parametrize("statuses", [[502, 404], [None, 404]], ids=["repeat", "wait"])
async def test_a_gateways_refusal_is_no_word_on_an_accepted_command(api, shop, statuses):
    async with behind_gateway(api, list(statuses)) as client:
        call = client.once("payout", "k", delay=0.2)
        assert await call.run(account="A", cents=1) == "A:1"
    assert shop.effects == {"k": 1}


async def test_a_refusal_of_the_first_try_is_final(api, shop):
    async with behind_gateway(api, [404]) as client:
        with pytest.raises(semel.InvalidInput, match="404"):
            await client.once("payout", "k").run(account="A", cents=1)
    assert await shop.app.get("payout", "k") is None


async def test_a_cancelled_workflow_does_not_disown_its_children(sqlite_url):
    app = semel.App("shop", url=sqlite_url)

    @app.workflow
    async def order(ctx) -> None:
        pass

    async with app:
        submitted = await order.once("k", delay="1h").submit()
        local = await app.cancel(submitted.id)
    remote = RemoteCommand(json.loads(json_response(command_body(local)).body))
    assert str(semel.Cancelled(remote)) == str(semel.Cancelled(local))
    assert "what its children did stands" in str(semel.Cancelled(remote))
