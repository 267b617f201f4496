"""Steps that are done to the deployment: restarts, deploys, pruning, erasing and restores."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

import semel
from simulation.histories.model import FINISHED, Commands, Work
from simulation.histories.program import ACTIONS, INBOX, Release
from simulation.histories.target import WINDOW_SECONDS

if TYPE_CHECKING:
    from simulation.histories.history import History

_GONE = ("ResultUnavailable",)


class Backup(NamedTuple):
    data: Any
    at: float
    release: Release
    works: dict[str, Work]
    commands: Commands
    undos: list[semel.Command]
    erased: set[str]


def answers(history: History) -> dict[str, tuple[Any, ...]]:
    """Repeat each key whose answer only a person could change."""

    async def repeat(role: str, key: str, args: dict[str, Any]) -> tuple[Any, ...]:
        try:
            return "result", await history.program.actions[role].once(key, wait=0).run(**args)
        except (semel.Failed, semel.Cancelled) as error:
            return type(error).__name__, error.command.code, error.command.reason
        except semel.Error as error:
            return (type(error).__name__,)

    async def repeat_all(commands: Commands) -> dict[str, tuple[Any, ...]]:
        found = {}
        for work, command in commands.items():
            role, args = history.model.works[work].role, history.last_args.get(command.id)
            # A failed child is retried when a retried workflow asks for it.
            stands = command.state in (("succeeded",) if command.parent else FINISHED)
            if stands and args and role != INBOX:
                found[work] = await repeat(role, command.key, args)
                other = await repeat(role, command.key, {**args, "cents": 1})
                if command.id in history.erased and command.args is None:
                    is_right = found[work] == other and other[0] != "result"
                else:
                    is_right = other == ("KeyConflict",) != found[work]
                if not is_right:
                    history.fail("same key, same answer", f"{work}: {found[work]}, and {other}")
        return found

    return history.call(repeat_all(history.commands()))


@contextlib.contextmanager
def _changing_no_answer(history: History) -> Iterator[None]:
    before = answers(history)
    yield
    history.start()
    after = answers(history)
    for work, old in before.items():
        new = after.get(work)
        only_the_result = new is not None and {old[0], new[0]} == {"result", *_GONE}
        if new != old and not only_the_result and work in history.model.works:
            history.fail("same key, same answer", f"{work} answered {old}, and then {new}")


def _stop(history: History, chance: Random) -> None:
    crash = chance.random() < 0.4
    history.say("the worker crashes" if crash else "the worker shuts down")
    history.counts["crashes" if crash else "shutdowns"] += 1
    history.stop(crash=crash)
    if "step the clock" in history.kinds and chance.random() < 0.3:
        step_the_clock(history, chance)


def restart(history: History, chance: Random) -> None:
    with _changing_no_answer(history):
        _stop(history, chance)


def crash(history: History, chance: Random) -> None:
    """At any point in whatever the last step set going."""
    history.wait(chance.uniform(0, 0.01))
    history.say("the worker crashes")
    history.counts["crashes"] += 1
    history.stop(crash=True)


def step_the_clock(history: History, chance: Random) -> None:
    seconds = chance.choice((120, 120, 3600, -120, -3600))
    if history.ledger.is_file:  # PostgreSQL's own clock is assumed to be steady
        history.say(f"the wall clock steps by {seconds} s")
        history.counts["clock steps"] += 1
        history.machine.clock_error += seconds


def prune(history: History, chance: Random) -> None:
    forget = chance.random() < 0.2 and not history.undelivered
    words = ["--older-than", chance.choice(("0s", "0s", "2s")), *["--forget-keys"] * forget]
    with _changing_no_answer(history):
        if forget:  # so that the model learns what is forgotten before any of it runs again
            history.stop()
            history.start(work=False)
            history.spare = None
            history.begin_a_chat()
        before = history.commands()
        history.say(f"semel prune {' '.join(words)}")
        history.counts["prunes"] += history.semel("prune", *words)
        after = history.commands(audit=not forget)
        history.model.audit_pruning(before, after)
        if forget:
            for work in [work for work in before if work not in after]:
                history.model.forget(work)
                history.undoing.forget(work)
                history.waits.forget(work)
            history.stop()


def erase(history: History, chance: Random) -> None:
    if not hasattr(semel.App, "erase"):
        return
    subject = chance.choice(("customer-1", "customer-2", "customer-3", history.chat.id))
    with history.deciding():
        before = history.commands()
        history.say(f"erase {subject}")
        erasure = history.call(history.app.erase(subject))
        history.counts["erased"] += erasure.erased
        history.model.audit_pruning(before, after := history.commands())
    for work, command in before.items():
        if command.subject == subject and command.id not in erasure.unfinished:
            history.erased.add(command.id)
            if (after[work].args, after[work].result) != (None, None):
                history.fail("erasing leaves nothing", f"{work} still has {after[work].args}")


def _export_to_spare(history: History, chance: Random) -> None:
    _stop(history, chance)
    file = history.folder / f"export{next(history.serials)}.jsonl"
    history.say(f"semel export, and import into {'the same' if history.spare else 'a new'} ledger")
    history.semel("export", file)
    # It may be refused, as the first import put in doubt what went on to run here.
    if not (history.spare and history.semel("import", file, ledger=history.spare, may_refuse=True)):
        history.spare = history.new_ledger()
        history.semel("import", file, ledger=history.spare)
    if chance.random() < 0.2:
        history.say("semel import, of the same file")
        history.semel("import", file, ledger=history.spare, may_refuse=True)
    history.counts["imports"] += 1


def rehearse_a_move(history: History, chance: Random) -> None:
    _export_to_spare(history, chance)


def move(history: History, chance: Random) -> None:
    with _changing_no_answer(history):
        _export_to_spare(history, chance)
        history.say("the app moves to that ledger")
        history.ledger, history.spare, history.backup = history.spare, None, None


def back_up(history: History, chance: Random) -> None:
    _stop(history, chance)
    history.start(work=False)
    commands = history.commands()
    history.stop()
    history.say("the database is backed up")
    release, works = copy.deepcopy(history.release), history.model.backup()
    data, undos = history.ledger.back_up(), history.undoing.commands
    now, erased = history.machine.now, set(history.erased)
    history.backup = Backup(data, now, release, works, commands, undos, erased)


def _put_back(history: History, backup: Backup, how: str) -> None:
    history.say(f"the backup is put back, {how}")
    history.counts["restores"] += 1
    history.ledger.put_back(backup.data, in_use=history.process.alive)
    history.release, history.spare = copy.deepcopy(backup.release), None
    history.model.restore(backup.works, backup.commands, backup.at)
    history.erased = set(backup.erased)
    history.waits.restore()
    history.begin_a_chat()
    history.undoing.restore(backup.commands, backup.undos, backup.at)
    history.undelivered[:] = [m for m in history.undelivered if m[0] in history.model.works]


def restore(history: History, chance: Random) -> None:
    if history.backup is None:
        return back_up(history, chance)
    _stop(history, chance)
    _put_back(history, history.backup, "and semel restored is run")
    history.semel("restored")


def restore_in_silence(history: History, chance: Random) -> None:
    """Only a SQLite file has anything beside it by which a new process could tell."""
    if history.backup is None or not history.ledger.is_file:
        return restore(history, chance)
    _stop(history, chance)
    _put_back(history, history.backup, "and nobody says so")


def restore_under_the_worker(history: History, chance: Random) -> None:
    if history.backup is None or history.backup.release != history.release:
        return back_up(history, chance)
    with history.deciding():
        history.wait(0.02)
        # A handler that is about to start would act for a command that the model has forgotten.
        if not history.undelivered and all(
            c.state != "running" for c in (*history.commands().values(), *history.undoing.commands)
        ):
            _put_back(history, history.backup, "under the live worker")


def _deploy(history: History, release: Release, what: str, *, may_refuse: bool = False) -> bool:
    history.say(f"deploy: {what}")
    running, history.release = history.release, release
    try:
        history.start(work=False)
    except semel.InvalidInput as refusal:
        history.say(f"  refused: {refusal}")
        history.release = running
        if not may_refuse:
            raise
        return False
    history.stop()
    history.counts["deploys"] += 1
    return True


def rename(history: History, chance: Random) -> None:
    role = chance.choice(("pay", "pay", "ship", "order", INBOX))
    with _changing_no_answer(history):
        _stop(history, chance)
        running, release = history.release, copy.deepcopy(history.release)
        old, new = release.names[role], f"{role}{next(history.serials)}"
        release.names[role], release.former[role] = new, old
        if mistyped := chance.random() < 0.4:
            wrong = copy.deepcopy(release)
            wrong.former[role] = f"{old}x"
            _deploy(history, wrong, f"{new} has renamed_from={old}x", may_refuse=True)
            history.release = running
        _deploy(history, release, f"{new} has renamed_from={old}", may_refuse=mistyped)


def reuse_a_name(history: History, chance: Random) -> None:
    release = copy.deepcopy(history.release)
    given_up = [role for role in ("pay", "ship") if release.names[role] != role]
    if given_up and "gift" not in release.names:
        with _changing_no_answer(history):
            _stop(history, chance)
            name = release.names["gift"] = chance.choice(given_up)
            if chance.random() < 0.8:
                release.former.pop(name, None)
            what = f"a new action is called {name}; renames are {release.former}"
            _deploy(history, release, what, may_refuse=True)


def change_terms(history: History, chance: Random) -> None:
    release, role = copy.deepcopy(history.release), chance.choice(list(ACTIONS))
    terms = {"max_attempts": chance.choice((1, 2, 5)), "timeout": chance.choice((2, 10))}
    if role == "mail":
        terms["idempotent"] = chance.choice((False, WINDOW_SECONDS / 2, WINDOW_SECONDS))
    release.terms[role] = terms
    if chance.random() < 0.5:
        release.checked ^= {role}
    with _changing_no_answer(history):
        _stop(history, chance)
        _deploy(history, release, f"{role} has {terms}, and checks are {sorted(release.checked)}")


STEPS = {
    "restart": (restart, 0.5),
    "crash": (crash, 1),
    "step the clock": (step_the_clock, 1),
    "prune": (prune, 1.5),
    "erase": (erase, 1),
    "rehearse a move": (rehearse_a_move, 0.6),
    "move": (move, 0.6),
    "back up": (back_up, 0.4),
    "restore": (restore, 1),
    "restore in silence": (restore_in_silence, 0.5),
    "restore under the worker": (restore_under_the_worker, 0.4),
    "rename": (rename, 0.7),
    "reuse a name": (reuse_a_name, 0.7),
    "change terms": (change_terms, 0.5),
}
