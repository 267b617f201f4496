"""Bearer tokens: making them, and finding out who holds one."""

from __future__ import annotations

import hashlib
import hmac
import os
import secrets
from typing import NamedTuple

from semel.access.tables import tokens
from semel.core.errors import InvalidInput, NotFound
from semel.core.limits import checked_name
from semel.kernel import Engine, Session

ROLES = ("viewer", "caller", "operator")  # each may do all that those before it may
VARIABLE = "SEMEL_TOKEN"  # also the name of the token that it holds
FIRST_NAME = "admin"


class Holder(NamedTuple):
    name: str
    role: str

    def may_act_as(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def lacks(self, role: str) -> str:
        return f"this needs the role {role}, and {self.name!r} has the role {self.role}"


def digest_of(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="backslashreplace")).hexdigest()


def from_environment() -> str | None:
    return os.environ.get(VARIABLE, "").strip() or None


async def holder_of(engine: Engine, token: str) -> Holder | None:
    """The ledger is read each time, so that a revoked token stops working everywhere at once."""
    return await holder_of_digest(engine, digest_of(token))


async def holder_of_digest(engine: Engine, digest: str) -> Holder | None:
    given = from_environment()
    if given is not None and hmac.compare_digest(digest, digest_of(given)):
        return Holder(VARIABLE, "operator")
    found = await engine.ledger.read(lambda tx: tokens.unrevoked(tx, digest), quick=True)
    return Holder(found.name, found.role) if found else None


async def all_tokens(engine: Engine) -> list[tokens.TokenInfo]:
    """Oldest first, with those that have been revoked."""
    return await engine.ledger.read(tokens.read_all)


async def _store(engine: Engine, name: str, role: str, *, only_as_first: bool) -> str | None:
    token = f"semel_{secrets.token_urlsafe(32)}"

    async def step(session: Session) -> bool:
        if not (only_as_first and await tokens.read_all(session.tx)):
            await tokens.insert_if_name_is_free(
                session.tx, digest_of(token), name, role, session.now
            )
        return await tokens.unrevoked(session.tx, digest_of(token)) is not None

    return token if await engine.ledger.transact(step, repeatable=True) else None


async def create(engine: Engine, name: str, role: str) -> str:
    if checked_name(name, "a token's name") == VARIABLE:
        raise InvalidInput(f"the name {VARIABLE} is kept for the token in that variable")
    token = await _store(engine, name, role, only_as_first=False)
    if token is None:
        raise InvalidInput(f"there is a token called {name!r} already; revoke it first")
    return token


async def create_first(engine: Engine) -> str | None:
    """Create an operator's token, unless the ledger has ever had a token."""
    if from_environment() is not None:
        return None
    return await _store(engine, FIRST_NAME, "operator", only_as_first=True)


async def revoke(engine: Engine, name: str) -> None:
    async def step(session: Session) -> None:
        if all(token.name != name for token in await tokens.read_all(session.tx)):
            raise NotFound(f"there is no token called {name!r:.80}; see `semel token list`")
        await tokens.revoke(session.tx, name, session.now)

    await engine.ledger.transact(step, repeatable=True)
