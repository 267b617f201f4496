import hmac
import time

import pytest

import semel
from semel.inbox import Slack, TelegramPolling
from tests.inbox.support import TOKEN, BotApi, client_of
from tests.support.waiting import eventually


def app_with(url, source):
    app = semel.App("shop", url=url)

    @app.inbox("chat", source=source)
    async def chat(ctx, message): ...

    return app


async def test_a_challenge_with_half_a_surrogate_pair_is_no_crash(sqlite_url):
    body, now = rb'{"type": "url_verification", "challenge": "a\ud800"}', int(time.time())
    signature = hmac.digest(b"secret", b"v0:%d:%b" % (now, body), "sha256").hex()
    headers = {"x-slack-request-timestamp": str(now), "x-slack-signature": f"v0={signature}"}
    client = client_of(app_with(sqlite_url, Slack("secret")))
    assert (await client.post("/inbox/chat", content=body, headers=headers)).status_code == 200


async def test_a_refusal_that_quotes_the_path_does_not_log_the_token(sqlite_url, caplog):
    async with BotApi() as api:
        api.refusal = {"ok": False, "error_code": 404, "description": f"no /bot{TOKEN}/getUpdates"}
        async with app_with(sqlite_url, TelegramPolling(TOKEN, base_url=api.url)):
            await eventually(lambda: "cannot receive" in caplog.text)
    assert TOKEN.partition(":")[2] not in caplog.text


@pytest.mark.parametrize(
    "settings", [{"token": '"1:sesame"'}, {"token": "1:sesame", "base_url": "127.0.0.1:8081"}]
)
def test_a_pollers_bad_settings_are_named_at_once_without_the_token(settings):
    with pytest.raises(semel.InvalidInput, match="TelegramPolling: ") as refusal:
        TelegramPolling(**settings)
    assert "sesame" not in str(refusal.value)
