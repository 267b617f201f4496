"""The example bot as two real processes, against a stand-in for Telegram's Bot API."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import semel
from tests.inbox.support import TOKEN, BotApi, update
from tests.support.servers import free_port, wait_until_listening
from tests.support.waiting import eventually

BOT = str(Path(__file__).parents[2] / "examples/telegram_bot.py")
MESSAGES, CHATS = 1_000, 20


class Bot:
    def __init__(self, name, folder, api):
        self.name, self.port, self.url = name, free_port(), f"sqlite:///{folder}/{name}.db"
        self._log = folder / f"{name}.log"
        settings = {"SEMEL_URL": self.url, "TELEGRAM_TOKEN": TOKEN, "TELEGRAM_API": api.url}
        self._environment = {**os.environ, **settings}
        self._process = None

    async def peer(self, *words):
        command = [sys.executable, "-m", "semel", "peer", *words]
        done = await asyncio.to_thread(
            subprocess.run, command, env=self._environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    async def start(self):
        command = [sys.executable, "-m", "semel", "serve", BOT, "--port", str(self.port)]
        with self._log.open("a") as log:
            self._process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)
        await asyncio.to_thread(wait_until_listening, self.port, self._process)

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    async def commands(self):
        async with semel.App("echo-bot", url=self.url).open(work=False) as app:
            return await app.list(limit=10_000)


async def kill_during_a_reply(bot, api, number, updates):
    api.hang_at = len(api.sent) + number
    api.hanging.clear()
    api.waiting += updates
    await eventually(api.hanging.is_set)
    bot.kill()
    await bot.start()


def updates(first, last):
    return [update(number, chat=1 + number % CHATS) for number in range(first, last + 1)]


@pytest.mark.timeout(400)
async def test_a_thousand_messages_thrice_each_through_kills_and_a_handover(tmp_path):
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
        await b.peer("demote")
        await asyncio.gather(a.start(), b.start())

        await kill_during_a_reply(a, api, 100, updates(1, 300))
        b.kill()  # so it has markers to catch up on
        await kill_during_a_reply(a, api, 100, updates(1, 600))
        await b.start()
        await a.peer("demote")
        api.waiting += updates(1, 700)  # these arrive while nobody receives
        await b.peer("promote")
        await kill_during_a_reply(b, api, 150, updates(301, MESSAGES))
        api.waiting += updates(601, MESSAGES) + updates(701, MESSAGES)
        await eventually(lambda: not api.waiting)
        await b.peer("demote")
        ledgers = [await a.commands(), await b.commands()]

    everyone = {str(number) for number in range(1, MESSAGES + 1)}
    assert api.confirmed == dict.fromkeys(range(1, MESSAGES + 1), 3)
    answered = Counter(text.removeprefix("m") for _, text in api.sent)
    assert set(answered.values()) == {1}
    doubts = [c for commands in ledgers for c in commands if c.state == "in_doubt"]
    assert 3 <= len(doubts) <= 3 * CHATS
    assert everyone - set(answered) <= {command.key.split("/")[1] for command in doubts}
    for chat in range(1, CHATS + 1):
        numbers = [int(text[1:]) for to, text in api.sent if to == chat]
        assert numbers == sorted(numbers)
    for commands in ledgers:
        messages = {c.key: c.state for c in commands if c.action == "inbox:telegram"}
        assert messages == dict.fromkeys(everyone, "succeeded")
        assert not any(command.conflict for command in commands)
