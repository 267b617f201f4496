"""What every writer must know about actions: pauses, hook subscriptions and former names."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from semel.core.errors import InvalidInput
from semel.core.identity import HOOK_PREFIX, UNDO_PREFIX
from semel.store import encryption, schema, workers
from semel.store.database import Batch, StoreDown, Tx
from semel.store.extensions import EXTENSIONS, Extension, Part

EVERY_ACTION = "*"
# In place of a state, in the subscription by which every process knows that an action has an undo.
UNDO = "undo"


class Subscription(NamedTuple):
    hook: str
    action: str
    state: str


class Pause(NamedTuple):
    app: str
    action: str
    at: float
    by: str | None
    why: str | None


@dataclass(frozen=True)
class Policy:
    """Keyed by app. Action names are as stored, except the keys of `aliases`."""

    version: int = -1
    paused: dict[tuple[str, str], Pause] = field(default_factory=dict)
    subscriptions: dict[tuple[str, str, str], list[str]] = field(default_factory=dict)
    aliases: dict[tuple[str, str], str] = field(default_factory=dict)
    latest_names: dict[tuple[str, str], str] = field(default_factory=dict)
    keys: dict[str, bool] = field(default_factory=dict)  # by id, whether each may still write
    # What each door's `load_policy` returned, by its type, and the doors that watch state changes.
    parts: dict[type, Any] = field(default_factory=dict)
    watchers: list[tuple[Extension[Any], Any]] = field(default_factory=list)

    def part(self, kind: type[Part]) -> Part | None:
        return self.parts.get(kind)

    def stored_name(self, app: str, name: str) -> str:
        return self.aliases.get((app, name), name)

    def shown_name(self, app: str, stored: str) -> str:
        return self.latest_names.get((app, stored), stored)

    def hooks(self, app: str, action: str, state: str) -> Sequence[str]:
        if not self.subscriptions or action.startswith(HOOK_PREFIX):
            return ()
        named = self.subscriptions.get((app, action, state), [])
        return named + self.subscriptions.get((app, EVERY_ACTION, state), [])


async def load(tx: Tx, version: int) -> Policy:
    if version < -1:
        raise StoreDown(
            schema.other_format(await tx.value("SELECT format FROM semel_meta")), lasting=True
        )
    policy = Policy(version, keys=await encryption.known_keys(tx))
    for extension in EXTENSIONS:
        if (part := await extension.load_policy(tx)) is not None:
            policy.parts[type(part)] = part
        if extension.watches(part):
            policy.watchers.append((extension, part))
    for row in await tx.rows(
        "SELECT app, action, paused_at, paused_by, paused_why FROM semel_actions"
        " WHERE paused_at IS NOT NULL"
    ):
        policy.paused[row[0], row[1]] = Pause(*row)
    for app, hook, action, state in await tx.rows(
        "SELECT app, hook, action, state FROM semel_subscriptions ORDER BY hook"
    ):
        policy.subscriptions.setdefault((app, action, state), []).append(hook)
    for app, name, stored in await tx.rows(
        "SELECT app, name, stored FROM semel_aliases ORDER BY made_at"
    ):
        for prefix in ("", UNDO_PREFIX):  # an undo is renamed with its action
            policy.aliases[app, prefix + name] = prefix + stored
            policy.latest_names[app, prefix + stored] = prefix + name
    return policy


async def current(tx: Tx) -> Policy:
    return await load(tx, (await tx.stamp())[1])


async def mark_changed(tx: Tx) -> None:
    await tx.run("UPDATE semel_meta SET policy_version = policy_version + 1")


async def pause(tx: Tx, pause: Pause) -> bool:
    """Whether it was running until now."""
    changed = await tx.run(
        "INSERT INTO semel_actions (app, action, paused_at, paused_by, paused_why)"
        " VALUES (?, ?, ?, ?, ?) ON CONFLICT (app, action) DO UPDATE"
        " SET paused_at = excluded.paused_at, paused_by = excluded.paused_by,"
        " paused_why = excluded.paused_why WHERE semel_actions.paused_at IS NULL",
        *pause,
    )
    if changed:
        await mark_changed(tx)
    return bool(changed)


async def resume(tx: Tx, app: str, action: str) -> bool:
    """Whether it was paused until now."""
    changed = await tx.run(
        "UPDATE semel_actions SET paused_at = NULL, paused_by = NULL, paused_why = NULL,"
        " unknowns_in_a_row = 0 WHERE app = ? AND action = ? AND paused_at IS NOT NULL",
        app,
        action,
    )
    if changed:
        await mark_changed(tx)
    return bool(changed)


async def is_paused(tx: Tx, app: str, action: str) -> bool:
    """As it stands now, and not as the transaction's policy has it."""
    sql = "SELECT paused_at FROM semel_actions WHERE app = ? AND action = ?"
    return await tx.value(sql, app, action) is not None


async def has_commands(tx: Tx, app: str, action: str) -> bool:
    return bool(
        await tx.rows(
            "SELECT 1 FROM semel_commands /*by semel_by_action*/"
            " WHERE action = ? AND app = ? LIMIT 1",
            action,
            app,
        )
    )


async def stored_name_after_rename(tx: Tx, known: Policy, app: str, name: str, former: str) -> str:
    """The name under which the action's commands are, be `former` new, corrected or mistyped."""
    present, wanted = known.stored_name(app, name), known.stored_name(app, former)
    if present == wanted or not await has_commands(tx, app, present):
        return wanted
    if await has_commands(tx, app, wanted):
        under = "both names" if present == name else f"both that name and {present!r}"
        raise InvalidInput(
            f"{name} is declared renamed_from={former!r}, but the ledger has commands "
            f"under {under}, and their keys cannot be merged"
        )
    return present


async def declare_renames(tx: Tx, app: str, renames: Mapping[str, str], now: float) -> None:
    await tx.lock([f"declare/{app}"])
    known = await current(tx)
    for name, former in renames.items():
        stored = await stored_name_after_rename(tx, known, app, name, former)
        if stored != known.stored_name(app, former) or stored == known.aliases.get((app, name)):
            continue
        await tx.run(
            "INSERT INTO semel_aliases VALUES (?, ?, ?, ?) ON CONFLICT (app, name)"
            " DO UPDATE SET stored = excluded.stored, made_at = excluded.made_at",
            *(app, name, stored, now),
        )
        await mark_changed(tx)


async def subscribe(tx: Tx, app: str, wanted: Collection[Subscription]) -> None:
    if await tx.run(
        "INSERT INTO semel_subscriptions SELECT ?, hook, action, state FROM batch WHERE true"
        " ON CONFLICT DO NOTHING",
        app,
        batch=Batch("hook text, action text, state text", sorted(wanted)),
    ):
        await mark_changed(tx)


async def drop_stale_subscriptions(
    tx: Tx, app: str, worker: str, served: Collection[str], wanted: Collection[Subscription]
) -> None:
    """Forget hooks that this worker's code has dropped, unless another worker still has them."""
    rows = await tx.rows("SELECT hook, action, state FROM semel_subscriptions WHERE app = ?", app)
    stale = {Subscription(*row) for row in rows}.difference(wanted)
    if not stale:
        return
    others = [w for w in await workers.read_all(tx, app) if w.alive and w.id != worker]
    for hook, action, state in sorted(stale):
        ours = action == EVERY_ACTION or action in served
        if ours and not any(hook in other.actions for other in others):
            await tx.run(
                "DELETE FROM semel_subscriptions"
                " WHERE app = ? AND hook = ? AND action = ? AND state = ?",
                *(app, hook, action, state),
            )
            await mark_changed(tx)
