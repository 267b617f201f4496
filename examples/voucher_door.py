"""A small door, for contributors: gift vouchers, each of which can be spent once.

    vouchers = Vouchers(app)
    await vouchers.issue("XMAS-7", 2500)
    await vouchers.spend("XMAS-7", lambda ctx, cents: shop.credit(basket, cents))

A door decides where a key comes from and what a command means. Here the key is the voucher's code,
and a command is its spending. Retries, doubt, replays and people's decisions are all the kernel's.
It uses `semel.kernel`, which is internal, so this is no model for an application's own code.
"""

from collections.abc import Awaitable, Callable, Sequence

from semel import App, Command, InvalidInput, State, kernel
from semel.app import binding_of
from semel.core.record import Record

ACTION = "voucher.spend"
# Typed service: code that has only the registry, such as a web route, finds the door by this key.
VOUCHERS = kernel.ServiceKey["Vouchers"]()


def _spend(ctx: kernel.Context, cents: int) -> str:
    """Gives the command its types. The work itself is the callable that `spend` is handed."""
    return ""


_DEFINITION = kernel.Definition(ACTION, _spend, kernel.declare(ACTION, {"backoff": 0}))


class _Bookkeeping(kernel.Extension[None]):
    """A callback inside the kernel's transaction, so the table follows a person's decision too."""

    def watches(self, part: None) -> bool:
        return True

    async def on_state_change(
        self, transaction: kernel.Transaction, part: None, records: Sequence[Record]
    ) -> None:
        for record in records:
            if record.action == ACTION and record.state == State.SUCCEEDED:
                await transaction.tx.run(
                    "UPDATE example_vouchers SET spent = 1 WHERE code = ?", record.key
                )


kernel.add_extension(_Bookkeeping())


class Vouchers:
    def __init__(self, app: App) -> None:
        self._binding = binding_of(app)
        self._binding.registry.services[VOUCHERS] = self

    async def issue(self, code: str, cents: int) -> None:
        """A transaction of the kernel's, with the door's own SQL in it."""

        async def job(session: kernel.Session) -> None:
            # A door that ships with semel makes its table in a migration instead.
            await session.tx.lock(["example_vouchers"])
            await session.tx.run(
                "CREATE TABLE IF NOT EXISTS example_vouchers"
                " (code text PRIMARY KEY, cents integer NOT NULL, spent integer NOT NULL)"
            )
            await session.tx.run(
                "INSERT INTO example_vouchers VALUES (?, ?, 0) ON CONFLICT DO NOTHING", code, cents
            )

        engine = await self._binding.ready()
        await engine.ledger.transact(job, repeatable=True)

    async def unspent(self) -> list[str]:
        engine = await self._binding.ready()
        sql = "SELECT code FROM example_vouchers WHERE spent = 0 ORDER BY code"
        return [code for (code,) in await engine.ledger.read(lambda tx: tx.rows(sql))]

    async def spend(
        self, code: str, credit: Callable[[kernel.Context, int], Awaitable[str]]
    ) -> Command:
        """Run `credit` here, once: in the caller's task, and for one caller only."""
        engine = await self._binding.ready()
        if engine.worker is None:
            raise InvalidInput("open the app before spending a voucher")
        sql = "SELECT cents FROM example_vouchers WHERE code = ?"
        cents = await engine.ledger.read(lambda tx: tx.value(sql, code), quick=True)
        if cents is None:
            raise InvalidInput(f"there is no voucher {code!r:.80}")
        request = kernel.Request(_DEFINITION, code)
        request.door = {"voucher": True}  # only commands with such facts reach the callback
        draft = request.draft(engine, request.encode((), {"cents": cents})[0])
        work = kernel.in_place.Work(_DEFINITION, draft)
        record = await kernel.in_place.run(engine.worker, work, lambda ctx: credit(ctx, cents))
        return await kernel.full_view(engine, record, replayed=record.id != draft.id)
