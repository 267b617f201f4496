"""A secret that an argument's JSON leaves out is scrubbed from errors like any other."""

import pytest
from pydantic import BaseModel, Field, PrivateAttr, SecretBytes, SecretStr

import semel

SECRET = "hunter2-hunter2"


class Account(BaseModel):
    user: str = "ada"


class WithPassword(Account):
    password: SecretStr


class Excluded(BaseModel):
    password: SecretBytes | None = Field(None, exclude=True)


class Private(BaseModel):
    _password: SecretStr | None = PrivateAttr(None)

    @property
    def password(self):
        return self._password


def private():
    made = Private()
    made._password = SecretStr(SECRET)
    return made


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Account, WithPassword(password=SECRET)),
        (Excluded, Excluded(password=SECRET.encode())),
        (Private, private()),
    ],
)
async def test_it_reaches_the_handler_and_no_viewer(app, cli, caplog, hint, value):
    @app.action
    async def sign_in(ctx, account: hint, n: int = 0):
        raise ValueError(f"bad password {account.password.get_secret_value()!r}")

    async with app:
        command = await app.wait((await sign_in.once("k").submit(value)).id, timeout=60)
    assert "bad password" in command.reason and "**********" in command.reason
    assert SECRET not in caplog.text + await cli("show", command.id)


async def test_it_stays_hidden_after_another_argument_is_corrected(app, cli):
    @app.action
    async def sign_in(ctx, account: Account, n: int = 0):
        raise semel.Refused(f"bad password {account.password.get_secret_value()} at try {n}")

    async with app:
        command = await sign_in.once("k").submit(WithPassword(password=SECRET))
        await app.wait(command.id, timeout=60)
        await cli("retry", command.id, "--set=n=1")
        reason = (await app.wait(command.id, timeout=60)).reason
    assert reason == "bad password ********** at try 1"
