"""Compares what the ledger says with what the target saw, and names the likeliest mistake."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from semel.core.command import Attempt, Command, record_of
from semel.core.identity import HOOK_PREFIX, UNDO_PREFIX
from semel.core.rule import State
from semel.testing.faults import Effects
from semel.testing.trials import TrialResult

_NOT_IDEMPOTENT = (
    "{action} is declared idempotent, but the target acted on the repeat. Give the target "
    "ctx.token as its idempotency key. If it takes none, drop `idempotent` and declare a check."
)
_HOOK_REPEATS = (
    "A hook may run more than once. Give the target ctx.token, or submit an action from the hook."
)
_WRONG_NO = (
    "The check of {action} said DidNotHappen about an effect that had happened. It must look for "
    "something that is there from the moment of the effect, such as ctx.token, and return None "
    "when it cannot tell."
)
_WRONG_YES = (
    "The check of {action} said Happened about an effect that had not, or not wholly. It must "
    "look for this command's own effect, by ctx.token."
)
_WRONG_RETRY = (
    "{action} said that it had done nothing, after its effect. Retry, Refused, retry_on and "
    "refuse_on are only for failures that prove that the target did not act. Let any other "
    "exception pass."
)
_OUTSIDE_THE_BLOCK = (
    "{action} is declared with `prepares`, but had its effect before `with ctx.irreversible():`. "
    "Move the effect inside that block."
)
_FALSE_RETURN = (
    "{action} returned without its whole effect. A handler that returns says that the effect "
    "happened, so it must not swallow a failure, or skip work because an earlier attempt began it."
)
_TWICE_IN_ONE = (
    "{action} acted more than once in one attempt. It must not send again by itself unless the "
    "target deduplicates: let the exception pass."
)
_STRAY = (
    "Effects belong in an action's handler. A workflow's own code and a check may run any number "
    "of times, and a child needs the same key in every pass: use ctx.child_key."
)
_UNSTEADY = (
    "A workflow runs again from the top after a crash, and must then take the same path and give "
    "each child the same arguments. A check must give the result that its handler would have."
)


class Finding(NamedTuple):
    kind: str
    what: str
    advice: str


def findings(run: TrialResult, normal: TrialResult | None) -> list[Finding]:
    """`normal` is a run that no fault struck. It is None while that run itself is judged."""
    expected = {_name(c, normal): _effects_of(c, normal) for c in normal.commands} if normal else {}
    done = {_name(c, normal) for c in normal.commands if _has_succeeded(c)} if normal else set()
    found: list[Finding] = []
    for command in run.commands:
        name = _name(command, run)
        found += _of_command(command, run, expected[name] if name in done else None)
        if record_of(command).has_diverged:
            found.append(Finding("failure", f"{command.action} diverged", _STRAY))
    return found or (list(_of_whole(run, normal)) if normal else [])


def _name(command: Command, run: TrialResult) -> tuple[str, str]:
    return command.action, command.key.replace(run.key, "\0")


def _has_succeeded(command: Command) -> bool:
    return command.state == State.SUCCEEDED


def _effects_of(command: Command, run: TrialResult) -> Effects:
    return sum((n for (id, _), n in run.by_attempt.items() if id == command.id), Counter())


def _of_command(command: Command, run: TrialResult, expected: Effects | None) -> Iterator[Finding]:
    if record_of(command).terms.workflow:
        return
    acted = [a for a in command.attempts if run.by_attempt.get((command.id, a.number))]
    denied = [attempt for attempt in acted if attempt.outcome == "nothing"]
    seen, who = _effects_of(command, run), command.action
    seen -= _resent(command, run)
    if seen - expected if expected is not None else _acted_alike(command, acted, run):
        what = f"{who} had {spoken(seen)}"
        what += "" if expected is None else f", where a run with no fault has {spoken(expected)}"
        advice = _why_denied(command, denied[0]) if denied else _why_repeated(command, acted)
        yield Finding("duplicate", what, advice.format(action=who))
    elif denied:
        what = f"the ledger says that attempt {denied[0].number} of {who} did nothing, but it acted"
        yield Finding("lie", what, _why_denied(command, denied[0]).format(action=who))
    elif _has_succeeded(command) and expected is not None and expected - seen:
        what = f"{who} succeeded with {spoken(seen)}, where it should have {spoken(expected)}"
        advice = _WRONG_YES if record_of(command).facts.confirmed else _FALSE_RETURN
        yield Finding("lie", what, advice.format(action=who))


def _acted_alike(command: Command, acted: list[Attempt], run: TrialResult) -> bool:
    kinds = [kind for attempt in acted for kind in run.by_attempt[command.id, attempt.number]]
    return len(kinds) > len(set(kinds)) and not command.resent


def _resent(command: Command, run: TrialResult) -> Effects:
    """The repeats that `doubt="resend"` allows: all but the most that any one attempt did."""
    if not command.resent:
        return Counter()
    most: Effects = Counter()
    for attempt in command.attempts:
        most |= run.by_attempt.get((command.id, attempt.number), Counter())
    return _effects_of(command, run) - most


def _why_denied(command: Command, attempt: Attempt) -> str:
    events = {e.event: e for e in command.history if e.attempt == attempt.number}
    if events["nothing"].actor == "check":
        return _WRONG_NO
    if record_of(command).terms.prepares and "entered" not in events:
        return _OUTSIDE_THE_BLOCK
    return _WRONG_RETRY


def _why_repeated(command: Command, acted: list[Attempt]) -> str:
    if command.action.startswith(HOOK_PREFIX):
        return _HOOK_REPEATS
    return _NOT_IDEMPOTENT if len(acted) > 1 else _TWICE_IN_ONE


def _of_whole(run: TrialResult, normal: TrialResult) -> Iterator[Finding]:
    """Findings about the run as a whole. After a child has failed, its effects may differ."""
    root, usual = run.commands[0], normal.commands[0]
    if _setbacks(run) != _setbacks(normal):
        return
    seen, expected = _without_hooks(run), _without_hooks(normal)
    if seen - expected:
        what = f"the target saw {spoken(seen)}, where a run with no fault has {spoken(expected)}"
        yield Finding("duplicate", what, _STRAY)
    elif record_of(root).terms.workflow and root.state == State.FAILED != usual.state:
        yield Finding("failure", f"{root.action} failed, though no child did", _UNSTEADY)
    elif expected - seen and all(map(_has_succeeded, run.commands)):
        what = f"{root.action} succeeded with {spoken(seen)}, where it should have "
        yield Finding("lie", what + spoken(expected), _UNSTEADY)


def _setbacks(run: TrialResult) -> set[tuple[str, str]]:
    return {
        _name(command, run)
        for command in run.commands
        if command.parent and record_of(command).settled and not _has_succeeded(command)
        if not record_of(command).terms.workflow or record_of(command).facts.culprit
    }


def _without_hooks(run: TrialResult) -> Effects:
    """Leave out the effects of hooks: a doubt fires hooks that a run with no fault does not."""
    own = {run.commands[0].id}
    for command in run.commands:
        if command.parent in own or command.action.startswith(UNDO_PREFIX):
            own.add(command.id)
    others = (_effects_of(command, run) for command in run.commands if command.id not in own)
    repeats = (_resent(command, run) for command in run.commands if command.id in own)
    return run.total - sum(others, Counter()) - sum(repeats, Counter())


def spoken(effects: Effects) -> str:
    if effects.keys() <= {""}:
        return f"{effects[''] or 'no'} effect{'s' * (effects[''] > 1)}"
    return ", ".join(f"{kind}: {count}" for kind, count in sorted(effects.items()))


def story(run: TrialResult) -> Iterator[str]:
    """Each command's attempts, as the ledger has them and as the target saw them."""
    for command in run.commands:
        reason = f" ({command.reason})" if command.reason and not _has_succeeded(command) else ""
        yield f"{command.action} {command.key!r}: {command.state}{reason}"
        for attempt in () if record_of(command).terms.workflow else command.attempts:
            seen = spoken(run.by_attempt.get((command.id, attempt.number), Counter()))
            recorded = attempt.outcome + (f" ({attempt.reason})" if attempt.reason else "")
            yield f"  attempt {attempt.number}: the target saw {seen}; the ledger says {recorded}"
