"""Logging a browser in, with a token or with the link that `semel serve` prints."""

from __future__ import annotations

import secrets
import time

from semel.access import tokens
from semel.access.tables import logins
from semel.access.tokens import Holder, digest_of
from semel.kernel import Engine, Session

LOGIN_SECONDS = 86_400
LINK_SECONDS = 3_600


class Links:
    """Login links. Each works once and only in this process, so one that leaks is useless."""

    def __init__(self) -> None:
        self._unused: dict[str, tuple[str, float]] = {}

    def issue(self, actor: str) -> str:
        code = secrets.token_urlsafe(24)
        self._unused[digest_of(code)] = (actor, time.time() + LINK_SECONDS)
        return code

    def redeem(self, code: str) -> str | None:
        actor, expires_at = self._unused.pop(digest_of(code), (None, 0.0))
        return actor if time.time() < expires_at else None


async def log_in(engine: Engine, links: Links, secret: str) -> str | None:
    """A new cookie's value, or None if the secret is neither a token nor a link's code."""
    token_digest = None
    if (name := links.redeem(secret)) is None:
        if (holder := await tokens.holder_of(engine, secret)) is None:
            return None
        name, token_digest = holder.name, digest_of(secret)
    cookie = secrets.token_urlsafe(32)
    known_as = (digest_of(cookie), engine.registry.name, token_digest, name)

    async def step(session: Session) -> None:
        login = logins.Login(*known_as, session.now + LOGIN_SECONDS)
        await logins.insert(session.tx, login, session.now)

    await engine.ledger.transact(step, repeatable=True)
    return cookie


async def holder_of(engine: Engine, cookie: str) -> Holder | None:
    digest, app = digest_of(cookie), engine.registry.name
    login = await engine.ledger.read(lambda tx: logins.unexpired(tx, digest, app), quick=True)
    if login is None:
        return None
    if login.token_digest is None:
        return Holder(login.name, "operator")
    return await tokens.holder_of_digest(engine, login.token_digest)


async def log_out(engine: Engine, cookie: str) -> None:
    await engine.ledger.transact(lambda s: logins.delete(s.tx, digest_of(cookie)), repeatable=True)
