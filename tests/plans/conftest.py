import pytest

from tests.plans.support import Clock, Shop


@pytest.fixture
async def shop(url):
    """Open, on each store in turn."""
    shop = Shop(url)
    async with shop.app:
        yield shop
        shop.gate.set()


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)
