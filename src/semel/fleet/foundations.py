"""Findings about the database itself: whether it keeps every commit, and stays quick."""

from __future__ import annotations

from semel.core.errors import InvalidInput
from semel.fleet.findings import Finding, some_of
from semel.store import health, layout, schema
from semel.store.database import Tx

# By then each claim steps over hundreds of pages of dead index entries.
STALE_SNAPSHOT_TRANSACTIONS = 100_000

_SQLITE_WANTS = {"journal_mode": "wal", "synchronous": "2", "fullfsync": "1"}
_USE_THE_PRIMARY = "Point the URL at a primary that takes writes."
_AFTER_FAILOVER = (
    "Name every replica that may be promoted in synchronous_standby_names, "
    "or run `semel restored` after each promotion, before any worker connects."
)


async def durability(tx: Tx) -> list[Finding]:
    found = await health.settings(tx)
    if tx.dialect == "sqlite":
        fine = "Every commit is synced to disk (WAL, synchronous=FULL)."
        faults = [
            (f"{name} is {found[name]}, not {wanted}.", "Restart semel, which sets it on opening.")
            for name, wanted in _SQLITE_WANTS.items()
            if found[name] != wanted
        ]
    else:
        fine = "fsync and full_page_writes are on, and semel commits synchronously."
        faults = _postgres_faults(found)
    findings = [Finding("durability", "failed", *fault) for fault in faults]
    if found.get("full_page_writes") == "off":
        text = "full_page_writes is off, so a power cut can corrupt the ledger."
        remedy = "Turn it on, unless the storage never tears a page, as on ZFS."
        findings.append(Finding("durability", "warning", text, remedy))
    return findings or [Finding("durability", "ok", fine)]


def _postgres_faults(found: dict[str, str]) -> list[tuple[str, str]]:
    faults = []
    if found["fsync"] != "on":
        faults.append(("fsync is off, so a power cut loses commits.", "Set fsync = on."))
    if found["unlogged"]:
        text = f"A crash empties these unlogged tables: {found['unlogged']}."
        faults.append((text, "Run ALTER TABLE … SET LOGGED on each."))
    if found["in_recovery"] == "true":
        faults.append(("This server is a standby.", _USE_THE_PRIMARY))
    elif found["default_transaction_read_only"] == "on":
        faults.append(("This database is read-only.", _USE_THE_PRIMARY))
    return faults


async def schema_version(tx: Tx) -> list[Finding]:
    try:
        meta = await schema.read_meta(tx)
    except InvalidInput as newer:
        return [Finding("schema", "failed", f"Since it was opened, {newer}.", "Upgrade semel.")]
    if meta is not None and meta.format < schema.current_format():
        text = f"The ledger's format is {meta.format}, not {schema.current_format()}."
        return [Finding("schema", "failed", text, "Restart semel, which migrates on opening.")]
    if absent := await layout.missing(tx):
        text = f"The ledger lacks these tables or indexes: {some_of(absent)}."
        remedy = "Stop the workers, and make them again as semel/store/migrations does."
        return [Finding("schema", "failed", text, remedy)]
    text = f"The ledger is at format {schema.current_format()}, with every table and index."
    return [Finding("schema", "ok", text)]


async def replicas(tx: Tx) -> list[Finding]:
    awaited, connected, idle_slots = await health.replication(tx)
    if awaited and any(state is None for _, state in connected):
        text = "This user may not see which replicas are synchronous."
        return [Finding("replicas", "unverified", text, "GRANT pg_read_all_stats TO the user.")]
    behind = [name or "unnamed" for name, state in connected if state not in ("sync", "quorum")]
    if awaited and len(behind) == len(connected):
        text = "Commits wait for a synchronous replica, and none is connected."
        remedy = "Bring it back, or change synchronous_standby_names."
        return [Finding("replicas", "failed", text, remedy)]
    if behind := behind + [f"slot {slot} (not connected)" for slot in idle_slots]:
        text = (
            f"Asynchronous replicas: {some_of(behind)}. "
            "Promoting one can lose commits, and effects would then be repeated."
        )
        return [Finding("replicas", "warning", text, _AFTER_FAILOVER)]
    text = "Every replica is synchronous." if connected else "No replica is connected."
    return [Finding("replicas", "ok", text)]


async def vacuum(tx: Tx) -> list[Finding]:
    process, age = await health.oldest_snapshot(tx)
    if age >= STALE_SNAPSHOT_TRANSACTIONS:
        text = (
            f"Process {process} has held a snapshot for {age:,} transactions. "
            "Dead rows cannot be removed meanwhile, so claiming slows down."
        )
        return [Finding("vacuum", "warning", text, "End its transaction.")]
    if (await health.settings(tx))["autovacuum"] != "on":
        text = "autovacuum is off, so dead rows pile up and claiming slows down."
        return [Finding("vacuum", "warning", text, "Set autovacuum = on.")]
    return [Finding("vacuum", "ok", "Nothing holds back the removal of dead rows.")]
