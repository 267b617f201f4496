import asyncio
import collections
import contextlib

import httpx
import pytest
from pydantic import BaseModel, SecretStr

import semel
from semel.access import tokens
from semel.web import listening, serving
from tests.server.processes import Program


class Address(BaseModel):
    street: str
    floor: int = 0


class Shop:
    """An app, and the effects that its target has seen."""

    def __init__(self, url):
        self.app = app = semel.App("shop", url=url)
        self.effects = collections.Counter()
        self.entered, self.release = asyncio.Event(), asyncio.Event()
        self.refusing = True

        @app.action
        async def payout(ctx, account: str, cents: int, memo: str = "") -> str:
            """Pays an account."""
            self.effects[ctx.key] += 1
            return f"{account}:{cents}"

        @app.action
        async def picky(ctx, amount: int = 1) -> int:
            if self.refusing:
                raise semel.Refused("no funds", code="funds")
            self.effects[ctx.key] += 1
            return amount

        @app.action
        async def lost(ctx) -> int:
            self.effects[ctx.key] += 1
            raise ConnectionError("the reply was lost")

        @app.action
        async def slow(ctx, answers: bool = True) -> int:
            self.effects[ctx.key] += 1
            self.entered.set()
            await self.release.wait()
            if not answers:
                raise semel.Unknown("handed to the backend")
            return 1

        @app.action(prepares=True)
        async def careful(ctx) -> None:
            self.entered.set()
            await self.release.wait()
            async with ctx.irreversible():
                self.effects[ctx.key] += 1

        @app.action(approval=True)
        async def refund(ctx) -> None:
            self.effects[ctx.key] += 1

        @app.action
        async def ship(ctx, to: Address) -> Address:
            return to

        @app.action
        async def login(ctx, password: SecretStr) -> SecretStr:
            self.effects[password.get_secret_value()] += 1
            return password

        self.payout, self.ship, self.login = payout, ship, login


class Api:
    """The server's own HTTP stack on a real socket, on the test's loop."""

    def __init__(self, app, url, tokens, http):
        self.app, self.url, self.tokens, self.http = app, url, tokens, http
        self.engine = app._binding.engine
        self.port = int(url.rpartition(":")[2])

    def as_(self, role):
        return {"Authorization": f"Bearer {self.tokens[role]}"}

    async def submit(self, action, key, args=None, *, wait=None, role="operator", **params):
        headers = {"Idempotency-Key": key, **self.as_(role)}
        if wait is not None:
            headers["Prefer"] = f"wait={wait}"
        path = f"/api/commands/{action}"
        return await self.http.post(path, json=args or {}, headers=headers, params=params)

    async def settled(self, action, key, args=None):
        response = await self.submit(action, key, args, wait=60)
        assert response.status_code == 200, response.text
        return response.json()

    async def runner(self, command):
        return (await self.http.get("/api/runner", params={"command": command["id"]})).json()

    async def control(self, action, command, action_id, **more):
        body = {"action": action, "command": command["id"], "actionId": action_id}
        return await self.http.post(
            "/api/runner", json={**body, "stateVersion": command["version"], **more}
        )


@contextlib.asynccontextmanager
async def _served(app, *, work=True):
    with listening.listen("127.0.0.1", 0) as listener:
        url, server = listening.address_of(listener), serving.HttpServer(app, listener)
        async with app.open(work=work):
            engine = app._binding.engine
            made = {role: await tokens.create(engine, f"the {role}", role) for role in tokens.ROLES}
            await server.start()
            headers = {"Authorization": f"Bearer {made['operator']}"}
            try:
                async with httpx.AsyncClient(
                    base_url=url, headers=headers, timeout=90, trust_env=False, verify=False
                ) as http:
                    yield Api(app, url, made, http)
            finally:
                await server.drain(0)
                await server.aclose()


@pytest.fixture
def served():
    return _served


def pytest_generate_tests(metafunc):
    """Most of HTTP does not depend on the store. A test of what does asks for `both_stores`."""
    if "both_stores" in metafunc.fixturenames:
        metafunc.parametrize("both_stores", ["sqlite", "postgres"])


@pytest.fixture
def shop(request):
    wanted = "both_stores" in request.fixturenames
    store = request.getfixturevalue("both_stores") if wanted else "sqlite"
    return Shop(request.getfixturevalue(f"{store}_url"))


@pytest.fixture
async def api(shop):
    async with _served(shop.app) as running:
        yield running
        shop.release.set()


@pytest.fixture
def program(tmp_path, sqlite_url):
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            Program(tmp_path, options.pop("url", sqlite_url), *args, **options)
        )
