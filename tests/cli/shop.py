"""The app under test. `effects` in the current folder stands in for its target.

The files `down` and `gate` steer that stand-in, and an account's name says how a call ends.
"""

import asyncio
import contextlib
import os
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, SecretStr

import semel

app = semel.App("shop")


def record(text, file="effects"):
    with open(file, "a") as effects:
        effects.write(f"{text}\n")


async def transfer(account):
    if account.startswith("closed"):
        raise semel.Refused(f"{account} is closed", code="closed")
    if account.startswith("slow"):
        record(account, "begun")
        while not Path("gate").exists():
            await asyncio.sleep(0.01)
    if account.startswith("unsent") and Path("down").exists():
        raise ConnectionResetError("no reply")
    record(account)
    if account.startswith("lost") or Path("down").exists():
        raise ConnectionResetError("no reply")
    return account


@app.action(timeout=100)
async def pay(ctx, account: str, cents: int = 1) -> str:
    return await transfer(account)


@app.action
async def checked(ctx, account: str) -> str:
    return await transfer(account)


@checked.check(trust_absence_after=float(os.environ.get("TRUST", "0")))
async def find(ctx, account: str):
    if Path("down").exists():
        return None
    done = Path("effects").exists() and account in Path("effects").read_text().split()
    return semel.Happened(account) if done else semel.DidNotHappen()


@checked.on("succeeded")
async def tell(ctx, command):
    record(command.key, "hooks")


@app.action(approval=True)
async def guarded(ctx, account: str) -> str:
    return await transfer(account)


@app.action
async def later(ctx, account: str) -> None:
    raise semel.Retry("not today", after=3600)


@app.workflow
async def both(ctx, account: str) -> None:
    await checked.once(ctx.child_key("first")).run(account)
    await pay.once(ctx.child_key("second")).submit(f"after-{account}")


@app.action
def login(ctx, user: str, password: SecretStr, tries: int = 1) -> SecretStr:
    if user == "locked":
        raise semel.Refused(f"{password.get_secret_value()} was not taken")
    record(password.get_secret_value())
    return password


class Address(BaseModel):
    city: str


@app.action
async def typed(
    ctx,
    account: str,
    amount: Decimal,
    memo: str | None,
    cents: int = 5,
    due: date | None = None,
    urgent: bool = False,
    tier: Literal[1, 2] = 1,
    address: Address | None = None,
    rate: float = 1.0,
) -> str:
    return f"{account} {amount} {cents} {urgent}"


@contextlib.asynccontextmanager
async def service():
    record("started", "service")
    yield


app._registry.background.append(service)
