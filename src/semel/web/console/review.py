"""What a dialog shows of the commands that it is about, and the check of what is typed into it.

It changes nothing. Typed values go back as members of a JSON object, in text, which the script
adds to the control. So JavaScript rounds no number.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel
from pydantic import Field as Limit
from starlette.responses import Response

from semel.core.approval import spoken as spoken_approvals
from semel.core.command import shown_args
from semel.core.decisions import Signature, why_not_retryable
from semel.core.encrypted import is_encrypted
from semel.core.errors import InvalidInput, Stale
from semel.core.limits import storable
from semel.core.payload import MASK, values_at
from semel.core.record import Record
from semel.core.rule import State
from semel.operations import previews
from semel.runtime.definition import Definition
from semel.web.api import wire
from semel.web.api.catalogue import schema_or_anything
from semel.web.api.models import ResponseBody
from semel.web.console import fields
from semel.web.console.cards import Card, card_of
from semel.web.console.fields import ABSENT, Arguments, Field, Json
from semel.web.console.forms import offered_in
from semel.web.console.needs import MANY_OF_ONE
from semel.web.console.rendering import HEADERS, Visit, fragment
from semel.web.console.totals import totals_of
from semel.web.console.wording import as_json, leaves

MOST_CHARACTERS = 4_000_000  # of all the arguments in one dialog

Typed = dict[fields.Path, str]


class _Seen(BaseModel):
    command: str
    version: int
    typed: list[tuple[fields.Path, str]] | None = None  # None until the person has pressed on


class _Asked(BaseModel):
    ask: str
    subjects: Annotated[list[_Seen], Limit(max_length=MANY_OF_ONE)]
    without_result: bool = False


class _ReviewedSubject(ResponseBody):
    """The last three are null for a command that has changed since the person saw it."""

    html: str
    preview: str
    members: str | None
    problem: str | None
    final: str | None


class _Review(ResponseBody):
    summary: str
    subjects: list[_ReviewedSubject]


@dataclass
class _Subject:
    card: Card
    form: Sequence[Field] = ()
    needs_result: bool = False
    final: str | None = None  # why it cannot be tried again
    members: str = ""
    problem: str = ""
    changes: Sequence[tuple[str, Any, Any]] = ()
    held: str = ""  # whose approval a correction would need


async def answer(visit: Visit) -> Response:
    visit.require_operator()  # a preview could be used to guess at a secret
    asked = await wire.read_model(visit.request, _Asked)
    records = await previews.subjects(visit.engine, [storable(s.command) for s in asked.subjects])
    if len(records) > 1 and sum(len(r.args or "") for r in records.values()) > MOST_CHARACTERS:
        raise InvalidInput("their arguments are too long to show together; select fewer")
    if asked.ask == "approve" and any(is_encrypted(r.args) for r in records.values()):
        raise InvalidInput("this server lacks the key to the arguments, so it cannot show them")
    found: list[_Subject | None] = []  # None for one that has changed since it was seen
    for seen in asked.subjects:
        record = records.get(seen.command)
        is_as_seen = record is not None and record.version == seen.version
        found.append(await _subject(visit, asked, seen, record) if record and is_as_seen else None)
    current = [subject for subject in found if subject]
    schemas = {s.card.action: s.card.record for s in current}
    described = {name: _schema_of(visit.engine.action_of(r)) for name, r in schemas.items()}
    totals = totals_of((s.card.action, described[s.card.action], s.card.args) for s in current)
    body = _Review(
        summary=fragment(visit, "review.html", "summary", asked.ask, current, totals),
        subjects=[
            _ReviewedSubject(
                html=fragment(visit, "review.html", "subject", asked.ask, subject),
                preview=fragment(visit, "review.html", "preview", subject),
                members=subject.members if subject else None,
                problem=subject.problem if subject else None,
                final=subject.final if subject else None,
            )
            for subject in found
        ],
    )
    return wire.json_response(body, 200, HEADERS)


def _schema_of(action: Definition | None) -> Json:
    return schema_or_anything(action.codec.arguments.json_schema) if action else {}


async def _subject(visit: Visit, asked: _Asked, seen: _Seen, record: Record) -> _Subject:
    subject, action = _Subject(card_of(visit, record)), visit.engine.action_of(record)
    try:
        if asked.ask == "absent":
            subject.final = _why_final(record)
        elif asked.ask == "happened":
            _ask_for_result(subject, action)
            if seen.typed is not None:
                _check_result(subject, action, dict(seen.typed), asked.without_result)
        elif asked.ask == "correct" and isinstance(args := subject.card.args, dict):
            schema = _schema_of(action)
            form = Arguments(schema, await offered_in(visit, [schema]), (), in_a_plan=False)
            subject.form = form.fields((), args)
            if seen.typed is not None:
                await _check_correction(visit, subject, dict(seen.typed))
    except (InvalidInput, Stale) as refusal:
        subject.problem = str(refusal)
    return subject


def _why_final(record: Record) -> str | None:
    if record.facts.moved_past:
        return "was left behind by its workflow"
    return why_not_retryable(record) or (None if record.args else "had its arguments pruned")


def _ask_for_result(subject: _Subject, action: Definition | None) -> None:
    if action is not None and action.codec.result_type in (None, type(None)):
        return
    schema = schema_or_anything(action.codec.result.json_schema) if action else {}
    try:
        if action is not None:
            action.codec.encode_given_result(None)
    except InvalidInput:
        subject.needs_result = True
    whole = {"properties": {"result": schema}, "$defs": schema.get("$defs", {})}
    whole["required"] = ["result"] if subject.needs_result else []
    subject.form = Arguments(whole, {}, (), in_a_plan=False).fields((), {})


def _values(form: Sequence[Field], typed: Typed, *, keep_empty: bool) -> Json:
    values: Json = {}
    for field in (field for field in form if field.path in typed):
        value = fields.read(field.reading, typed[field.path])
        if value is ABSENT and keep_empty:
            value = field.when_empty
        if value is not ABSENT:
            holder = values
            for name in field.path[:-1]:
                holder = holder.setdefault(str(name), {})
            holder[str(field.path[-1])] = value
    return values


def _check_result(
    subject: _Subject, action: Definition | None, typed: Typed, without_result: bool
) -> None:
    result = _values(subject.form, typed, keep_empty=False).get("result")
    if result is not None:
        if action is not None:
            action.codec.encode_given_result(result)
        subject.members = f'"result":{as_json(result)}'
    elif subject.needs_result and not without_result:
        raise InvalidInput("give its result, which its callers and its workflow wait for")


async def _check_correction(visit: Visit, subject: _Subject, typed: Typed) -> None:
    record, args = subject.card.record, _values(subject.form, typed, keep_empty=True)
    by = Signature(visit.holder.name, None, record.version)
    after = await previews.corrected(visit.engine, record.id, args, by)
    if after.args == record.args:
        raise InvalidInput(
            "nothing is changed. To try it again as it is, close this and press Retry"
        )
    subject.changes = _changes(record, after)
    if after.state == State.HELD:
        subject.held = spoken_approvals(after) or "Somebody must approve the new arguments."
    subject.members = f'"args":{as_json(args)}'


def _changes(before: Record, after: Record) -> list[tuple[str, Any, Any]]:
    """One mask looks like another, so secrets are compared by their values."""
    old, new = dict(leaves(shown_args(before))), dict(leaves(shown_args(after)))
    changes = {
        name: (old.get(name, "(none)"), new.get(name, "(none)"))
        for name in old | new
        if repr(old.get(name, ABSENT)) != repr(new.get(name, ABSENT))
    }
    former = _secrets(before)
    for name, secret in _secrets(after).items():
        if former.get(name) != secret:
            changes[name] = MASK if name in former else "(none)", "(a new secret)"
    return [(name, *values) for name, values in changes.items()]


def _secrets(record: Record) -> Json:
    paths = record.facts.secret_args
    names = (".".join(map(str, path)) for path in paths)
    return dict(zip(names, values_at(record.args or "{}", paths), strict=True))
