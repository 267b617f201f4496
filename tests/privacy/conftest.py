from pathlib import Path

import pytest

import semel
from semel.core.payload import digest

A, B = "a" * 32, "b" * 32


@pytest.fixture
def stored(url, request):
    """All the bytes of a SQLite ledger's files, or a dump of a PostgreSQL one."""

    def stored():
        if url.startswith("sqlite"):
            file = Path(url.removeprefix("sqlite:///"))
            return b"".join(
                p.read_bytes() for p in file.parent.glob(f"{file.name}*") if p.is_file()
            )
        server = request.getfixturevalue("postgres")
        dump = server.folder / f"{url.rpartition('/')[2]}.sql"
        server.run("pg_dump", "--file", dump.name, url)
        return dump.read_bytes()

    return stored


class Shop:
    """A seller's data goes everywhere that data can. Each place has its own word, after "S7-"."""

    PLACES = ("arg", "result", "note", "error", "signal", "memo", "fixed", "line", "undo")

    def __init__(self, url, keys=None):
        self.app = app = semel.App("shop", url=url, encryption_keys=keys)
        self.paid = []

        @app.action(max_attempts=2, backoff=lambda attempt: 0)
        async def payout(ctx, account: str, fate: str = "pays") -> str:
            mark = account[:3]
            await ctx.note(reference=f"{mark}note")
            if fate == "refused":
                raise (semel.Retry if ctx.attempt == 1 else semel.Refused)(f"{mark}error is closed")
            self.paid.append(ctx.key)
            if fate == "lost":
                raise TimeoutError(f"{mark}error did not answer")
            return f"{mark}result"

        @payout.undo
        async def refund(ctx, paid) -> str:
            return f"{paid.result[:3]}undo"

        @app.workflow(undo=True)
        async def settle(ctx, account: str) -> str:
            await ctx.remember("memo", lambda: f"{account[:3]}memo")
            await ctx.receive("go", str)
            await payout.once(ctx.child_key("first")).run(account)
            return await payout.once(ctx.child_key("second")).run(account, "refused")

        @app.workflow
        async def payday(ctx) -> None:
            await payout.once("in payday", subject="seller-7").run("S7-arg", "refused")

        @app.on("failed", "in_doubt")
        async def hear(ctx, command) -> None: ...

        self.payout, self.settle, self.payday = payout, settle, payday

    async def trade(self, subject="seller-7", mark="S7-"):
        app, account = self.app, f"{mark}arg"
        await self.payout.once(f"{subject}/paid", subject=subject).run(account)
        await self.settle.once(subject, subject=subject).submit(account)
        await self.settle.signal(subject, "go", f"{mark}signal", id="1")
        lost = await self.payout.once(f"{subject}/lost", subject=subject).submit(account, "lost")
        fixed = await self.payout.once(f"{subject}/fixed", subject=subject).submit(
            account, "refused"
        )
        await self.payday.once("june").submit()
        await app.drain()
        await app.retry(fixed.id, args={"account": f"{mark}fixed", "fate": "pays"})
        await self.payout.settle([semel.Line(lost.token, account=f"{mark}line")], apply=True)
        await app.resolve(lost.id, semel.Happened(f"{mark}result"), note=f"{mark}note")
        await app.drain()


def found_in(data, mark="S7-"):
    return [place for place in Shop.PLACES if f"{mark}{place}".encode() in data]


def digest_of(value):
    return digest(value).encode()
