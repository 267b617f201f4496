"""A command as the server reported it."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any

from semel.core.codec import Codec
from semel.core.command import Command
from semel.core.payload import joined
from semel.core.record import LOST, Line, Record
from semel.core.terms import Terms


class RemoteCommand(Command):
    __slots__ = ("_reported",)

    def __init__(self, reported: dict[str, Any], codec: Codec | None = None) -> None:
        super().__init__(_record_of(reported), codec, reported["action"], reported["replayed"])
        self._reported = reported

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteCommand, (self._reported,)

    @property
    def token(self) -> str:
        return str(self._reported["token"])


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def result_text(reported: dict[str, Any]) -> str:
    """The result as the ledger stores it."""
    text, details = json.dumps(reported["result"]), reported.get("resultDetails")
    if not reported["resultAvailable"]:
        return text + LOST
    return text if details is None else joined(text, details, "the result")


def _record_of(reported: dict[str, Any]) -> Record:
    story = [
        Line(_seconds(line["at"]), line["event"], line["attempt"], line["actor"], line["text"])
        for line in reported["history"]
    ]
    alike = "id app action key actor lane parent state version reason code"
    record = Record(
        **{name: reported[name] for name in alike.split()},
        created_at=_seconds(reported["createdAt"]),
        changed_at=story[-1].at if story else _seconds(reported["createdAt"]),
        finished_at=reported["finishedAt"] and _seconds(reported["finishedAt"]),
        args=None if reported["args"] is None else json.dumps(reported["args"]),
        result=result_text(reported)
        if reported["resultAvailable"] or reported["result"] is not None
        else None,
        conflict=reported["conflict"],
        passed=None,
        priority=reported.get("priority", 0),
        subject=reported.get("subject"),
        terms_text=Terms(workflow=reported["workflow"]).text,
        story=story,
    )
    facts = record.facts
    facts.notes, facts.undo = reported["notes"], reported.get("undo")
    facts.resent = reported.get("resent", False)
    if approvals := reported.get("approvals"):
        facts.needs_approval, facts.approved = True, not approvals["missing"]
        facts.approvers, facts.people = approvals["by"], len(approvals["by"]) + approvals["missing"]
    return record
