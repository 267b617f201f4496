"""An echo bot that answers each message once, through crashes and handovers.

    TELEGRAM_TOKEN=123:ABC semel serve examples/telegram_bot.py

docs/operating/standby.md shows how to give it a second machine.
"""

import contextlib
import os

import semel
from semel.connectors import Telegram
from semel.inbox import Message, TelegramPolling

TOKEN = os.environ["TELEGRAM_TOKEN"]
API = os.environ.get("TELEGRAM_API", "https://api.telegram.org")

app = semel.App("echo-bot", lifespan=lambda app: Telegram(TOKEN, base_url=API))


# Telegram cannot be asked whether it took a message. A reply that a crash cut off stays in doubt
# (see `semel list --state in_doubt`), and its chat moves on.
@app.action(doubt="ignore")
async def say(ctx: semel.Context, chat_id: int, text: str) -> int | None:
    """Gives None on a standby, for a reply that the other machine sent."""
    telegram: Telegram = ctx.deps
    return await telegram.send_message(ctx, chat_id, text)


@app.inbox("telegram", source=TelegramPolling(TOKEN, base_url=API))
async def echo(ctx: semel.Context, message: Message) -> None:
    said = message.json().get("message", {})
    if "text" in said:
        with contextlib.suppress(semel.InDoubt):
            await say.once(ctx.child_key("echo")).run(said["chat"]["id"], said["text"])
