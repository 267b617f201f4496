"""Pays each row of a file at most once, however often it is killed and run again.

    semel run examples/payouts.py payout examples/payouts.csv --key 'demo/{id}' --yes

statement.csv, in the current folder, stands in for a bank. Like many banks it has no idea that two
requests are the same: it gets a line for every payment that it is sent.
"""

import asyncio
import csv
from pathlib import Path

import semel

app = semel.App("payouts", concurrency=4)
STATEMENT = Path("statement.csv")


@app.action
async def payout(ctx: semel.Context, account: str, cents: int) -> str:
    if cents <= 0:
        raise semel.Refused("the amount must be above zero", code="bad_amount")
    await asyncio.sleep(0.1)  # The request is on its way: killed here, nothing was paid.
    with STATEMENT.open("a", encoding="utf-8", newline="") as statement:
        csv.writer(statement, lineterminator="\n").writerow([ctx.token, account, cents])
    await asyncio.sleep(0.1)  # The reply is on its way: killed here, it was paid all the same.
    return receipt(ctx.token)


# Zero is safe here because this process writes the statement itself: once it is dead, no payment
# can still be on its way. For a real bank, allow the time that a request may take to show up.
@payout.check(trust_absence_after=0)
async def find_payout(
    ctx: semel.Context, account: str, cents: int
) -> semel.Happened | semel.DidNotHappen:
    if STATEMENT.exists() and f"{ctx.token}," in STATEMENT.read_text(encoding="utf-8"):
        return semel.Happened(receipt(ctx.token))
    return semel.DidNotHappen()


def receipt(token: str) -> str:
    return f"receipt-{token[:8]}"
