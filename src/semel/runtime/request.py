"""What a caller asks for, before it has arguments and becomes a draft."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from semel.core import errors
from semel.core.costs import Cap
from semel.core.durations import Duration, seconds
from semel.core.encrypted import is_encrypted
from semel.core.flow import checked_priority
from semel.core.intake import Draft
from semel.core.limits import checked_name
from semel.core.payload import Payload
from semel.core.record import Record
from semel.runtime.app_ledger import AppLedger
from semel.runtime.costs import price_of
from semel.runtime.definition import Definition

# `datetime.max` itself would round to a year that cannot be shown.
_LAST_MOMENT = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def timestamp(date: datetime, what: str) -> float:
    if date.utcoffset() is None:
        raise errors.InvalidInput(f"{what} is a datetime with no time zone; give it one")
    return min(date.timestamp(), _LAST_MOMENT)


class Request:
    """The options of `once`, checked."""

    def __init__(
        self,
        action: Definition,
        key: str,
        lane: str | None = None,
        delay: Duration | datetime | None = None,
        start_within: Duration | None = None,
        wait: Duration | None = None,
        actor: str | None = None,
        tx: object = None,
        priority: int | None = None,
        subject: str | None = None,
    ) -> None:
        self.action = action
        self.key = checked_name(key, "the key")
        self.tx = tx
        self.lane = None if lane is None else checked_name(lane, "lane")
        self.actor = None if actor is None else checked_name(actor, "actor")
        self.delay = 0.0
        self.not_before: float | None = None
        if isinstance(delay, datetime):
            self.not_before = timestamp(delay, "delay")
        elif delay is not None:
            self.delay = seconds(delay, "delay")
        self.start_within: float | None = None
        if start_within is not None:
            self.start_within = seconds(start_within, "start_within", positive=True)
        self.wait = None if wait is None else seconds(wait, "wait")
        self.subject = None if subject is None else checked_name(subject, "subject")
        self.priority = None if priority is None else checked_priority(priority)
        self.door: dict[str, Any] | None = None
        self.caps: dict[str, Cap] | None = None

    def encode(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Payload, dict[str, Any]]:
        codec = self.action.codec
        return codec.encode_args(codec.bind(args, kwargs) if args else kwargs)

    def draft(self, app: AppLedger, args: Payload, stored_name: str | None = None) -> Draft:
        draft = Draft(
            app.host.new_id(),
            app.registry.name,
            stored_name or app.stored_name(self.action.name),
            self.key,
            args,
            self.action.terms,
            self.actor,
            self.lane,
            self.delay,
            self.not_before,
            self.start_within,
        )
        draft.door, draft.priority, draft.subject = self.door, self.priority, self.subject
        if app.ledger.policy.keys:
            app.ledger.refuse_work_without_keys()
        if self.action.per:
            values = self.action.codec.arguments.load(args.text)
            draft.limit_key = self.action.limit_key(values)
        if self.action.declared.cost is not None or self.caps:
            draft.caps = self.caps
            draft.price = price_of(app.registry.budgets, self.action, args.text, args.secrets)
        if self.action.approve_when is not None:
            draft.exempt = self.action.is_exempt(args.text)
        for listener in app.registry.on_draft:
            listener(draft)
        if app.registry.spans is not None:
            app.registry.spans.stamp(draft)
        return draft


def require_same_arguments(action: Definition, draft: Draft, record: Record) -> None:
    if record.id != draft.id and (is_encrypted(record.args) or is_encrypted(record.result)):
        raise errors.Unavailable(
            f"{action.name} {draft.key!r} is encrypted, and no key here opens it"
        )
    if record.id != draft.id and (names := action.codec.differing(record, draft.args)):
        if draft.was_corrected_in(record):
            return
        raise errors.KeyConflict(
            f"{action.name} {draft.key!r} was already used with a different {', '.join(names)}; "
            "nothing was changed",
            names,
        )
