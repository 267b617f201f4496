"""The ledger's URL, from `DATABASES`."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlencode

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections

from semel.core.errors import InvalidInput

# Options that say how Django uses psycopg, and not how to reach the server.
_DJANGOS_OWN = {
    "client_encoding",
    "cursor_factory",
    "isolation_level",
    "pool",
    "prepare_threshold",
    "server_side_binding",
}


def alias() -> str:
    name: str = getattr(settings, "SEMEL_DATABASE", DEFAULT_DB_ALIAS)
    if not isinstance(name, str) or name not in connections:
        raise InvalidInput(f"SEMEL_DATABASE is {name!r:.80}, which is not in DATABASES")
    return name


def ledger_url() -> str:
    connection = connections[alias()]
    if connection.vendor == "sqlite":
        return f"sqlite:///{connection.settings_dict['NAME']}"
    if connection.vendor == "postgresql":
        return _postgres_url(connection.settings_dict)
    raise InvalidInput(
        f"the database {connection.alias!r} is neither SQLite nor PostgreSQL; name another in the "
        "setting SEMEL_DATABASE, or set SEMEL_URL"
    )


def _postgres_url(database: dict[str, Any]) -> str:
    options = {k: v for k, v in database["OPTIONS"].items() if k not in _DJANGOS_OWN}
    if role := options.pop("assume_role", None):
        options["role"] = role
    options |= {key.lower(): database[key] for key in ("HOST", "PORT") if database[key]}
    user, password, name = (
        quote(str(database[key] or ""), safe="") for key in ("USER", "PASSWORD", "NAME")
    )
    login = f"{user}:{password}@" if password else f"{user}@" if user else ""
    return f"postgresql://{login}/{name}?{urlencode(options)}"
