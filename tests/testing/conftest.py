import asyncio

import pytest

import semel


class Bank:
    """A stand-in target. It deduplicates only if asked to."""

    def __init__(self):
        self.transfers = []

    def pay(self, reference, *, dedupe=False):
        if not (dedupe and reference in self.transfers):
            self.transfers.append(reference)
        return f"receipt-{reference}"

    async def send(self, reference, *, dedupe=False):
        await asyncio.sleep(0)
        receipt = self.pay(reference, dedupe=dedupe)
        await asyncio.sleep(0)
        return receipt

    def find(self, reference):
        found = reference in self.transfers
        return semel.Happened(f"receipt-{reference}") if found else semel.DidNotHappen()

    def count(self):
        return len(self.transfers)


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def app(tmp_path):
    """Its own ledger must never be touched."""
    yield semel.App("shop", url=f"sqlite:///{tmp_path}/real.db")
    assert not (tmp_path / "real.db").exists()
