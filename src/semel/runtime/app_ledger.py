"""A ledger as one app sees it: under the names and types that the app declares."""

from __future__ import annotations

import asyncio

from semel.core.command import Command
from semel.core.errors import InvalidInput
from semel.core.record import Record
from semel.host import Host
from semel.loops import on_loop
from semel.runtime import signatures
from semel.runtime.definition import Definition
from semel.runtime.observing import spans_if_wanted
from semel.runtime.registry import Registry
from semel.store import encryption, policy
from semel.store.keyring import keyring_of
from semel.store.ledger import Ledger
from semel.store.policy import EVERY_ACTION, Subscription
from semel.store.session import Session


class AppLedger:
    def __init__(self, registry: Registry, url: str, host: Host, *, create: bool = True) -> None:
        self.registry = registry
        registry.spans = spans_if_wanted()
        self.url = url
        self.host = host
        self.ledger = Ledger(url, host, registry.keyring or keyring_of(None))
        self.scope: str | None = registry.name or None  # None: every app in the ledger
        self.revision = -1  # of the registry, as last declared to the ledger
        self.by_stored_name: dict[str, Definition] = {}
        self._create = create
        self._readying = asyncio.Lock()

    def stored_name(self, action: str) -> str:
        aliases = self.ledger.policy.aliases
        if self.scope is None:
            return next((stored for (_, name), stored in aliases.items() if name == action), action)
        return aliases.get((self.scope, action), action) if aliases else action

    def action_of(self, record: Record) -> Definition | None:
        return self.by_stored_name.get(record.action) if record.app == self.scope else None

    def view(self, record: Record, *, replayed: bool = False) -> Command:
        if action := self.action_of(record):
            return Command(record, action.codec, action.name, replayed)
        name = self.ledger.policy.shown_name(record.app, record.action)
        return Command(record, None, name, replayed)

    async def make_ready(self) -> None:
        """Connect, and tell the ledger of whatever has been declared since the last time."""
        if self.revision != self.registry.revision:
            await on_loop(self.ledger.loop, self._make_ready())

    async def _make_ready(self) -> None:
        async with self._readying:
            revision = self.registry.revision
            if self.revision == revision:
                return
            if not self.ledger.id:
                await self.ledger.open(create=self._create)
            if self.scope is not None:
                self.ledger.require_keys()
            if self.ledger.gate_is_open and self.has_news(self.ledger.policy):
                await self.ledger.transact(self.declare, repeatable=True)
                await self.ledger.refresh_policy()
            self.require_distinct_names(self.ledger.policy)
            actions = self.registry.actions
            self.by_stored_name = {self.stored_name(name): actions[name] for name in actions}
            if self.ledger.gate_is_open:
                await signatures.publish(self.ledger, self.registry)
            await self._declared_anew()
            self.revision = revision

    async def _declared_anew(self) -> None:
        """A worker tells the others which actions it serves."""

    def _renames(self) -> dict[str, str]:
        return {n: a.renamed_from for n, a in self.registry.actions.items() if a.renamed_from}

    def _subscriptions(self, known: policy.Policy) -> set[Subscription]:
        app = self.registry.name
        return {
            Subscription(hook, on if on == EVERY_ACTION else known.stored_name(app, on), state)
            for hook, on, state in self.registry.subscriptions
        }

    def _new_key(self, known: policy.Policy) -> str | None:
        """An app turns encryption on by starting with a key. A tool that only looks does not."""
        keyring = self.ledger.keyring
        first = keyring.ids[0] if keyring and self.scope is not None else None
        return None if known.keys.get(first or "") else first

    def has_news(self, known: policy.Policy) -> bool:
        app = self.registry.name
        if self._new_key(known):
            return True
        return any(
            known.aliases.get((app, name)) != known.stored_name(app, former)
            for name, former in self._renames().items()
        ) or any(
            hook not in known.subscriptions.get((app, action, state), ())
            for hook, action, state in self._subscriptions(known)
        )

    def require_distinct_names(self, known: policy.Policy) -> None:
        """A new action cannot take a former name: older code may use it for the old one."""
        owners: dict[str, str] = {}
        for name in self.registry.actions:
            other = owners.setdefault(known.stored_name(self.registry.name, name), name)
            if other != name:
                raise InvalidInput(
                    f"in this ledger, {other} and {name} are two names of one renamed action, so "
                    "they would share their keys. Give the new action a name that was never used"
                )

    async def declare(self, session: Session) -> None:
        tx, app = session.tx, self.registry.name
        self.ledger.require_keys(session.policy)
        if key := self._new_key(session.policy):
            await encryption.add_key(tx, key)
            await policy.mark_changed(tx)
        await policy.declare_renames(tx, app, self._renames(), session.now)
        known = await policy.current(tx)
        self.require_distinct_names(known)
        await policy.subscribe(tx, app, self._subscriptions(known))
