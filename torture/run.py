"""One run: set the stage, torture, let things settle, and judge."""

import asyncio
import contextlib
import heapq
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import semel
from torture import disk, processes, shop, stores, target, verdict, wire, workload
from torture.calls import CallSource
from torture.faults import Faults
from torture.fleet import Fleet
from torture.logbook import Logbook
from torture.settings import Settings
from torture.verdict import Entry, Finding
from torture.vitals import Trend, Vitals

ERRORS = "errors and crashes in workers"
DAMAGE = "damage to the database"
GROWTH = "things that kept growing"
UNFINISHED = "goals not reached in time"
KINDS = (*verdict.KINDS, ERRORS, DAMAGE, GROWTH, UNFINISHED)

_LOOK_SECONDS = 0.1
_PROGRESS_SECONDS = 30
_PAGE = 10_000
_STORIES_KEPT = 50
_SLOWEST_KEPT = 10
_CHORES_SECONDS = 1.0
# After so many attempts a hook waits for 16 s or more, and then it stops in doubt.
_HOOK_ATTEMPTS = {"pending": 5, "in_doubt": 10}
_WHOLE_RUN_SECONDS = 10**8
_SETTLED_AS = {"happened": "confirmed", "nothing": "ruled out"}


@dataclass
class Outcome:
    figures: dict[str, float] = field(default_factory=dict)
    trends: list[Trend] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def run(settings: Settings, folder: Path) -> Outcome:
    """Leaves in `folder` the workers' log, and the story of each command found at fault."""
    folder.chmod(0o755)  # PostgreSQL may run as another user
    (data := folder / "data").mkdir(mode=0o755)
    with contextlib.ExitStack() as stack:
        # A soak is about growth, so it gets the ordinary disk, whose commits take their real time.
        wanted = not (settings.stand_in_disk or settings.soak)
        own_disk = stack.enter_context(disk.mounted(data)) if wanted else None
        store = stack.enter_context(stores.opened(settings.store, data, settings.seed))
        logbook = Logbook(stack.enter_context((folder / "workers.log").open("w", buffering=1)))
        stack.callback(processes.end, processes.start(target.main, folder, settings.seed))
        stack.enter_context(contextlib.chdir(folder))
        return asyncio.run(_Run(settings, folder, store, own_disk, logbook).conduct())


class _Run:
    def __init__(
        self,
        settings: Settings,
        folder: Path,
        store: stores.Store,
        own_disk: disk.Disk | None,
        logbook: Logbook,
    ) -> None:
        self._settings, self._folder, self._store, self._logbook = settings, folder, store, logbook
        self._fleet = Fleet(folder, store.url_for, settings.flaws)
        self._calls = CallSource(settings.seed, settings.rate, self._fleet.activity.backlog)
        self._faults = Faults(settings, self._fleet, store, own_disk, self._calls, logbook)
        self._shop = shop.Shop(settings.flaws)
        self._vitals = Vitals()
        self._outcome = Outcome()

    async def conduct(self) -> Outcome:
        servers = [
            await asyncio.start_unix_server(serve, self._folder / name, backlog=wire.BACKLOG)
            for name, serve in (("calls", self._calls.serve), ("log", self._logbook.serve))
        ]
        async with asyncio.timeout(60):
            while not (self._folder / "target").exists():
                await asyncio.sleep(0.01)
        try:
            self._fleet.fill_places()
            async with asyncio.TaskGroup() as group:
                supervising = group.create_task(self._fleet.supervise())
                await self._torture()
                async with self._shop.app.open(url=self._store.url, work=False) as app:
                    await self._judge(app, await self._settle(app))
                supervising.cancel()
        finally:
            self._fleet.close()
            for server in servers:
                server.close()
            await self._calls.deserted()
        return self._outcome

    def _goals_reached(self) -> bool:
        return (
            self._fleet.killed >= self._settings.kills
            and self._calls.issued >= self._settings.commands
            and self._faults.each_kind_has_struck
        )

    async def _torture(self) -> None:
        settings, began = self._settings, time.monotonic()
        speak_at = began + _PROGRESS_SECONDS
        async with asyncio.TaskGroup() as group:
            group.create_task(self._faults.run())
            watching = group.create_task(self._watch_vitals())
            while (now := time.monotonic()) < began + settings.minutes * 60:
                if not settings.soak and self._goals_reached():
                    break
                if now >= speak_at:
                    speak_at += _PROGRESS_SECONDS
                    so_far = f"{self._fleet.killed:,} kills, {self._calls.issued:,}"
                    print(f"{now - began:.0f} s: {so_far} commands", file=sys.stderr)
                await asyncio.sleep(_LOOK_SECONDS)
            watching.cancel()
            self._faults.stop()
        self._calls.open = False
        self._outcome.figures["seconds of faults"] = time.monotonic() - began
        if not settings.soak and not self._goals_reached():
            self._note(UNFINISHED, [f"{settings.minutes:g} minutes were not enough"])

    async def _watch_vitals(self) -> None:
        if self._settings.soak and (process := self._fleet.workers[0].pid):
            try:
                await self._vitals.watch(process, self._store.wal_bytes)
            except (OSError, KeyError):
                self._note(ERRORS, ["the long-lived worker did not last the soak"])

    async def _settle(self, app: semel.App) -> list[Entry]:
        """The ledger, once it is at rest or the time for that is up."""
        began = chores_at = time.monotonic()
        while time.monotonic() < began + self._settings.settle_seconds:
            if time.monotonic() >= chores_at:
                await self._do_a_persons_chores(app)
                chores_at = time.monotonic() + _CHORES_SECONDS
            if not self._calls.owed and await _seems_at_rest(app):
                rested_at, ledger = time.monotonic(), await _read(app)
                if all(entry.at_rest for entry in ledger):
                    self._outcome.figures["seconds to settle"] = rested_at - began
                    return ledger
            await asyncio.sleep(_LOOK_SECONDS)
        if self._calls.owed:
            self._note(UNFINISHED, [f"{self._calls.owed} callers never got an answer"])
        return await _read(app)

    async def _do_a_persons_chores(self, app: semel.App) -> None:
        """Apply the latest statement, and retry the hooks that were killed again and again."""
        if await app.list(action="wired", state="in_doubt", limit=1):
            await self._shop.apply_statement(_WHOLE_RUN_SECONDS, retry=False)
        for state, attempts in _HOOK_ATTEMPTS.items():
            for listed in await app.list(action="hook:announce", state=state):
                hook = await app.command(listed.id)
                if hook and hook.state == state and len(hook.attempts) >= attempts:
                    with contextlib.suppress(semel.InvalidInput, semel.Stale):  # it has moved on
                        await app.retry(hook.id, force=state == "in_doubt", version=hook.version)
                        self._faults.counts["hooks retried by a person"] += 1

    async def _judge(self, app: semel.App, ledger: list[Entry]) -> None:
        calls, outcome, book = self._calls, self._outcome, await target.read_book(self._folder)
        found = verdict.judge(book, calls.told, calls.clashes, calls.accepted_by, ledger)
        (total,) = (each["used"] for each in await app.budgets() if each["name"] == "total")
        found += verdict.of_total(book, total)
        await self._shop.apply_statement(_WHOLE_RUN_SECONDS, retry=False)
        for each in await app.findings(limit=_STORIES_KEPT):
            found.append(Finding(verdict.MISJUDGED, each.key or "", f"{each.kind}: {each.reason}"))
        await self._keep_stories(app, found, ledger, book)
        outcome.findings += found
        outcome.trends = self._vitals.trends()
        self._note(ERRORS, self._fleet.crashes + self._logbook.errors)
        self._note(DAMAGE, await asyncio.to_thread(self._store.damage))
        self._note(GROWTH, [trend.what for trend in outcome.trends if not trend.flat])
        states = Counter(entry.state for entry in ledger)
        outcome.figures |= {
            "commands called": calls.issued,
            "repeated calls": calls.repeats,
            "commands in the ledger": len(ledger),
            **{f"of which {state}": count for state, count in states.most_common()},
            "effects at the target": sum(map(len, book.values())),
            "of which undos": sum(key.endswith(workload.undo_key("")) for key in book),
            "workflows": sum(entry.action in workload.WORKFLOWS for entry in ledger),
            "commands that a cap turned away": sum(e.code == "over_budget" for e in ledger),
            **await _settled_by_statements(app, ledger),
            "seconds that the slowest command took": max(entry.seconds for entry in ledger),
            "kills": self._fleet.killed,
            "kills a minute": 60 * self._fleet.killed / outcome.figures["seconds of faults"],
            "further kills, between effects": self._fleet.killed_otherwise,
            **dict(sorted(self._faults.counts.items())),
            **dict(sorted(self._logbook.signs.items())),
        }

    def _note(self, kind: str, details: list[str]) -> None:
        self._outcome.findings += [Finding(kind, "", detail) for detail in details]

    async def _keep_stories(
        self, app: semel.App, findings: list[Finding], ledger: list[Entry], book: target.Book
    ) -> None:
        ids = {entry.name: entry.id for entry in ledger}
        slowest = heapq.nlargest(_SLOWEST_KEPT, ledger, key=lambda entry: entry.seconds)
        slow = [Finding("", entry.name, f"it took {entry.seconds:.1f} s") for entry in slowest]
        lines = []
        for finding in (*findings[:_STORIES_KEPT], *slow):
            lines += [f"{finding.key}: {finding.detail}"]
            lines += [f"  target: {effect}" for effect in book.get(finding.key, ())]
            if command := await app.command(ids.get(finding.key, "")):
                for line in command.history:
                    when = f"{line.at.timestamp():.3f}"
                    lines += [f"  {when} {line.event} {line.attempt} {line.actor}: {line.text}"]
        (self._folder / "stories.txt").write_text("".join(f"{line}\n" for line in lines))


def _entry(command: semel.Command) -> Entry:
    took = (command.finished_at or command.created_at) - command.created_at
    fields = {name: getattr(command, name) for name in Entry._fields if name != "seconds"}
    return Entry(**fields, seconds=took.total_seconds())


async def _settled_by_statements(app: semel.App, ledger: list[Entry]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for entry in ledger:
        if entry.action == "wired" and (command := await app.command(entry.id)):
            for line in command.history:
                if line.actor == workload.STATEMENT_ACTOR and line.event in _SETTLED_AS:
                    counts[f"doubts that a statement {_SETTLED_AS[line.event]}"] += 1
    return counts


async def _seems_at_rest(app: semel.App) -> bool:
    for state in ("pending", "held", "running"):
        if await app.list(state=state, limit=1):
            return False
    return all(entry.at_rest for entry in await _read(app, "in_doubt"))


async def _read(app: semel.App, state: str | None = None) -> list[Entry]:
    found: list[Entry] = []
    while page := await app.list(state=state, limit=_PAGE, after=found[-1].id if found else None):
        found += map(_entry, page)
    return found
