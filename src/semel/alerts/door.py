"""An app's addresses, and the action that delivers an alert to one of them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from urllib.parse import urlsplit

from semel.alerts import messages, tables
from semel.alerts.addresses import MOST_ADDRESSES, Address
from semel.alerts.messages import Need
from semel.core.errors import InvalidInput
from semel.core.record import Record
from semel.core.signals import Retry
from semel.kernel import (
    Context,
    Definition,
    Engine,
    Registry,
    Request,
    ServiceKey,
    Session,
    declare,
)

# Better twice than never, so an unknown attempt is repeated. With the longest backoff, the attempts
# last for days.
_OPTIONS = {"idempotent": True, "max_attempts": 10_000, "timeout": 120}


class Alerts:
    def __init__(self, registry: Registry) -> None:
        self.addresses: dict[str, Address] = {}
        self._link: str | None = None
        name = tables.ALERT_ACTION
        self._action = Definition(name, self._deliver, declare(name, _OPTIONS, workflow=False))
        registry.add(self._action)
        registry.begun_unasked.add(name)  # so `semel run` also sends alerts that are overdue

    def add(self, url: str, place: str) -> None:
        address = Address(url, place)
        if len({*self.addresses, address.id}) > MOST_ADDRESSES:
            raise InvalidInput(f"{place}: alerts go to at most {MOST_ADDRESSES} addresses")
        self.addresses[address.id] = address

    def set_link(self, link: str, place: str) -> None:
        parts = urlsplit(link)
        if parts.scheme not in ("http", "https") or not parts.netloc or "@" in parts.netloc:
            raise InvalidInput(f"{place} must be the server's address, such as https://ops.example")
        self._link = link.rstrip("/").removesuffix("/console")

    @property
    def link(self) -> str:
        return self._link or messages.DEFAULT_LINK

    def _deliver(self, ctx: Context, address: str, title: str, body: str) -> None:
        # A deploy may have replaced the address since, as when its token was renewed.
        known = self.addresses.get(address)
        for each in [known] if known else list(self.addresses.values()):
            if not each.send(title, body):
                raise Retry(f"{each.name} did not take it; try `semel alerts test`")

    async def announce(
        self, session: Session, engine: Engine, needs: Sequence[Need]
    ) -> list[Record]:
        """Accept one message about these, and note in the same commit that they have been told."""
        app = engine.registry.name
        await tables.note_told(session.tx, app, [need[:2] for need in needs], session.now)
        title, body = messages.compose(app, needs, self.link)
        message, drafts = engine.host.new_id(), []
        for address in self.addresses:
            request = Request(self._action, f"{message}/{address}")
            args, _ = request.encode((), {"address": address, "title": title, "body": body})
            drafts.append(request.draft(engine, args))
        records = await session.accept(drafts)
        for record in (await session.load(record.id for record in records)).values():
            record.facts.silent = True  # a hook for every action is not meant to hear of alerts
        return records


ALERTS = ServiceKey[Alerts]()


def alerts_of(registry: Registry) -> Alerts:
    if (alerts := registry.services.get(ALERTS)) is None:
        registry.services[ALERTS] = alerts = Alerts(registry)
    return alerts


def configured(registry: Registry) -> Alerts | None:
    """With what the environment adds. None if there is no address."""
    for url in os.environ.get("SEMEL_ALERTS", "").split():
        alerts_of(registry).add(url, "SEMEL_ALERTS")
    alerts = registry.services.get(ALERTS)
    if alerts is not None and (link := os.environ.get("SEMEL_ALERTS_LINK")):
        alerts.set_link(link, "SEMEL_ALERTS_LINK")
    return alerts
