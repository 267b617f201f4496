"""Standby machines in this process, each with its own ledger and its own port."""

import contextlib

import semel
from semel.inbox import recent, standby
from semel.inbox.tables import peers
from tests.inbox.support import by_topic, client_of, serving
from tests.support.servers import free_port


class Machine:
    """Its handler sends a reply for each word in the message. `sent` is the target they share."""

    def __init__(self, name, url, sent):
        self.name, self.port, self.results, self.hooks = name, free_port(), [], []
        self.recalled, self.loses_replies = None, False
        self.app = app = semel.App("shop", url=url)
        self.client = client_of(app)

        @app.action(doubt="ignore")
        async def say(ctx, word: str) -> int | None:
            if word == "refused":
                raise semel.Refused("no")
            sent.append((name, word))
            if word == "doubtful":
                raise ConnectionResetError
            return len(sent)

        @app.action
        async def count(ctx, word: str) -> int:
            sent.append((name, word))
            return len(sent)

        @app.action(doubt="resend", max_attempts=2, backoff=0)
        async def insist(ctx, word: str) -> None:
            sent.append((name, word))
            if self.loses_replies:
                raise ConnectionResetError

        @app.inbox("billing", source=by_topic(), subject=lambda m: m.json().get("person"))
        async def billing(ctx, message):
            if limit := message.json().get("recall"):
                self.recalled = await recent(ctx, limit)
            for word in message.json()["words"]:
                action = {"counted": count, "eager": insist}.get(word, say)
                try:
                    self.results.append(await action.once(ctx.child_key(word)).run(word))
                except (semel.InDoubt, semel.ResultUnavailable) as error:
                    self.results.append(type(error))

        @app.on("succeeded", "failed")
        async def hook(ctx, command):
            self.hooks.append(command.key)

        self.say = say

    @property
    def engine(self):
        return self.app._binding.engine

    def serving(self):
        return serving(self.app, self.port)

    async def trust(self, other):
        await standby.add(self.engine, other.name, f"http://127.0.0.1:{other.port}", other.key)

    async def private_key(self):
        return await self.engine.ledger.read(peers.private_key)

    async def flushed(self):
        assert await standby.finish(self.engine, 60) == []


@contextlib.asynccontextmanager
async def machines(sent, **urls):
    """Open and trusting one another, but not yet listening."""
    group = [Machine(name, url, sent) for name, url in urls.items()]
    async with contextlib.AsyncExitStack() as stack:
        for machine in group:
            await stack.enter_async_context(machine.app)
            machine.key = await standby.init(machine.engine, "shop")
        for machine in group:
            for other in group:
                if other is not machine:
                    await machine.trust(other)
        yield group
