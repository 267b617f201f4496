"""Automatic failover between two real servers: a cut link, a kill, and a return."""

import asyncio
import contextlib

import pytest

from semel.inbox import standby
from semel.runtime.engine import open_existing
from tests.inbox.support import BotApi, update
from tests.inbox.test_bot import Bot
from tests.support.waiting import eventually

# A machine has the short failover time only while it is meant to take over, so a stall cannot.
SHORT, LONG = 1.5, 600


class Link:
    """Carries connections to a port. While it is cut, it takes them and passes nothing on."""

    def __init__(self, port):
        self._to, self.is_cut, self._writers = port, False, set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        self.mend()

    def mend(self):
        self.is_cut = False
        for writer in self._writers:
            writer.close()

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        with contextlib.closing(writer), contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._to)
            await asyncio.gather(self._pass(reader, far_writer), self._pass(far_reader, writer))

    async def _pass(self, reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                if not self.is_cut:
                    writer.write(data)


async def has_finished(bot, *keys):
    async def done():
        found = await bot.commands()
        return {c.key for c in found if c.state == "succeeded"} >= set(map(str, keys))

    await eventually(done)


def said(api):
    return [text for _, text in api.sent]


@pytest.mark.timeout(200)
async def test_through_a_cut_link_a_kill_and_a_return(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        # Each has its own stand-in for Telegram, so that the test says who is given which update.
        api_a, api_b = await enter(BotApi()), await enter(BotApi())
        a, b = Bot("a", tmp_path, api_a), Bot("b", tmp_path, api_b)
        to_a, to_b = await enter(Link(a.port)), await enter(Link(b.port))
        stack.callback(a.kill)
        stack.callback(b.kill)
        on_a, on_b = [await enter(open_existing(bot.url, create=True)) for bot in (a, b)]
        key_a, key_b = [await standby.init(engine, "echo-bot") for engine in (on_a, on_b)]
        await standby.add(on_a, "b", to_b.url, key_b)
        await standby.add(on_b, "a", to_a.url, key_a)
        await standby.demote(on_b)
        await asyncio.gather(a.start(), b.start())
        for engine in (on_a, on_b):
            await standby.set_failover(engine, LONG)

        async def b_knows_that_a_receives():
            return (await standby.backlog(on_b)).peer_group.highest_epoch

        await eventually(b_knows_that_a_receives)
        api_a.waiting.append(update(1))
        await has_finished(b, 1)
        assert not api_b.offsets

        # While the link is cut both receive, and a message given to both is answered by both.
        to_a.is_cut = to_b.is_cut = True
        await standby.set_failover(on_b, SHORT)
        api_b.waiting += [update(1), update(2)]
        await has_finished(b, 2)
        api_a.waiting.append(update(2))
        await has_finished(a, 2)
        to_a.mend()
        to_b.mend()

        async def a_has_stepped_down():
            return not api_a.open_polls and any(c.conflict for c in await a.commands())

        await eventually(a_has_stepped_down)
        assert (said(api_a), said(api_b)) == (["m1", "m2"], ["m2"])

        # b dies in its reply to 3, with three more stored. The provider gives two of them to a.
        api_b.hang_at = 2
        api_b.waiting += [update(number) for number in (3, 4, 5, 6)]
        await eventually(lambda: api_b.hanging.is_set() and not api_b.waiting)
        b.kill()
        await standby.set_failover(on_b, LONG)
        await standby.set_failover(on_a, SHORT)
        api_a.waiting += [update(4), update(5)]
        await has_finished(a, 4, 5)

        polls = len(api_b.offsets)
        await b.start()
        await has_finished(b, 3, 4, 5, 6)
        assert (said(api_a)[2:], said(api_b)[1:]) == (["m4", "m5"], ["m3", "m6"])
        assert len(api_b.offsets) == polls
