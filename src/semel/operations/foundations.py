"""Findings about the database itself: whether it keeps every commit, and stays quick."""

from __future__ import annotations

from semel.core.errors import InvalidInput
from semel.operations.findings import Finding, some_of
from semel.store import layout, schema
from semel.store.database import FORMAT, Assessment, Database, Tx, Work


def assessed(topic: str, assess: Work[list[Assessment]]) -> Work[list[Finding]]:
    """A question for the store's driver, with its answers as findings."""

    async def question(tx: Tx) -> list[Finding]:
        return [Finding(topic, *answer) for answer in await assess(tx)]

    return question


def durability(database: Database) -> Work[list[Finding]]:
    tables = layout.declared("TABLE")
    return assessed("durability", lambda tx: database.assess_durability(tx, tables))


async def schema_version(tx: Tx) -> list[Finding]:
    try:
        meta = await schema.read_meta(tx)
    except InvalidInput as newer:
        return [Finding("schema", "failed", f"Since it was opened, {newer}.", "Upgrade semel.")]
    if meta is not None and meta.format < FORMAT:
        text = f"The ledger's format is {meta.format}, not {FORMAT}."
        return [Finding("schema", "failed", text, "Restart semel, which migrates on opening.")]
    if absent := await layout.missing(tx):
        text = f"The ledger lacks these tables or indexes: {some_of(absent)}."
        remedy = "Stop the workers, and make them again as semel/store/migrations does."
        return [Finding("schema", "failed", text, remedy)]
    text = f"The ledger is at format {FORMAT}, with every table and index."
    return [Finding("schema", "ok", text)]
