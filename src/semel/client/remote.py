"""A command as the server told it."""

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
    __slots__ = ("_told",)

    def __init__(self, told: dict[str, Any], codec: Codec | None = None) -> None:
        super().__init__(_record_of(told), codec, told["action"], told["replayed"])
        self._told = told

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteCommand, (self._told,)

    @property
    def token(self) -> str:
        return str(self._told["token"])


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def result_text(told: dict[str, Any]) -> str:
    """The result as the ledger stores it."""
    text, details = json.dumps(told["result"]), told.get("resultDetails")
    if not told["resultAvailable"]:
        return text + LOST
    return text if details is None else joined(text, details, "the result")


def _record_of(told: dict[str, Any]) -> Record:
    story = [
        Line(_seconds(line["at"]), line["event"], line["attempt"], line["actor"], line["text"])
        for line in told["history"]
    ]
    alike = "id app action key actor lane parent state version reason code"
    record = Record(
        **{name: told[name] for name in alike.split()},
        created_at=_seconds(told["createdAt"]),
        changed_at=story[-1].at if story else _seconds(told["createdAt"]),
        finished_at=told["finishedAt"] and _seconds(told["finishedAt"]),
        args=None if told["args"] is None else json.dumps(told["args"]),
        result=result_text(told) if told["resultAvailable"] or told["result"] is not None else None,
        conflict=told["conflict"],
        passed=None,
        terms_text=Terms(workflow=told["workflow"]).text,
        story=story,
    )
    record.facts.notes = told["notes"]
    return record
