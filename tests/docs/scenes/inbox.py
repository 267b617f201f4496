import hmac
import os

import semel.web
from semel.inbox import Stripe
from tests.docs.stand_ins import client_of
from tests.inbox.support import SECRET, deliver


async def play(page):
    os.environ["WEBHOOK_SECRET"] = SECRET
    page.give(Stripe=Stripe, secret=SECRET)
    await page.run()
    app, heard = page.app, []

    @app.inbox("shop", source=page.Shop("secret"))
    async def own(ctx, message):
        heard.append(message.id)

    async with app, client_of(semel.web.create_api(app)) as client:
        for _ in range(2):
            assert (await deliver(client, "msg_1", data={"email": "a@example.com"})).is_success
        for secret, status in ((b"secret", 200), (b"wrong", 401)):
            headers = {
                "x-event-id": "e1",
                "x-signature": hmac.digest(secret, b"{}", "sha256").hex(),
            }
            answer = await client.post("/inbox/shop", content=b"{}", headers=headers)
            assert answer.status_code == status
        await app.drain()
        (reply,) = await app.list(action="send_receipt", state="succeeded")
    assert reply.key == "inbox:billing/msg_1/receipt" and heard == ["e1"]
