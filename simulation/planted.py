"""Mistakes that a contributor could make, for `scripts/simulate --plant`."""

from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    file: str  # under src/semel
    right: str
    wrong: str
    needs: str = ""  # features without which a seed is not worth running


PLANTED = (
    Fault(
        "retry-despite-doubt",
        "core/rule.py",
        "safe = not evidence.unknown or evidence.inside_window or evidence.forced",
        "safe = True",
    ),
    Fault(
        "stop-clears-doubt",
        "core/rule.py",
        "lambda e: e.unknown),",
        "lambda e: e.unknown and not e.stop),",
    ),
    Fault("endless-attempts", "core/rule.py", "safe and evidence.attempts_remain and", "safe and"),
    Fault(
        "approval-skipped",
        "core/derive.py",
        "facts.needs_approval and not facts.approved",
        "False",
        "approval",
    ),
    Fault(
        "window-never-closes",
        "core/derive.py",
        "USABLE_SHARE_OF_WINDOW = 0.9",
        "USABLE_SHARE_OF_WINDOW = 900",
        "windowed",
    ),
    Fault(
        "window-from-latest-attempt",
        "core/attempts.py",
        "facts.token_since or record.began_at",
        "record.began_at",
        "windowed",
    ),
    Fault(
        "started-beside-live-thread",
        "core/attempts.py",
        "    if no_answer.gone_at is not None:\n        record.live = 0",
        "    record.live = 0\n    if no_answer.gone_at is not None:",
        "sync",
    ),
    Fault(
        "no_answer-means-nothing",
        "core/attempts.py",
        "(terms.prepares and not record.facts.entered)",
        "terms.prepares",
        "prepares",
    ),
    Fault(
        "late-result-dropped",
        "core/attempts.py",
        "record.attempt if on_time else facts.unreported.pop(attempt_id, None)",
        "record.attempt if on_time else None",
    ),
    Fault(
        "late-result-replaces-answer",
        "core/attempts.py",
        "return  # callers may have been given the first answer, so it stands",
        "pass",
    ),
    Fault(
        "force-lasts",
        "core/attempts.py",
        "        facts.forced = False\n        record.known_outcome",
        "        record.known_outcome",
        "operator",
    ),
    Fault(
        "enters-after-cancel",
        "core/attempts.py",
        "or not in_time or record.facts.stop:",
        "or not in_time:",
        "prepares operator",
    ),
    Fault(
        "absence-trusted-at-once",
        "core/checks.py",
        "facts.absent_from + (trust_after or 0.0)",
        "facts.absent_from",
        "check",
    ),
    Fault(
        "absence-trusted-while-alive",
        "core/checks.py",
        "trust_after is None or inquiry.handler_alive or bool(record.live)",
        "trust_after is None",
        "check",
    ),
    Fault(
        "absence-counted-from-answer",
        "core/checks.py",
        "too_early = inquiry.at -",
        "too_early = now -",
        "check",
    ),
    Fault(
        "stale-decision-taken",
        "core/decisions.py",
        "by.version is not None and by.version != record.version",
        "False",
        "operator",
    ),
    Fault(
        "token-changes-in-doubt",
        "core/decisions.py",
        "facts.stop == Stop.REFUSED and not facts.token_doubted",
        "facts.stop == Stop.REFUSED",
        "operator",
    ),
    Fault(
        "approval-outlives-arguments",
        "core/decisions.py",
        "facts.approved, facts.notes = False, {}",
        "facts.notes = {}",
        "approval operator",
    ),
    Fault(
        "child-not-charged",
        "core/allowance.py",
        "door[_CHARGED] = {**charged, name: child.cost}",
        "pass",
        "plan",
    ),
    Fault(
        "key-not-unique",
        "store/migrations/001_ledger.sql",
        "CREATE UNIQUE INDEX semel_by_key",
        "CREATE INDEX semel_by_key",
    ),
    Fault(
        "success-unconditional",
        "store/batch.py",
        "\" AND state = 'running' AND lines = 0\"",
        "\" AND state = 'running'\"",
    ),
    Fault(
        "lost-claim-forgotten",
        "store/ops.py",
        "self.maybe_begun = self.begun or self.maybe_begun",
        "self.maybe_begun = []",
    ),
    Fault(
        "failed-commit-ignored",
        "store/sqlite.py",
        "with self._classified_errors(committing=True):",
        "with contextlib.suppress(sqlite3.Error):",
    ),
    Fault("outcome-given-up", "store/writer.py", "elif not op.persistent:", "elif True:", "long"),
    Fault(
        "lane-newest-first",
        "store/lanes.py",
        "c.lane, c.seq LIMIT 1",
        "c.lane, c.seq DESC LIMIT 1",
        "lanes",
    ),
    Fault(
        "lane-passes-doubt",
        "core/record.py",
        "(self.state == State.IN_DOUBT and self.terms.ignore_doubt)",
        "self.state == State.IN_DOUBT",
        "lanes",
    ),
    Fault(
        "parked-never-woken",
        "store/session.py",
        "self._waiters.update(record.facts.waiters)",
        "pass",
        "workflows",
    ),
    Fault(
        "hook-lost-on-short-path",
        "store/batch.py",
        'and not policy.hooks(record.app, record.action, "succeeded")',
        "",
        "hooks",
    ),
    Fault(
        "child-of-stopped-workflow",
        "store/batch.py",
        "attempts.is_current(parent, attempt_id) and not parent.facts.stop",
        "True",
        "workflows",
    ),
    Fault(
        "concurrency-not-counted",
        "store/throttle.py",
        "self._concurrency - running",
        "self._concurrency",
        "concurrency",
    ),
    Fault(
        "stale-resource-orphaned",
        "store/resources.py",
        "WHERE id = ? AND version = ? AND",
        "WHERE id = ? AND version >= ? AND",
        "plan",
    ),
    Fault(
        "lapsed-lease-is-death",
        "runtime/recovery.py",
        "max(lease_end, live.deadline or lease_end)",
        "lease_end",
        "check",
    ),
    Fault(
        "retry-after-block-believed",
        "runtime/classify.py",
        "attempt.may_have_acted or isinstance",
        "isinstance",
        "prepares",
    ),
    Fault(
        "other-arguments-taken",
        "runtime/calls.py",
        "if record.id != draft.id and (names",
        "if False and (names",
    ),
    Fault(
        "doubt-returns-budget",
        "plans/run.py",
        "record.state not in DID_NOT_HAPPEN:",
        "record.state not in (*DID_NOT_HAPPEN, State.IN_DOUBT):",
        "plan",
    ),
    Fault(
        "teardown-does-not-wait",
        "plans/teardown.py",
        "if record.live or record.state in WAITING]",
        "if record.state in WAITING]",
        "plan",
    ),
    Fault(
        "teardown-oldest-first",
        "store/resources.py",
        "ORDER BY ordinal DESC",
        "ORDER BY ordinal",
        "plan",
    ),
)
