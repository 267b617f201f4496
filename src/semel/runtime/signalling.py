"""Sending a signal to a workflow."""

from __future__ import annotations

from typing import Any

from semel.core.errors import InvalidInput, KeyConflict, Unavailable
from semel.core.limits import checked_name
from semel.loops import block_on, on_loop, run_inline
from semel.runtime.app_ledger import AppLedger
from semel.runtime.definition import Definition
from semel.runtime.workflow import current_pass, end_any_pass, pass_in
from semel.store import signals
from semel.store.journal import Send
from semel.store.session import Session
from semel.store.signals import Signal


def require_workflow(action: Definition) -> None:
    if not action.terms.workflow:
        raise InvalidInput(f"{action.name} is not a workflow, so it cannot receive a signal")


class Sending:
    """One signal, checked. It can be sent without the workflow's code."""

    def __init__(
        self,
        workflow: str,
        key: str,
        name: str,
        value: Any,
        id: str | None = None,
        actor: str | None = None,
    ) -> None:
        from semel.core import unannotated

        self.workflow, self.key = workflow, checked_name(key, "the key")
        self.name = checked_name(name, "the signal's name")
        self.id = None if id is None else checked_name(id, "the signal's id")
        self.actor = None if actor is None else checked_name(actor, "actor")
        if id is None and current_pass.get() is not None:
            raise InvalidInput(
                f"a workflow would send the signal {name!r} again in every pass; "
                "give it an id=, such as one from ctx.child_key"
            )
        self._value = value
        self._payload = unannotated.stored(value, f"the signal {name!r}", for_receiver=True)
        self._digests = unannotated.digests(value, self._payload)

    def signal(self, engine: AppLedger, app: str, stored_name: str) -> Signal:
        if self._value is not None:  # without the ledger's keys it would be stored unencrypted
            if engine.scope is None:
                engine.ledger.require_keys()
            engine.ledger.refuse_work_without_keys()
        sending = engine.host.new_id()
        address = (app, stored_name, self.key, self.name, self.id or sending)
        return Signal(*address, self._payload, self.actor, self._digests, sending)

    def was_new(self, signal: Signal) -> bool:
        from semel.core import unannotated

        signals.require_stored(signal)
        earlier = signal.first_digests
        if (
            signal.is_new
            or not earlier
            or unannotated.is_repeat(self._value, self._payload, earlier)
        ):
            return signal.is_new
        raise KeyConflict(
            f"the signal {self.name!r} with the id {self.id!r} was already sent to "
            f"{self.workflow} {self.key!r} with a different value; nothing was changed",
            ["value"],
        )


async def send(
    engine: AppLedger, sending: Sending, tx: object = None, app: str | None = None
) -> bool:
    """Whether it was new. `app` is for an engine that sees every app."""
    if tx is not None:
        return await _in_their_transaction(engine, sending, tx, may_wait=True)
    try:
        await engine.make_ready()
        app = app or engine.registry.name
        stored = engine.ledger.policy.stored_name(app, sending.workflow)
        op = Send(sending.signal(engine, app, stored))
        if calling := pass_in(engine.ledger):
            await on_loop(calling.loop, calling.send(op))
        else:
            await engine.ledger.perform(op)
    except Unavailable as outage:
        end_any_pass(outage)
        raise
    return sending.was_new(op.signal)


def send_sync(engine: AppLedger, sending: Sending, tx: object = None) -> bool:
    if tx is None:
        return block_on(engine.ledger.loop, send(engine, sending))
    # On the caller's thread, as its connection may be tied to it.
    return run_inline(_in_their_transaction(engine, sending, tx, may_wait=False))


async def _in_their_transaction(
    engine: AppLedger, sending: Sending, tx: object, *, may_wait: bool
) -> bool:
    from semel.runtime.outbox import Outbox

    outbox, app = Outbox(engine, tx, may_wait=may_wait), engine.registry.name

    async def write(session: Session) -> signals.Signal:
        signal = sending.signal(engine, app, session.policy.stored_name(app, sending.workflow))
        if outbox.may_miss_commits:
            look_up = engine.ledger.read(lambda tx: signals.look_up(tx, [signal]), quick=True)
            await outbox.on_our_side(look_up)
        if not signal.first_digests:
            await signals.send(session, [signal], deliver=False)
        return signal

    return sending.was_new(await outbox.write(write))
