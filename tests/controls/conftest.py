import pytest

import semel


class Bank:
    """A stand-in target. It pays at once, unless told how to treat a key's next attempts."""

    def __init__(self):
        self.paid, self.script = [], {}

    @property
    def total(self):
        return sum(cents for _, cents in self.paid)

    def declare(self, app, **options):
        options = {"cost": lambda cents: {"cents": cents}, "backoff": 0, **options}

        @app.action(**options)
        async def payout(ctx, cents: int, seller: str = "s1") -> str:
            step = (self.script.get(ctx.key) or [None]).pop(0)
            if step in (None, "pay and hang up"):
                self.paid.append((ctx.key, cents))
            if isinstance(step, str):
                raise ConnectionError(step)
            if step is not None:
                raise step
            return "paid"

        return payout


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def shop():
    """For the sandbox, whose ledger is its own."""
    return semel.App("shop")
