"""Actions as the ledger knows them: their names, and whether they are paused."""

from __future__ import annotations

from collections.abc import Mapping

from semel.core.errors import InvalidInput, NotFound
from semel.core.spelling import suggestion
from semel.runtime.engine import Engine
from semel.store import catalog
from semel.store.policy import Pause as Pause


def shown_name(engine: Engine, app: str, stored_name: str) -> str:
    """The present name of an action, which is stored under its first if it has been renamed."""
    return engine.ledger.policy.shown_name(app, stored_name)


def pause_of(engine: Engine, app: str, stored_name: str) -> Pause | None:
    """As of this process's last write, or its last call of `pauses`."""
    return engine.ledger.policy.paused.get((app, stored_name))


async def pauses(engine: Engine) -> Mapping[str, Pause]:
    """The paused actions of the engine's app, by stored name."""
    paused = (await engine.ledger.refresh_policy()).paused
    return {name: pause for (app, name), pause in paused.items() if app == engine.registry.name}


def version_of(pause: Pause | None) -> int:
    """An action's `stateVersion`: 0 unless it is paused.

    Each pause has its own number, so that a resume lifts only the pause that its sender saw.
    """
    return 0 if pause is None else round(pause.at * 1000)


async def app_with(engine: Engine, action: str, app: str | None) -> str:
    """The one app that has this action. Pausing a typo would stop nothing, so it is refused."""
    policy = engine.ledger.policy
    known = set(policy.paused)
    for source in (catalog.served, catalog.with_commands):
        known |= await engine.ledger.read(source)
        known = {pair for pair in known if app in (None, pair[0])}
        apps = sorted(name for name, stored in known if policy.stored_name(name, action) == stored)
        if len(apps) > 1:
            raise InvalidInput(f"{' and '.join(apps)} each have {action!r}; choose one with --app")
        if apps:
            return apps[0]
    hint = suggestion(action, {policy.shown_name(*pair) for pair in known})
    of_app = "" if app is None else f" of the app {app!r}"
    raise NotFound(f"the ledger knows no action {action!r:.80}{of_app}{hint}")
