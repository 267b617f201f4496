"""A Telegram bot's updates, pushed or polled. Both give the same ids, so a bot can switch."""

from __future__ import annotations

import asyncio
import json
from typing import TYPE_CHECKING, Any

from semel import extras
from semel.connectors.addresses import TELEGRAM, bot_api
from semel.core.options import checks_options
from semel.core.payload import MASK
from semel.inbox.message import Message, dig
from semel.inbox.source import Headers, Poller, Store, Topic, Webhook
from semel.inbox.webhooks import required, same

if TYPE_CHECKING:
    import aiohttp

_LONG_POLL_SECONDS = 30


def _message_of(update: Any, body: bytes) -> Message:
    update_id = required(update, "update_id")
    event = next((name for name in update if name != "update_id"), None)
    content = update.get(event)
    sender = dig(content, "from", "id") or dig(content, "user", "id")
    chat = dig(content, "chat", "id") or dig(content, "message", "chat", "id")
    return Message(update_id, body, sender, chat, event)


class TelegramWebhook(Webhook):
    """The secret is the `secret_token` given to `setWebhook`."""

    def verify(self, headers: Headers, body: bytes, secret: str) -> bool:
        return same(secret, headers["x-telegram-bot-api-secret-token"])

    def read(self, headers: Headers, body: bytes) -> Message:
        return _message_of(json.loads(body), body)


class TelegramPolling(Poller):
    @checks_options("TelegramPolling")
    def __init__(
        self,
        token: str,
        *,
        base_url: str = TELEGRAM,
        topic: Topic | None = None,
        max_bytes: int | None = None,
    ) -> None:
        super().__init__(topic=topic, max_bytes=max_bytes)
        url, self._secret = bot_api(token, base_url, "TelegramPolling")
        self._url = f"{url}/getUpdates"
        extras.require("TelegramPolling", "inbox", "aiohttp")

    async def poll(self, store: Store) -> None:
        import aiohttp

        timeout = aiohttp.ClientTimeout(total=_LONG_POLL_SECONDS + 15)
        async with aiohttp.ClientSession(timeout=timeout) as session:
            offset = None
            while True:
                updates = await self._updates(session, offset)
                await store(
                    [_message_of(update, json.dumps(update).encode()) for update in updates]
                )
                # An offset deletes all before it. It is used once and not stored, because after a
                # quiet week Telegram starts again from a random number, which may be lower.
                offset = updates[-1]["update_id"] + 1 if updates else None

    async def _updates(self, session: aiohttp.ClientSession, offset: int | None) -> list[Any]:
        import aiohttp

        query = {"timeout": _LONG_POLL_SECONDS} | ({} if offset is None else {"offset": offset})
        try:
            async with session.post(self._url, json=query, allow_redirects=False) as response:
                answer = await response.json()
        except aiohttp.ClientError as error:  # which may quote the URL
            raise ConnectionError(str(error).replace(self._secret, MASK)) from None
        if answer.get("ok"):
            return list(answer["result"])
        await asyncio.sleep(float(dig(answer, "parameters", "retry_after") or 0))
        said = str(answer.get("description")).replace(self._secret, MASK)
        raise ConnectionError(f"Telegram answered {response.status}: {said}")
