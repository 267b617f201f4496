"""An app for agents. Its target is a file with a line for each effect."""

import asyncio
from pathlib import Path

from pydantic import BaseModel, SecretStr

import semel

print("what an app prints must stay off the wire")


class Address(BaseModel):
    street: str


def make(folder=Path(), url=None):
    app = semel.App("bank", url=url)

    def effect(ctx):
        with (folder / "effects").open("a") as file:
            print(ctx.key, file=file)

    @app.action
    async def payout(ctx, account: str, cents: int = 100) -> str:
        """Pays an account."""
        print("and so must what a handler prints")
        if account == "closed":
            raise semel.Refused("the account is closed", code="closed")
        effect(ctx)
        if account == "far away":
            raise ConnectionError("the reply was lost")
        while account == "slow" and not (folder / f"release {ctx.key}").exists():
            await asyncio.sleep(0.01)
        return f"{account}:{cents}"

    @app.action(approval=True, risk="destructive")
    def close(ctx) -> None:
        effect(ctx)

    @app.action(name="mail.send", risk="notify")
    async def mail(ctx, to: Address, key: SecretStr) -> SecretStr:
        effect(ctx)
        return key

    @app.workflow
    async def leave(ctx, account: str = "A-7") -> None:
        await close.once(ctx.child_key("close")).run()
        await payout.once(ctx.child_key("pay")).run(account)

    return app


app = make()
