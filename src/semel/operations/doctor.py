"""Says which promises a deployment keeps. It only reads, and what it cannot verify is not ready."""

from __future__ import annotations

import asyncio
import logging

from semel.core.errors import Error
from semel.operations import alerts, foundations, schedules, usage
from semel.operations.census import OLD_DOUBT_SECONDS, Census
from semel.operations.findings import Diagnosis, Finding
from semel.runtime.engine import Engine
from semel.runtime.registry import Registry
from semel.store.database import Work

__all__ = ["Diagnosis", "Finding", "examine"]

log = logging.getLogger("semel")

_QUICK_SECONDS = 5.0
_CENSUS_SECONDS = 300.0


async def examine(
    engine: Engine,
    *,
    deep: bool = True,
    code: Registry | None = None,
    old_doubt_seconds: float = OLD_DOUBT_SECONDS,
) -> Diagnosis:
    """Without `deep`, check only what readiness needs, which costs the same on any ledger.

    `code` is the app to compare with the ledger, where that is not the engine's own.
    """
    database = engine.ledger.database
    durability, schema = await asyncio.gather(
        _ask(engine, "durability", foundations.durability(database), _QUICK_SECONDS),
        _ask(engine, "schema", foundations.schema_version, _QUICK_SECONDS),
    )
    if fault := engine.ledger.write_fault():
        remedy = "Free some space if its disk is full. Work resumes once it takes writes."
        durability.append(Finding("durability", "failed", f"Writes are failing: {fault}.", remedy))
    findings = [*durability, *schema, *_own_worker(engine)]
    if engine.scope is not None and (why := engine.ledger.why_unreadable()):
        findings.append(
            Finding("worker", "failed", f"It begins nothing, as {why}.", "Restart it so.")
        )
    if deep and all(finding.passes for finding in schema):
        code = code or (engine.registry if engine.scope else None)
        census = Census(code, old_doubt_seconds)
        further = database.further_assessments()
        questions: dict[str, Work[list[Finding]]] = {
            **{topic: foundations.assessed(topic, assess) for topic, assess in further.items()},
            "backlog": census.backlog,
            "actions": census.actions,
            "lanes": census.lanes,
            "doubts": census.doubts,
            "budgets": lambda tx: usage.findings(tx, code),
            "statements": census.statements,
            "alerts": lambda tx: alerts.findings(tx, code.name if code else engine.scope),
            "schedules": lambda tx: schedules.findings(tx, code.name if code else engine.scope),
        }
        for topic, question in questions.items():
            findings += await _ask(engine, topic, question, _CENSUS_SECONDS)
    return Diagnosis(findings)


def unreachable(topic: str, cause: object) -> Finding:
    remedy = "Check the ledger's URL, its user's rights, and that the database is up."
    return Finding(topic, "unverified", f"It could not be examined: {cause}", remedy)


async def _ask(
    engine: Engine, topic: str, question: Work[list[Finding]], seconds: float
) -> list[Finding]:
    try:
        async with asyncio.timeout(seconds):
            return await engine.ledger.read(question)
    except TimeoutError:
        return [unreachable(topic, f"the ledger did not answer within {seconds:.0f} s")]
    except Error as error:
        return [unreachable(topic, error)]
    except Exception as error:  # such as a catalog that a hosted database does not have
        log.warning("the doctor's question about %s failed: %s", topic, error)
        return [unreachable(topic, f"the database answered with {type(error).__name__}")]


def _own_worker(engine: Engine) -> list[Finding]:
    worker = engine.worker
    if engine.leaving or (worker is not None and not worker.accepting):
        text = "This process is leaving, and begins no more commands."
        return [Finding("worker", "failed", text, "Send commands to another process.")]
    if worker is None:
        return []
    if engine.host.monotonic() >= worker.lease.valid_until:
        text = "This worker's lease has lapsed, so it begins nothing."
        return [Finding("worker", "failed", text, "It resumes once the ledger answers again.")]
    return [Finding("worker", "ok", "This worker is active, and holds its lease.")]
