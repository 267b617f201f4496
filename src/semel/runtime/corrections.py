"""What a person gives a command: corrected arguments, or its result.

The command line decides without the app's code. It goes by the outlines that the app has left in
the ledger, and leaves the app's validators to the process that reads the value.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from semel.core.approval import Demand
from semel.core.codec import Codec, untyped_payload
from semel.core.errors import InvalidInput
from semel.core.explaining import explain
from semel.core.payload import Payload, digest, joined, kept_digests, plain, split
from semel.core.record import JsonPath, Record
from semel.core.spelling import no_such
from semel.runtime import signatures
from semel.runtime.app_ledger import AppLedger
from semel.store import relatives
from semel.store.extensions import runs_in_place
from semel.store.session import Session

if TYPE_CHECKING:
    from semel.core.values.outline import Outline


async def corrected(
    session: Session, engine: AppLedger, record: Record, args: Mapping[str, Any]
) -> Payload | None:
    """The stored arguments with these laid over them, or None if that changes nothing."""
    from semel.core.values.correcting import Overlay
    from semel.core.values.shape import outermost

    if runs_in_place(record.action):
        raise InvalidInput(
            f"{record.action} runs with what its caller passes, so it cannot be corrected"
        )
    engine.ledger.require_keys(session.policy)
    if not isinstance(args, Mapping):
        raise InvalidInput("args must be a mapping from parameter names to values")
    action, stored = engine.action_of(record), plain(record.args or "{}")
    codec = None if action is None else action.codec
    known = None if codec else await signatures.read(session.tx, record)
    outline = codec.arguments.outline if codec else known and known.arguments
    written = kept_digests(record.facts.digests or {})[0] if record.args is None else stored
    names = outline.tables(())[0]["fields"] if outline else written or args
    if strangers := [name for name in args if name not in names]:
        raise InvalidInput(f"{record.action}: {no_such('argument', strangers[0], names)}")
    overlay = Overlay(outline, record.facts.secret_args)
    given = overlay.named_for_input(overlay.unmasked(args, stored, []), stored, [])
    if codec:
        payload = _with_code(codec, record, given)
    else:
        payload = _without_code(record, given, outline, is_final=bool(known and known.is_untyped))
    if record.args is None:
        _require_all_known(record, given, payload, outline, codec)
    elif payload.text == record.args or _is_unchanged(record, payload, codec):
        return None
    # What was a secret stays one, even where no annotation says so.
    tree = plain(payload.text)
    former = [_part_of(tree, path) for path in record.facts.secret_args]
    secrets = outermost([*payload.secrets, *filter(None, former)])
    passed = None if record.passed is None else {*record.passed.split(","), *args} - {""}
    return Payload(payload.text, secrets, None if passed is None else ",".join(sorted(passed)))


async def approval_needed(
    session: Session, engine: AppLedger, record: Record, args: Payload
) -> Demand:
    """A workflow's `when` speaks of the workflow's arguments, so it cannot exempt a step's."""
    people: list[int] = []
    requesters: list[str | None] = []
    for workflow in await relatives.workflows_above(session, record):
        declared = engine.action_of(workflow)
        terms = [workflow.terms, *([declared.terms] if declared else [])]
        people += [each.people for each in terms if each.approval]
        people += [workflow.facts.people] if workflow.facts.needs_approval else []
        requesters += [workflow.actor, *workflow.facts.requesters]
    action = engine.action_of(record)
    exempt = action is not None and action.is_exempt(args.text)
    return Demand(exempt, max(people, default=None), tuple(requesters))


def _with_code(codec: Codec, record: Record, given: dict[str, Any]) -> Payload:
    from semel.core.values.correcting import corrected_values

    with codec.arguments.refusing():
        values = corrected_values(codec.arguments, record.args, given)
        return codec.arguments.store(values)[0]


def _is_unchanged(record: Record, payload: Payload, codec: Codec | None) -> bool:
    from semel.core.values.parts import same

    assert record.args is not None
    if digest(plain(payload.text)) != digest(plain(record.args)):
        return False
    try:
        return not codec or same(*map(codec.arguments.load, (record.args, payload.text)))
    except ValueError:
        return False


def _without_code(
    record: Record, given: dict[str, Any], outline: Outline | None, *, is_final: bool
) -> Payload:
    from semel.core.values.correcting import Overlay

    what, stored = f"arguments of {record.action}", plain(record.args or "{}")
    new, overlay = untyped_payload(given, what), Overlay(outline, ())
    given, secrets = plain(new.text), list(new.secrets)
    if outline is not None:
        stored = {name: held for name, held in stored.items() if outline.at([name])}
    tree = dict.fromkeys(stored) | overlay.merged(given, stored, [])
    if outline is not None:
        _require_fit(outline, tree, what)
        secrets += outline.secrets_in(tree)
    else:
        for name, value in given.items():
            _require_like(stored.get(name), value, f"{what}: {name}")
            # Nothing tells what this argument may hold, so it is treated as a secret throughout.
            was_secret = any(path[0] == name for path in record.facts.secret_args)
            if value is not None and (was_secret or _has_gaps(stored.get(name))):
                secrets.append([name])
    text, rest = untyped_payload(tree, what).text, split(record.args or "")[1]
    if "\n" not in (record.args or "") and (is_final or outline is None):
        return Payload(text, secrets)
    first, earlier = rest.get("correction", (record.args, {}))
    second = {"correction": [first, overlay.merged(given, earlier, [])]}
    if "secrets" in rest:
        second["secrets"] = rest["secrets"]
    return Payload(joined(text, second, what), secrets)


def _require_fit(outline: Outline, tree: Any, what: str) -> None:
    from semel.core.values.shape import NOT_A_NUMBER, Unkept

    try:
        outline.validator.validate_json(json.dumps(tree))
    except ValueError as error:
        raise InvalidInput(f"{what}: {explain(error)}") from None
    if (path := outline.boolean_for_number(tree)) is not None:
        raise Unkept(what, path, NOT_A_NUMBER)
    if lacking := [".".join(map(str, path)) for path in outline.made_up_in(tree, [])]:
        raise InvalidInput(
            f"{what}: give {', '.join(lacking):.500} too, "
            "or the app would make up a new value each time that it reads this"
        )


def _require_like(former: Any, value: Any, what: str) -> None:
    """With no outline, the stored value is all that tells the type."""
    kinds = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    kinds |= {list: "a list", dict: "an object"}
    fits = type(value) is type(former) or (type(former), type(value)) == (float, int)
    if not (fits or former is None or value is None):
        raise InvalidInput(f"{what}: must be {kinds[type(former)]}, as it was")


def _has_gaps(stored: Any) -> bool:
    if isinstance(stored, dict | list):
        held = list(stored.values() if isinstance(stored, dict) else stored)
        return not held or any(map(_has_gaps, held))
    return stored is None


def _part_of(tree: Any, path: JsonPath) -> JsonPath:
    """As much of the path as is still there."""
    for length, step in enumerate(path):
        held = dict(enumerate(tree)) if isinstance(tree, list) else tree
        if not isinstance(held, dict) or step not in held:
            return path[:length]
        tree = held[step]
    return [] if tree is None else path


def _require_all_known(
    record: Record, given: Any, payload: Payload, outline: Outline | None, codec: Codec | None
) -> None:
    """Of pruned arguments only digests are left. No default may take the place of what is gone."""
    written, tree = kept_digests(record.facts.digests or {})[0], plain(payload.text)
    if codec is not None:
        changed = set(codec.arguments.differing(record, payload)) & written.keys()
    else:
        passed = written if record.passed is None else record.passed.split(",")
        changed = {n for n in written if n in passed or n in given}
        changed -= {n for n in changed if n in tree and digest(tree[n]) == written[n]}
    lacking = [
        place
        for name in sorted(changed)
        if outline is None or outline.at([name])
        for place in (_lacking(given[name], [name], outline) if name in given else [name])
    ]
    if lacking:
        raise InvalidInput(
            f"{record.action} {record.key!r} had its arguments pruned; "
            f"give {', '.join(lacking):.500} again too"
        )


def _lacking(given: Any, path: JsonPath, outline: Outline | None) -> list[str]:
    """The fields of a model that a dict leaves out."""
    if isinstance(given, list | tuple):
        return [p for n, item in enumerate(given) for p in _lacking(item, [*path, n], outline)]
    if outline is None or not isinstance(given, Mapping):
        return []
    absent = [
        [
            name
            for name, field in table["fields"].items()
            if not any(alias[0] in given for alias in field["validation_alias"])
        ]
        for table in outline.tables(path)
    ]
    own = [".".join(map(str, [*path, name])) for name in min(absent, key=len, default=[])]
    return own + [p for key in given for p in _lacking(given[key], [*path, key], outline)]


async def given_result(session: Session, engine: AppLedger, record: Record, value: Any) -> Payload:
    """Raises `InvalidInput` if it is no result of this command's action."""
    from semel.core.values.shape import outermost

    if value is not None:
        engine.ledger.require_keys(session.policy)
    if action := engine.action_of(record):
        return action.codec.encode_given_result(value)
    what, known = f"result of {record.action}", await signatures.read(session.tx, record)
    payload = untyped_payload(value, what)
    if known is None:
        may_be_secret = value is not None and signatures.is_expected(record)
        return Payload(payload.text, [[]] if may_be_secret else payload.secrets)
    _require_fit(known.result, tree := plain(payload.text), what)
    secrets = outermost([*payload.secrets, *known.result.secrets_in(tree)])
    if known.result_runs_code:
        return Payload(joined(payload.text, {"correction": [None, tree]}, what), secrets)
    return Payload(payload.text, secrets)
