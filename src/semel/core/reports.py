"""Evidence that arrives from outside: a target reports on a token, or another ledger on a key."""

from semel.core import identity
from semel.core.attempts import flag_conflict, flag_if_ruled_out
from semel.core.checks import confirm
from semel.core.decisions import Signature, resolve_absent
from semel.core.derive import conclude
from semel.core.intake import Draft, new_record
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import State, Stop


def happened(
    record: Record, token: str, result: Payload | None, why: str | None, by: Signature, now: float
) -> None:
    """`token` may be an earlier one of the command's, which had been ruled out."""
    if token != record.token:
        text = "It is reported to have happened under a token from before a correction or a retry."
        if record.state == State.SUCCEEDED:
            contradict(record, text, by.actor, now)
        else:
            flag_conflict(record, text, now, by.actor)
    elif record.state != State.SUCCEEDED:
        flag_if_ruled_out(record, "It is reported to have happened", by.actor, now)
    if record.state != State.SUCCEEDED:  # which also keeps it from acting under its present token
        confirm(record, result, why, by.says("Reported as happened"), by.actor, now)


def listed(
    record: Record,
    generation: int,
    result: Payload | None,
    why: str | None,
    by: Signature,
    now: float,
) -> None:
    """A target's list of all that it did has the command's token of this generation."""
    facts = record.facts
    record.generation = max(record.generation, generation)  # a restore may have lost its retries
    if record.state == State.RUNNING and facts.cleared and not facts.doubts:
        claim = "It is reported to have happened"  # and not by the attempt that is under way
        flag_if_ruled_out(record, claim, by.actor, now, attempt=facts.cleared[-1])
    if generation < record.generation and record.state == State.SUCCEEDED:
        record.log(now, "resolved", by.says("Reported"), actor=by.actor)
    token = identity.token(record.app, record.action, record.key, generation)
    happened(record, token, result, why, by, now)


def did_not_happen(record: Record, token: str, by: Signature, now: float) -> bool:
    """False if it is too early to say so, as the handler may still be running."""
    if token != record.token:  # an earlier token says nothing of the present one
        return True
    if record.state == State.SUCCEEDED:
        contradict(record, by.says("Reported as not happened"), by.actor, now)
    elif record.live:
        return False
    elif record.facts.doubts:
        resolve_absent(record, by, now)
    return True


def contradict(record: Record, text: str, actor: str | None, now: float) -> None:
    """The command stays as it is, and a person must look."""
    flag_conflict(record, text, now, actor)
    conclude(record, now)


def placeholder(draft: Draft, now: float) -> Record:
    """A record for a key that only another ledger has used. `settle_elsewhere` completes it."""
    record = new_record(draft, now)
    record.args, record.new_lines = None, record.implied_story()
    record.version = 0
    return record


def settle_elsewhere(
    record: Record, text: str, actor: str, now: float, *, failed: bool, result: Payload | None
) -> None:
    """Another ledger holds its outcome, so it must not run here. Any repeat matches it."""
    facts = record.facts
    facts.any_args = facts.silent = True
    facts.resent = facts.resent or bool(facts.doubts)  # only an action that resends comes with any
    if failed:
        facts.stop, record.reason = Stop.REFUSED.value, text
        record.log(now, "resolved", text, actor=actor)
        conclude(record, now)
    else:
        confirm(record, result, text, text, actor, now)
