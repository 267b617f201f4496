"""The real frameworks, with scripted models, and a stand-in for a bank."""

import asyncio
import os
from types import SimpleNamespace

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic_ai.models.test import TestModel


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


async def play(page):
    os.environ["LANGSMITH_TRACING"] = "false"
    refunded, sent = [], {}

    def refund(order: str) -> str:
        refunded.append(order)
        return "refunded"

    def transfer(account, cents, reference):
        sent[reference] = "receipt-1"
        raise TimeoutError

    calls = [[{"name": "refund", "args": {"order": "A7"}, "id": id}] for id in "ab"]
    said = iter([*(AIMessage("", tool_calls=each) for each in calls), AIMessage("ok")])
    page.give(store=SimpleNamespace(search=lambda text: ["A7"], refund=refund), messages=[])
    page.give(bank=SimpleNamespace(transfer=transfer, find=sent.get))
    for words, model in (("create_agent", Scripted(messages=said)), ("run_sync", TestModel())):
        page.give(model=model)
        await asyncio.to_thread(page.execute, page.block(words))
    await page.run("sdk_tools", "guard.call", "@guard.check", "careful")
    assert len(refunded) == 3
    async with page.app:
        told = await page.guard.call(
            page.payout, {"account": "a", "cents": 5}, conversation="c", history=[]
        )
    assert told.startswith("receipt-1")
