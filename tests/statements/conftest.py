import contextlib
import time
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import SecretStr

import semel
from semel.core.durations import seconds
from semel.store.drivers.postgres import database
from semel.testing import sandbox

_STAMP = database._STAMP
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


class _MovedClock:
    """A sandbox cannot move PostgreSQL's clock, so this stands in for each reading of it."""

    def __init__(self, app, patch):
        self._app, self._patch, self._at = app, patch, float(int(time.time()))
        self._set()

    @property
    def now(self):
        return datetime.fromtimestamp(self._at, UTC)

    def _set(self):
        reading = f"{self._at}::float8"
        self._patch.setattr(database, "_STAMP", _STAMP.replace(database.CLOCK, reading))
        self._patch.setattr(database.PostgresTx, "clock_sql", reading)

    async def advance(self, duration):
        await self._app.drain()
        self._at += seconds(duration, "duration")
        self._set()
        await self._app.drain()


@contextlib.asynccontextmanager
async def _on_postgres(app, url):
    with pytest.MonkeyPatch.context() as patch:
        clock = _MovedClock(app, patch)
        async with app.open(url=url):
            yield clock


class Payouts:
    """An app, and a stand-in for a bank that cannot be asked about one transfer.

    An account's name says what happens to its first payout: "silent" is paid with no reply, "lost"
    never arrives, and "closed" is refused.
    """

    def __init__(self, url):
        self.url, self.app = url, semel.App("shop", lease="100d")
        self.paid, tried = [], set()

        @self.app.action(max_attempts=1)
        async def payout(ctx, account: str, cents: int, pin: SecretStr | None = None) -> str:
            first = ctx.key not in tried
            tried.add(ctx.key)
            if first and account == "closed":
                raise semel.Refused("closed")
            if not (first and account == "lost"):
                self.paid.append(semel.Line(ctx.token, f"tr_{ctx.key}", cents=cents))
            if first and account in ("silent", "lost"):
                raise TimeoutError
            return f"tr_{ctx.key}"

        self.payout = payout

    @contextlib.asynccontextmanager
    async def open(self):
        on_sqlite = self.url.startswith("sqlite")
        async with (sandbox if on_sqlite else _on_postgres)(self.app, url=self.url) as self.clock:
            self.start = self.clock.now - HOUR
            yield self

    async def pay(self, *accounts, cents=100):
        """Each is its own key. Returns the last command."""
        for account in accounts:
            with contextlib.suppress(semel.InDoubt, semel.Failed):
                await self.payout.once(account).run(account.rstrip("0123456789"), cents)
        return await self.get(accounts[-1])

    async def get(self, key):
        return await self.app.get(self.payout, key)

    async def settle(self, lines=None, *, after=2 * DAY, **options):
        await self.clock.advance(after.total_seconds())
        options.setdefault("covers", (self.start, self.clock.now))
        return await self.payout.settle(self.paid if lines is None else lines, **options)


@pytest.fixture
def payouts(url):
    return Payouts(url)
