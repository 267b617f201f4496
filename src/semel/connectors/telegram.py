"""A Telegram bot. The Bot API has no idempotency key, and cannot be asked what it took."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from semel.connectors.addresses import TELEGRAM, bot_api
from semel.connectors.call import Call
from semel.connectors.response import Response, failure_of, retry_after, summary
from semel.connectors.wire import Wire
from semel.core.options import checks_options
from semel.core.signals import Unsettled

if TYPE_CHECKING:
    from semel.kernel import Context


class Telegram:
    @checks_options("Telegram")
    def __init__(self, token: str, *, base_url: str = TELEGRAM) -> None:
        url, secret = bot_api(token, base_url, "Telegram")
        self._url = f"{url}/sendMessage"
        self._secrets = [token.strip(), secret]
        self._wire = Wire()

    async def __aenter__(self) -> Self:
        self._wire.open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._wire.close()

    async def send_message(
        self, ctx: Context, chat_id: int | str, text: str, **options: Any
    ) -> int:
        """The new message's id. `options` are the Bot API's own, such as `parse_mode`."""
        call = Call(ctx, "Telegram sendMessage", True, self._secrets)
        message = {"chat_id": chat_id, "text": text, **options}
        response = await self._wire.exchange(call, "POST", self._url, json=message)
        match _json_of(response):
            case {"ok": True, "result": {"message_id": int(message_id)}}:
                return message_id
            case {"ok": False, "parameters": {"retry_after": int(after)}} if response.status == 429:
                raise call.retry(summary(response), after)
        raise failure_of(call, response, retry_after(response), keyed=False)


def _json_of(response: Response) -> Any:
    try:
        return response.json()
    except Unsettled:  # a gateway's page
        return None
