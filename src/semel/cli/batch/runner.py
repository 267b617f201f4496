"""Feeds rows to the ledger no faster than they run, so that a stop leaves little behind."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from semel.cli.batch.spool import Spool
from semel.cli.batch.survey import RowStatus, statuses
from semel.cli.foreground import ForegroundWorker
from semel.cli.output import say
from semel.core.errors import KeyConflict
from semel.core.record import Record
from semel.core.rule import FINISHED, State
from semel.runtime.definition import Definition
from semel.runtime.request import Request

UNKNOWNS_IN_A_ROW = 10
_MOST_WAITING = 1_000


class Runner:
    """Runs the rows, and starts slowly in case the target is down.

    At first at most ten rows are under way. Each definite outcome allows one more, up to the
    concurrency, and an unknown outcome takes the limit back down. So a target that is down from
    the start leaves only ten rows in doubt.
    """

    def __init__(
        self,
        foreground: ForegroundWorker,
        action: Definition,
        actor: str,
        priority: int | None,
        advance: Callable[[int], object],
    ) -> None:
        self.why_stopped: str | None = None
        self._foreground = foreground
        self._action = action
        self._options: dict[str, Any] = {"actor": actor, "priority": priority}
        self._advance = advance
        self._unknowns = 0  # in a row
        self._answers = 0  # since the last unknown outcome
        self._active: set[int] = set()  # the lines under way, less those that wait in doubt
        self._tasks: set[asyncio.Task[None]] = set()
        self._change = asyncio.Event()
        self._failure: BaseException | None = None
        self._told_of_waiting = False

    async def run(self, spool: Spool, limit: int | None) -> None:
        try:
            await self._feed(spool, spool.count if limit is None else limit)
            await self._until(lambda: not self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _feed(self, spool: Spool, most_new: int) -> None:
        foreground, action = self._foreground, self._action
        engine = foreground.engine
        stored = engine.stored_name(action.name)
        async for batch in statuses(engine, engine.registry.name, action, spool):
            for row_status in batch:
                record = row_status.record
                if record is not None and (row_status.differing or record.state in FINISHED):
                    self._advance(1)
                    continue
                if record is None and not most_new:
                    continue
                await self._until(self._has_room)
                if record is None and foreground.is_paused(stored):
                    self.why_stopped = f"{action.name} is paused; see `semel resume`."
                    most_new = 0
                    continue
                most_new -= record is None
                self._active.add(row_status.row.line)
                task = asyncio.create_task(self._run_row(row_status))
                self._tasks.add(task)
                task.add_done_callback(self._done)

    def _has_room(self) -> bool:
        window = UNKNOWNS_IN_A_ROW - self._unknowns + self._answers
        concurrency = self._foreground.worker.concurrency
        return (
            len(self._active) < min(window, concurrency)
            and len(self._tasks) < concurrency + _MOST_WAITING
            and not self._foreground.signals.stop.is_set()
        )

    async def _until(self, condition: Callable[[], bool]) -> None:
        while self._failure is None and not condition():
            self._change.clear()
            await self._change.wait()
        if self._failure is not None:
            raise self._failure

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._failure = self._failure or task.exception()
        self._change.set()

    async def _run_row(self, row_status: RowStatus) -> None:
        row, record = row_status.row, row_status.record
        counted: set[tuple[str, int]] = set()
        with contextlib.suppress(KeyConflict):  # another process took the key; the report says so
            if record is None:
                request = Request(self._action, row.key, subject=row.subject, **self._options)
                record = await self._foreground.accept(request, row.args)
            record = await self._foreground.follow(
                record, lambda seen: self._observe(row.line, seen, counted)
            )
            ours = record.worker == self._foreground.worker.lease.id
            if ours and (record.state == State.SUCCEEDED or (record.settled and not counted)):
                self._unknowns = 0
                self._answers += 1
            elif record.state == State.HELD:
                self._answers += 1
            elif record.state == State.PENDING and self._foreground.has_only_hung_slots:
                self._stop("Stopped: handlers that are past their timeout hold every slot.")
        self._active.discard(row.line)
        self._advance(1)

    def _observe(self, line: int, record: Record, counted: set[tuple[str, int]]) -> None:
        """`record` is the row's command, or a child that its workflow waits for."""
        if record.state == State.SUCCEEDED:
            return
        facts, attempt = record.facts, (record.id, record.attempt)
        ours = record.worker == self._foreground.worker.lease.id
        if ours and record.attempt in (*facts.doubts, *facts.cleared) and attempt not in counted:
            counted.add(attempt)
            self._count_unknown()
        if record.state == State.IN_DOUBT:
            self._active.discard(line)
            self._change.set()
            if self._action.check is not None and not self._told_of_waiting:
                self._told_of_waiting = True
                say("Asking the check about the rows in doubt.", err=True)

    def _count_unknown(self) -> None:
        self._unknowns += 1
        self._answers = 0
        if self._unknowns >= UNKNOWNS_IN_A_ROW:
            self._stop(
                f"Stopped after {UNKNOWNS_IN_A_ROW} unknown outcomes in a row. "
                "See whether the target is down before you carry on."
            )

    def _stop(self, why: str) -> None:
        self.why_stopped = why
        self._foreground.signals.stop.set()
