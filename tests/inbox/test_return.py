"""The return of a dead machine, step by step as docs/standby.md gives it."""

import asyncio
import contextlib
import json
import subprocess
import sys

import pytest

from tests.inbox.support import BotApi, update
from tests.inbox.test_bot import BOT, Bot
from tests.support.waiting import eventually


async def operate(bot, *words):
    command = [sys.executable, "-m", "semel", *words, "--url", bot.url]
    return await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)


async def with_inbox_and_reply(bot, verb):
    for done in await asyncio.gather(*(operate(bot, verb, n) for n in ("inbox:telegram", "say"))):
        assert done.returncode == 0, done.stderr


async def all_messages_succeed(bot, count):
    async def done():
        states = [c.state for c in await bot.commands() if c.action == "inbox:telegram"]
        return states == ["succeeded"] * count

    await eventually(done)


@pytest.mark.timeout(200)
async def test_a_machine_that_returns_paused_repeats_nothing_and_loses_nothing(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        api = await stack.enter_async_context(BotApi())
        a, b = Bot("a", tmp_path, api), Bot("b", tmp_path, api)
        stack.callback(a.kill)
        stack.callback(b.kill)
        key_a, key_b = await asyncio.gather(a.peer("init", BOT), b.peer("init", BOT))
        await asyncio.gather(
            a.peer("add", "b", f"http://127.0.0.1:{b.port}", key_b),
            b.peer("add", "a", f"http://127.0.0.1:{a.port}", key_a),
        )
        api.hang_at, api.waiting = 1, [update(number) for number in (1, 2, 3, 4)]
        await a.start()
        await eventually(lambda: api.hanging.is_set() and not api.waiting)
        a.kill()

        api.waiting += [update(2), update(3)]  # as if their acknowledgement had died with it
        await b.peer("promote")
        await b.start()
        await all_messages_succeed(b, 2)

        assert (await operate(a, "peer", "demote", "--wait", "0")).returncode == 3
        await with_inbox_and_reply(a, "pause")
        await a.start()

        async def caught_up():
            rows = (await b.peer("list", "--json")).splitlines()
            return json.loads(rows[1])["unsent"] == 0

        await eventually(caught_up)
        await with_inbox_and_reply(a, "resume")
        await all_messages_succeed(a, 4)
        assert not any(command.conflict for command in await a.commands())
    assert [text for _, text in api.sent] == ["m1", "m2", "m3", "m4"]
