"""What the doctor asks of PostgreSQL: whether it keeps every commit, and stays quick."""

from __future__ import annotations

from collections.abc import Sequence

from semel.store.database import Assessment, Tx

# By then each claim steps over hundreds of pages of dead index entries.
STALE_SNAPSHOT_TRANSACTIONS = 100_000

_USE_THE_PRIMARY = "Point the URL at a primary that takes writes."
_AFTER_FAILOVER = (
    "Name every replica that may be promoted in synchronous_standby_names, "
    "or run `semel restored` after each promotion, before any worker connects."
)


async def durability(tx: Tx, tables: Sequence[str]) -> list[Assessment]:
    rows = await tx.rows(
        "SELECT name, setting FROM pg_settings WHERE name IN (?*)"
        " UNION ALL SELECT 'in_recovery', pg_is_in_recovery()::text"
        " UNION ALL SELECT 'unlogged', coalesce(string_agg(relname, ', '), '') FROM pg_class"
        " WHERE relname IN (?*) AND pg_table_is_visible(oid) AND relpersistence <> 'p'",
        ["fsync", "full_page_writes", "default_transaction_read_only"],
        list(tables),
    )
    settings = {row[0]: row[1] for row in rows}
    found = []
    if settings["fsync"] != "on":
        text = "fsync is off, so a power cut loses commits."
        found.append(Assessment("failed", text, "Set fsync = on."))
    if settings["unlogged"]:
        text = f"A crash empties these unlogged tables: {settings['unlogged']}."
        found.append(Assessment("failed", text, "Run ALTER TABLE … SET LOGGED on each."))
    if settings["in_recovery"] == "true":
        found.append(Assessment("failed", "This server is a standby.", _USE_THE_PRIMARY))
    elif settings["default_transaction_read_only"] == "on":
        found.append(Assessment("failed", "This database is read-only.", _USE_THE_PRIMARY))
    if settings["full_page_writes"] == "off":
        text = "full_page_writes is off, so a power cut can corrupt the ledger."
        remedy = "Turn it on, unless the storage never tears a page, as on ZFS."
        found.append(Assessment("warning", text, remedy))
    fine = "fsync and full_page_writes are on, and semel commits synchronously."
    return found or [Assessment("ok", fine)]


async def replicas(tx: Tx) -> list[Assessment]:
    awaited = await tx.value("SELECT current_setting('synchronous_standby_names')")
    connected = await tx.rows("SELECT application_name, sync_state FROM pg_stat_replication")
    idle_slots = await tx.rows(
        "SELECT slot_name::text FROM pg_replication_slots"
        " WHERE NOT active AND slot_type = 'physical'"
    )
    if awaited and any(state is None for _, state in connected):
        text = "This user may not see which replicas are synchronous."
        return [Assessment("unverified", text, "GRANT pg_read_all_stats TO the user.")]
    behind = [name or "unnamed" for name, state in connected if state not in ("sync", "quorum")]
    if awaited and len(behind) == len(connected):
        text = "Commits wait for a synchronous replica, and none is connected."
        return [Assessment("failed", text, "Bring it back, or change synchronous_standby_names.")]
    if behind := behind + [f"slot {slot} (not connected)" for (slot,) in idle_slots]:
        text = (
            f"Asynchronous replicas: {', '.join(behind)}. "
            "Promoting one can lose commits, and effects would then be repeated."
        )
        return [Assessment("warning", text, _AFTER_FAILOVER)]
    text = "Every replica is synchronous." if connected else "No replica is connected."
    return [Assessment("ok", text)]


async def vacuum(tx: Tx) -> list[Assessment]:
    [(process, age)] = await tx.rows(
        "SELECT pid, greatest(age(backend_xmin), age(backend_xid)) AS held FROM pg_stat_activity"
        " WHERE datname = current_database() ORDER BY held DESC NULLS LAST LIMIT 1"
    )
    if (age or 0) >= STALE_SNAPSHOT_TRANSACTIONS:
        text = (
            f"Process {process} has held a snapshot for {age:,} transactions. "
            "Dead rows cannot be removed meanwhile, so claiming slows down."
        )
        return [Assessment("warning", text, "End its transaction.")]
    if await tx.value("SELECT current_setting('autovacuum')") != "on":
        text = "autovacuum is off, so dead rows pile up and claiming slows down."
        return [Assessment("warning", text, "Set autovacuum = on.")]
    return [Assessment("ok", "Nothing holds back the removal of dead rows.")]
