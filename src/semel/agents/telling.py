"""What the model is told. Models retry errors, so none of this is ever sent as one."""

from __future__ import annotations

import json
from datetime import UTC, datetime

from semel.agents.model import has_result, receipt_of
from semel.core.approval import spoken
from semel.core.budgets import OVER_BUDGET
from semel.core.record import Record
from semel.core.rule import State

_NO_WAY_ROUND = "Do not try other arguments or other tools to get it done. Tell the user."


def _note(*sentences: str | None) -> str:
    return f"[semel: {' '.join(filter(None, sentences))}]"


def _receipt(record: Record) -> str:
    return f"Receipt {receipt_of(record)}."


def _quoted(record: Record) -> str | None:
    """The reason is quoted, so that the model does not take a target's words for our advice."""
    reason = record.shown_reason
    return reason and f"The reason on record: {json.dumps(reason, ensure_ascii=False)}."


def done(record: Record) -> str:
    return _note("Done.", _receipt(record))


def refused(cause: object) -> str:
    return _note(f"Nothing was done: {cause}.")


def unrecorded(cause: object) -> str:
    return _note(f"Done, though that is not on record yet ({cause}). Do not do it again.")


def unsure(cause: object) -> str:
    return _note(
        f"This call may have happened: its outcome is not on record ({cause}).", _NO_WAY_ROUND
    )


def about(record: Record, *, replayed: bool) -> str:
    """For a call whose tool has not returned just now."""
    match record.state:
        case State.SUCCEEDED:
            lacking = None if has_result(record) else "Its result is not available."
            return _note(already_done(record) if replayed else "Done.", lacking, _receipt(record))
        case State.IN_DOUBT:
            return _note(
                "This call may have happened: its outcome is unknown, so it was not made again. "
                "A check or a person will find out.",
                *(_quoted(record), _NO_WAY_ROUND),
            )
        case State.HELD:
            return _note(
                "Nothing has happened yet: this call waits for a person's approval.",
                *(record.reason or record.facts.door.get("held_for"), spoken(record)),
                f"{_NO_WAY_ROUND} Once it is approved, make the same call again.",
            )
        case State.RUNNING:
            return _note("An earlier call for this is still running.", _NO_WAY_ROUND)
        case State.PENDING:
            return _note(
                "Nothing has happened yet: this call cannot start now. Make the same call later.",
                *(_quoted(record), _NO_WAY_ROUND),
            )
    is_ruled_out = record.state == State.CANCELLED or record.code == OVER_BUDGET
    advice = _NO_WAY_ROUND if is_ruled_out else None
    return _note("This did not happen.", _quoted(record), advice, _receipt(record))


def already_done(record: Record) -> str:
    when = f"{datetime.fromtimestamp(record.finished_at or 0, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return f"This was already done, at {when}. Nothing new happened now. Tell the user so."
