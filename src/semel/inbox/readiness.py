"""Whether this process may take and handle messages, or must first hear from its peers."""

from __future__ import annotations

from semel.inbox.tables import markers, peers
from semel.kernel import Binding, Definition, Engine, ServiceKey

# A process that has stood still for this share of the failover time may have been given up.
_AWAY_SHARE = 0.6


class Readiness:
    """`failover.Watch` keeps it up to date. Without automatic failover it is always ready."""

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self.caught_up = False
        self._seen_at = (0.0, 0.0)

    def note_life(self) -> None:
        host = self._binding.host
        self._seen_at = host.monotonic(), host.time()

    def was_away(self, failover_seconds: float) -> bool:
        """By either clock, as the monotonic one stands still while a machine is suspended."""
        host, (monotonic, wall) = self._binding.host, self._seen_at
        away = max(host.monotonic() - monotonic, host.time() - wall)
        return away > _AWAY_SHARE * failover_seconds

    def is_catching_up(self, engine: Engine) -> bool:
        seconds = peers.group_in(engine.ledger.policy).failover_for(engine.scope)
        is_watched = engine.worker is not None and engine.worker.accepting
        if seconds is None or not is_watched or engine.registry.asked_for is not None:
            return False
        return not self.caught_up or self.was_away(seconds)

    def holds(self, action: Definition) -> bool:
        """While catching up, hold every action but the markers, as any other may be a reply."""
        return action.name != markers.ACTION and self.is_catching_up(self._binding.current())


READINESS = ServiceKey[Readiness]()


def is_catching_up(engine: Engine) -> bool:
    readiness = engine.registry.services.get(READINESS)
    return readiness is not None and readiness.is_catching_up(engine)
