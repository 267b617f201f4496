"""Handlers whose annotations are text."""

from __future__ import annotations

from decimal import Decimal


async def pay(bank, ctx, amount: Decimal) -> Decimal:
    bank.append(amount)
    return amount


class Payer:
    def __init__(self, bank):
        self.bank = bank

    async def __call__(self, ctx, amount: Decimal) -> Decimal:
        self.bank.append(amount)
        return amount
