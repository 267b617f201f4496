import hmac
import os
from types import SimpleNamespace

import semel.web
from semel.inbox import Stripe
from tests.docs.stand_ins import client_of
from tests.inbox.support import SECRET, by_topic, deliver


async def play(page):
    os.environ["WEBHOOK_SECRET"] = SECRET
    prompts = []

    async def answer(lines):
        prompts.append(lines)
        return f"re: {lines[-1]}"

    page.give(Stripe=Stripe, secret=SECRET, model=SimpleNamespace(answer=answer))
    await page.run()
    app, heard = page.app, []

    @app.inbox("shop", source=page.Shop("secret"))
    async def own(ctx, message):
        heard.append(message.id)

    @app.action
    async def say(ctx, text: str) -> None: ...

    @app.inbox("chat", source=by_topic())
    async def chat(ctx, message):
        text = await page.compose.once(ctx.child_key("compose")).run(message.json()["text"])
        await say.once(ctx.child_key("say")).run(text)

    async with app, client_of(semel.web.create_api(app)) as client:
        for text in ("hello", "again"):
            await deliver(client, text, inbox="chat", topic="t", text=text)
        for _ in range(2):
            assert (await deliver(client, "msg_1", data={"email": "a@example.com"})).is_success
        for secret, status in ((b"secret", 200), (b"wrong", 401)):
            headers = {
                "x-event-id": "e1",
                "x-signature": hmac.digest(secret, b"{}", "sha256").hex(),
            }
            response = await client.post("/inbox/shop", content=b"{}", headers=headers)
            assert response.status_code == status
        await app.drain()
        (reply,) = await app.list(action="send_receipt", state="succeeded")
    assert reply.key == "inbox:billing/msg_1/receipt" and heard == ["e1"]
    assert prompts == [["hello"], ["hello", "re: hello", "again"]]
