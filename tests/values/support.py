from datetime import datetime
from typing import Annotated
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_validator, model_validator

import semel

NINE = datetime(2026, 3, 25, 9, tzinfo=ZoneInfo("Europe/Madrid"))
WithFee = Annotated[int, AfterValidator(lambda cents: cents + 30)]


class Change(BaseModel):
    phone: str | None = None
    iban: str | None = None


class Euros(BaseModel):
    amount: float

    @field_validator("amount")
    @classmethod
    def from_cents(cls, cents):
        return cents / 100


class Charge(BaseModel):
    cents: int
    memo: str = ""

    @model_validator(mode="after")
    def add_fee(self):
        self.cents += 30
        return self


class Order(BaseModel):
    item: str
    id: UUID = Field(default_factory=uuid4)
    tags: list[str] = []
    rush: bool = False


class Money(BaseModel):
    amount: int
    currency: str = "USD"


class Login(BaseModel):
    user: str
    password: SecretStr


class Echo:
    """An action that returns its argument, and the values that its target has seen."""

    def __init__(self, app, hint, name="echo", returns=None):
        self.app, self.seen, self.refusing = app, [], False

        async def echo(ctx, value: hint) -> returns or hint:
            if self.refusing:
                raise semel.Refused("not now")
            self.seen.append(value)
            return value

        self.action = app.action(name=name)(echo)

    def run(self, value, key="k"):
        return self.action.once(key, wait=60).run(value)

    async def refused(self, value, key="k"):
        self.refusing = True
        command = await self.app.wait((await self.action.once(key).submit(value)).id)
        self.refusing = False
        assert command.state == "failed"
        return command.id

    async def after(self, command):
        assert (await self.app.wait(command, timeout=60)).state == "succeeded"
        return self.seen[-1]
