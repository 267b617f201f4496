"""Findings about the commands in the ledger: those that wait for a person."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from semel.core.durations import spoken
from semel.operations.findings import Concerned, Finding, Status, some_of
from semel.plans.tables import plans
from semel.runtime.registry import Registry, is_built_in
from semel.runtime.schedules.declared import TICK_PREFIX
from semel.statements import tables as statements
from semel.store import health, policy, workers
from semel.store.database import Tx
from semel.store.extensions import runs_in_place
from semel.store.health import Tally

OLD_DOUBT_SECONDS = 3_600.0


class Census:
    """Covers one app if its code is given, and otherwise the whole ledger."""

    def __init__(self, code: Registry | None, old_doubt_seconds: float) -> None:
        self._code = code
        self._app = code.name if code else None
        self._old_doubt_seconds = old_doubt_seconds

    async def backlog(self, tx: Tx) -> list[Finding]:
        fleet = await workers.read_all(tx, self._app)
        served = {(w.app, action) for w in fleet for action in w.actions if w.serves(action)}
        paused = (await policy.current(tx)).paused
        pending = _without_ticks(await health.pending(tx, self._app))
        unserved = [
            tally for tally in pending if not (tally[:2] in served or runs_in_place(tally.name))
        ]
        of_plans = [tally for tally in unserved if tally.name == plans.PLAN_ACTION]
        due = await plans.apps_with_work_due(tx, await tx.now()) if of_plans else set()
        return [
            *_about(
                [tally for tally in unserved if tally not in of_plans],
                ("backlog", "failed", "Pending commands that no live worker serves"),
                "Start a worker that has these actions, or cancel the commands.",
                state="pending",
            ),
            *_about(
                [tally for tally in of_plans if tally.app in due],
                ("backlog", "failed", "Plans with a tick or a run due, and no live worker"),
                "Start a worker of the app.",
                state="pending",
            ),
            *_about(
                [tally for tally in of_plans if tally.app not in due],
                ("backlog", "warning", "Plans with nothing due yet, and no live worker"),
                "Start a worker of the app before the next tick or step is due.",
                state="pending",
            ),
            *_about(
                await health.undecodable(tx, self._app),
                ("backlog", "failed", "Commands whose arguments or rows the code cannot decode"),
                "Deploy code that takes them, correct their arguments, or mend the rows.",
            ),
            *_about(
                await health.abandoned(tx, self._app, await tx.now()),
                ("backlog", "warning", "Running commands whose workers are gone"),
                "Start a worker, which will recover them.",
                state="running",
            ),
            *_about(
                [tally for tally in pending if tally[:2] in paused],
                ("backlog", "warning", "Pending commands of paused actions"),
                "Resume them with `semel resume`.",
                state="pending",
            ),
            *_about(
                await health.diverged(tx, self._app),
                ("backlog", "failed", "Workflows that have diverged, or lack a step's result"),
                "Their reasons say what to deploy or resolve. `semel replay APP` tries new code.",
                state="pending",
            ),
        ] or [Finding("backlog", "ok", "A live worker serves every pending command.")]

    async def actions(self, tx: Tx) -> list[Finding]:
        known = await self._actions_in_code(tx)
        apps = {app for app, _ in known}
        in_ledger = _without_ticks(await health.every_action(tx, self._app))
        lacking = [
            tally for tally in in_ledger if not (tally[:2] in known or runs_in_place(tally.name))
        ]
        unfinished = {t[:2]: t for t in await health.unfinished(tx, self._app)}
        gone = [tally for tally in lacking if tally.app in apps]
        finished = [t for t in gone if t[:2] not in unfinished]
        findings = [
            *_about(
                [unfinished[tally[:2]] for tally in gone if tally[:2] in unfinished],
                ("actions", "failed", "Unfinished commands of actions that the code no longer has"),
                "Bring the action back, declare renamed_from=, or settle the commands.",
            ),
            *_about(
                [tally for tally in finished if not is_built_in(tally.name)],
                ("actions", "warning", "Finished commands of actions that the code no longer has"),
                "If one was renamed, declare renamed_from=, or its keys will run again.",
            ),
        ]
        if unseen := sorted({tally.app for tally in lacking} - apps):
            text = f"No live worker shows which actions these apps have: {some_of(unseen)}."
            findings.append(Finding("actions", "unverified", text, "Run `semel doctor APP`."))
        return findings or [Finding("actions", "ok", "The code has every action in the ledger.")]

    async def _actions_in_code(self, tx: Tx) -> set[tuple[str, str]]:
        if (code := self._code) is None:
            fleet = await workers.read_all(tx)
            return {(w.app, action) for w in fleet if w.alive for action in w.actions}
        stored = (await policy.current(tx)).stored_name
        return {
            (code.name, stored(code.name, spelling))
            for name, action in code.actions.items()
            for spelling in (name, action.renamed_from or name)
        }

    async def statements(self, tx: Tx) -> list[Finding]:
        name, found = (await policy.current(tx)).shown_name, await statements.tallies(tx, self._app)
        return _about(
            [
                Tally(app, f"{name(app, action)} {kind}", count)
                for app, action, kind, count in found
            ],
            ("statements", "warning", "Findings of statements that nobody has dismissed"),
            "Look into each that `semel findings` lists, and then dismiss it.",
            by=None,
        )

    async def lanes(self, tx: Tx) -> list[Finding]:
        return _about(
            await health.blocked_lanes(tx, self._app),
            ("lanes", "warning", "Lanes held up by a doubt or an approval, and how many wait"),
            "Resolve or approve the command at the head of each.",
            by="lane",
        ) or [Finding("lanes", "ok", "No lane is waiting for a person.")]

    async def doubts(self, tx: Tx) -> list[Finding]:
        age = spoken(self._old_doubt_seconds)
        return [
            *_about(
                await health.doubts(tx, self._app, await tx.now() - self._old_doubt_seconds),
                ("doubts", "warning", f"Commands in doubt for more than {age}"),
                "Ask the target what happened, then `semel resolve` each.",
                state="in_doubt",
            ),
            *_about(
                await health.conflicts(tx, self._app),
                ("doubts", "warning", "Commands whose evidence contradicts a decision"),
                "Look for a second effect at the target, then resolve each as happened.",
                conflict="1",
            ),
            *_about(
                await health.failed_undos(tx, self._app),
                ("doubts", "warning", "Undos that failed, so that their effects still stand"),
                "Remove the cause and `semel retry` each, or undo by hand and `semel dismiss`.",
                state="failed",
            ),
            *_about(
                await health.doubted_undos(tx, self._app),
                ("doubts", "warning", "Undos in doubt, whose effects may still stand"),
                "Ask the target what happened, then `semel resolve` each.",
                state="in_doubt",
            ),
        ] or [Finding("doubts", "ok", f"No doubt is older than {age}, and there is no conflict.")]


def _without_ticks(tallies: Iterable[Tally]) -> list[Tally]:
    """Ticks are left out, because the findings about schedules cover them."""
    return [tally for tally in tallies if not tally.name.startswith(TICK_PREFIX)]


def _about(
    tallies: Sequence[Tally],
    what: tuple[str, Status, str],
    remedy: str,
    by: str | None = "action",
    **filters: str,
) -> list[Finding]:
    """A search finds the commands `by` each tally's name, together with the `filters`."""
    topic, status, heading = what
    named = some_of(f"{app}/{name} ({commands:,})" for app, name, commands in tallies)
    concerns = [Concerned(t.name, t.commands, {by: t.name, **filters}) for t in tallies if by]
    return [Finding(topic, status, f"{heading}: {named}.", remedy, concerns)] if named else []
