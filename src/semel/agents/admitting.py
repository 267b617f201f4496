"""Which command a call is, and whether it may run now."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from semel.agents.arguments import Arguments
from semel.agents.extension import scope_of
from semel.agents.model import Call, conversation_of, number_of, receipt_of
from semel.agents.rules import Rule, with_arguments
from semel.core import approval, budgets, decisions
from semel.core.amounts import Amount
from semel.core.decisions import Signature
from semel.core.erasure import was_erased
from semel.core.intake import Draft
from semel.core.payload import Payload
from semel.core.record import Record
from semel.core.rule import FINISHED, WAITING, State, Stop
from semel.kernel import (
    BY_STATE,
    AppLedger,
    Approval,
    Request,
    Session,
    Tx,
    past_keys_beginning,
    select_commands,
)

_OURS = "app = ? AND action = ? AND key >= ? AND key < ?"
_ASKED_KEPT = 20
_BY_POLICY = "This tool needs a person's approval."
_AGAIN = "It was done before in this conversation, and a second time needs a person's approval."


class Related(NamedTuple):
    """The earlier commands that decide whether a call may run."""

    latest: Record | None  # of the same work
    others: list[Record]  # of the tool in this conversation, that are in doubt or running


class Admission:
    """The key is `conversation/hash/n`. `n` rises only past an outcome that the model has seen."""

    def __init__(
        self,
        app: AppLedger,
        rule: Rule,
        call: Call,
        arguments: Arguments,
        caps: Mapping[str, Amount],
    ) -> None:
        self._app, self._rule, self.call, self._arguments = app, rule, call, arguments
        self._args: Payload = arguments.payload()
        self._caps = budgets.scoped(scope_of(call.conversation), caps) or None
        self._prefix = f"{call.conversation}/{arguments.hash(call.tool, rule.same)}/"

    async def look(self, tx: Tx) -> Related:
        def keys(prefix: str) -> tuple[str, ...]:
            return (
                self._app.registry.name,
                self._rule.action.name,
                prefix,
                past_keys_beginning(prefix),
            )

        newest = f"SELECT max(seq + 0) FROM semel_commands /*by semel_by_key*/ WHERE {_OURS}"
        doubts = f"/*by semel_by_state*/ WHERE {BY_STATE} AND state = 'in_doubt' AND {_OURS}"
        running = f"/*by semel_live*/ WHERE live = 1 AND state = 'running' AND {_OURS}"
        conversation = keys(f"{self.call.conversation}/")
        found = await select_commands(
            tx,
            f"WHERE seq IN ({newest} UNION ALL SELECT seq FROM semel_commands {doubts}"
            f" UNION ALL SELECT seq FROM semel_commands {running})",
            *(*keys(self._prefix), *conversation, *conversation),
        )
        # One conversation's id may begin with another's.
        found = [record for record in found if conversation_of(record) == self.call.conversation]
        same = [record for record in found if record.key.startswith(self._prefix)]
        return Related(max(same, key=number_of, default=None), [r for r in found if r not in same])

    def is_new_work(self, latest: Record | None) -> bool:
        if latest is None:
            return True
        # A failure did nothing, so its own command is tried again.
        is_over = latest.state in FINISHED and (latest.state != State.FAILED or _is_closed(latest))
        signs = filter(None, (receipt_of(latest), _rejected_call(latest)))
        return is_over and any(map(self.call.has_seen, signs))

    def draft(self, latest: Record | None, *, is_new: bool) -> Draft:
        number = (number_of(latest) if latest else 0) + is_new
        request = Request(
            self._rule.action,
            f"{self._prefix}{number}",
            actor=self.call.actor,
            subject=self.call.conversation,
        )
        request.caps = self._caps
        if self._rule.same is not None:  # other arguments may then come under the same key
            request.door = {"request": self._arguments.hash(self.call.tool)}
        return request.draft(self._app, self._args)

    def why_hold(self, related: Related, *, is_new: bool) -> str | None:
        latest = related.latest
        for other in related.others:
            return (
                f"An earlier call of {self.call.tool} in this conversation may have happened, and "
                f"this may be the same work in other words. That call is the command {other.id}."
            )
        if is_new and latest and self._rule.repeat == "approve":
            if latest.state == State.SUCCEEDED or latest.facts.needs_approval:
                return _AGAIN
        return _BY_POLICY if self._needs_approval() else None

    def _needs_approval(self) -> bool:
        wanted = self._rule.approval
        if not isinstance(wanted, Approval) or wanted.when is None:
            return bool(wanted)
        try:
            return bool(with_arguments(wanted.when, self._arguments.stored))
        except Exception:  # if it cannot tell, a person must
            return True

    async def prepare(self, session: Session, draft: Draft, why_hold: str | None) -> Record:
        """Accept, retry, hold or approve the command, so that it is pending if it may run."""
        (accepted,) = await session.accept([draft])
        record, now = await session.get(accepted.id), session.now
        if not may_run(record):
            return record
        is_other = record.facts.door.get("request") != (draft.door or {}).get("request")
        if not record.facts.doubts and (is_other or record.state == State.FAILED):
            self._retry(record, draft, is_other, now)
        record.facts.caps = self._caps
        door = record.facts.door
        if why_hold and not _is_approved_despite(record, why_hold):
            people = getattr(self._rule.approval, "people", 0) if self._needs_approval() else 0
            decisions.hold(record, why_hold, people, now)
            door["held_for"], door["asked"] = why_hold, []
        if record.state in WAITING:
            self._decide(record, now)
        return record

    def _retry(self, record: Record, draft: Draft, is_other: bool, now: float) -> None:
        """What runs is this call, so an approval of other arguments does not count for it."""
        by = Signature(note="The model called it again.")
        decisions.retry(record, False, draft.args if is_other or not record.args else None, by, now)
        if is_other:
            record.facts.door |= {"request": (draft.door or {}).get("request"), "asked": []}
            record.facts.door.pop("held_for", None)

    def _decide(self, record: Record, now: float) -> None:
        call, door = self.call, record.facts.door
        asked: list[str] = door.get("asked", [])
        # A call may be held because an earlier one is in doubt. An approval that the framework
        # asked for by itself says nothing of that risk, so it counts only for the approval rule.
        is_ours = call.id in asked or (
            door.get("held_for") == _BY_POLICY and not record.facts.over_budget
        )
        if (said := call.decision) and is_ours:
            by = Signature(said.actor or said.framework, said.note)
            # Whoever gave no name could approve once more under their own, and pass for two people.
            name = said.actor if record.facts.people > 1 else by.actor
            if not said.approves:
                decisions.call_off(record, Stop.CANCELLED, by, now)
            elif record.state == State.HELD and not approval.why_not_approve(record, name):
                decisions.approve(record, by, now)
        if record.state == State.HELD and call.id and call.id not in asked:
            door["asked"] = [*asked, call.id][-_ASKED_KEPT:]


def may_run(record: Record) -> bool:
    is_open = record.state in (State.PENDING, State.HELD)
    return not record.live and (
        is_open or (record.state == State.FAILED and not _is_closed(record))
    )


def _rejected_call(record: Record) -> str | None:
    return record.facts.door.get("rejected") if record.state == State.CANCELLED else None


def _is_closed(record: Record) -> bool:
    return decisions.why_not_retryable(record) is not None or was_erased(record)


def _is_approved_despite(record: Record, why: str) -> bool:
    """Whether it was already held for this reason. Any hold counts for the approval rule."""
    facts = record.facts
    return (
        facts.needs_approval
        and facts.door.get("held_for") is not None
        and (why == _BY_POLICY or facts.door["held_for"] == why)
    )
