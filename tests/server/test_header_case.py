"""An ASGI server may pass header names as the client wrote them."""

import hashlib
import hmac

import httpx

from semel.access import tokens
from semel.inbox import GitHub
from semel.web import create_api


async def test_the_api_and_webhooks_read_names_in_any_case(app):
    effects = []

    @app.action
    async def pay(ctx) -> None:
        effects.append("paid")

    @app.inbox("hub", source=GitHub("hush"))
    async def hub(ctx, message):
        effects.append(message.id)

    api = create_api(app)

    async def server(scope, receive, send):
        scope["headers"] = [(name.title(), value) for name, value in scope["headers"]]
        await api(scope, receive, send)

    signature = hmac.new(b"hush", b"{}", hashlib.sha256).hexdigest()
    signed = {
        "X-Hub-Signature-256": f"sha256={signature}",
        "X-GitHub-Delivery": "d1",
        "X-GitHub-Event": "push",
    }
    transport = httpx.ASGITransport(server)
    async with app, httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
        token = await tokens.create(app._binding.engine, "ann", "caller")
        keyed = {"Authorization": f"Bearer {token}", "Idempotency-Key": "k"}
        for path, headers in [("/api/commands/pay", keyed), ("/inbox/hub", signed)] * 2:
            assert (await http.post(path, content=b"{}", headers=headers)).is_success
        await app.drain()
    assert sorted(effects) == ["d1", "paid"]
