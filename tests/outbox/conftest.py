import contextlib

import pytest

import semel
from tests.outbox import callers


class Shop:
    """An app whose one action records what it was asked to send."""

    def __init__(self, url, name="send", **options):
        self.url = url
        self.app = semel.App("shop", url=url)
        self.sent = []

        @self.app.action(name=name, **options)
        async def send(ctx: semel.Context, text: str) -> str:
            self.sent.append(text)
            return text.upper()

        self.send = send

    async def work(self):
        async with self.app:
            await self.app.drain()
        return self.sent


@pytest.fixture
def make_shop():
    shops = []

    def make(url, **options):
        shops.append(Shop(url, **options))
        return shops[-1]

    yield make
    for shop in shops:  # one that was never opened would stay connected until the process ends
        if shop.app._binding.engine is not None:
            # Its database may be gone by now; a failed opening closes it just as well.
            with contextlib.suppress(semel.Unavailable), shop.app.open(work=False):
                pass


@pytest.fixture
def shop(make_shop, url):
    return make_shop(url)


@pytest.fixture
def transaction(url):
    """With each database's plainest driver."""
    opener = callers.with_sqlite3 if callers.is_sqlite(url) else callers.with_psycopg
    return lambda: opener(url)


@pytest.fixture(autouse=True)
def _django_may_block_the_tests_loop(monkeypatch):
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
