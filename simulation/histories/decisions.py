"""Steps in which a person decides. The person may ask for anything, but never lies."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from random import Random
from typing import TYPE_CHECKING, Any

import semel
from simulation.histories.model import FINISHED, NOT_HAPPENED, Commands
from simulation.histories.program import ACTIONS, INBOX
from simulation.histories.target import Args
from simulation.histories.undoing import UNDOING, UNDONE_ROLES, label

if TYPE_CHECKING:
    from simulation.histories.history import History

Decision = Callable[["History", Random, str, Commands], object]


def _about(*states: str) -> Callable[[Decision], Callable[[History, Random], None]]:
    """Makes a step of a decision about a command, which is nearly always in one of these states."""

    def as_step(decision: Decision) -> Callable[[History, Random], None]:
        def step(history: History, chance: Random) -> None:
            with history.deciding():
                commands = history.commands()
                anything = chance.random() < 0.05
                fitting = [work for work, c in commands.items() if anything or c.state in states]
                if fitting:
                    # Each work draws for itself, so that shrinking seldom changes the choice.
                    salt = chance.random()
                    work = max(fitting, key=lambda work: _eagerness(history, work, salt))
                    decision(history, chance, work, commands)

        return step

    return as_step


def _eagerness(history: History, work: str, salt: float) -> float:
    weight = 1 if history.model.works[work].role in ACTIONS else 2
    return Random(f"{salt}/{work}").random() ** (1 / weight)


def _decide(history: History, kind: str, about: str, call: Coroutine[Any, Any, Any]) -> bool:
    history.say(f"{kind} {about}")
    try:
        history.call(call)
    except (semel.InvalidInput, semel.Stale) as refusal:
        history.say(f"  refused: {refusal}")
        return False
    history.counts[kind] += 1
    return True


def shown_args(history: History, command: semel.Command) -> Args | None:
    args = history.last_args.get(command.id, {})
    return Args(args["cents"], args["currency"]) if "cents" in args else None


def _resolve(
    history: History, work: str, command: semel.Command, *, with_result: bool, retry: bool = False
) -> bool:
    unsure = history.target.on_the_way[work] or command.state == "running"
    is_undo = command.action.startswith(UNDOING)
    if unsure or not (is_undo or history.model.works[work].role in ACTIONS):
        return False
    if effects := history.target.effects[work]:
        kind = "resolve as happened" if with_result else "resolve with no result"
        verdict: Any = semel.Happened(effects[-1].receipt if with_result else None)
    else:
        kind, verdict = "resolve as not happened", semel.DidNotHappen()
    if retry := retry and not effects:
        kind += ", and retry"
    call = history.app.resolve(command.id, verdict, version=command.version, retry=retry)
    done = _decide(history, kind, work, call)
    if done and retry:
        history.model.retried(work, shown_args(history, command))
    return done


@_about("in_doubt")
def resolve(history: History, chance: Random, work: str, commands: Commands) -> None:
    _resolve(
        history,
        work,
        commands[work],
        with_result=chance.random() < 0.6,
        retry=chance.random() < 0.5,
    )


@_about(*NOT_HAPPENED)
def retry(history: History, chance: Random, work: str, commands: Commands) -> None:
    if _decide(history, "retry", work, history.app.retry(commands[work].id)):
        history.model.retried(work, shown_args(history, commands[work]))


@_about("in_doubt", "failed")
def force(history: History, chance: Random, work: str, commands: Commands) -> None:
    command = commands[work]
    call = history.app.retry(command.id, force=True, version=command.version)
    if _decide(history, "force", work, call):
        history.model.retried(work, shown_args(history, command), forced=True)
        history.model.repeats_allowed[work] += command.state != "failed"


@_about(*NOT_HAPPENED, "held", "pending")
def correct(history: History, chance: Random, work: str, commands: Commands) -> None:
    command, shown = commands[work], shown_args(history, commands[work])
    if shown is None or history.model.works[work].role == INBOX or work.startswith("shared"):
        return
    args = shown._replace(cents=1000 + next(history.serials))
    change: dict[str, Any] = {"cents": args.cents}
    if command.args is None:  # pruned, so what has no default must be given again
        change |= {"work": work} | chance.choice(({}, {"currency": args.currency}))
    if chance.random() < 0.3:  # with none of the app's code
        words = [word for pair in change.items() for word in ("--set", "{}={}".format(*pair))]
        history.say(f"semel retry {work} {' '.join(words)}")
        if history.semel(
            "retry", command.id, "--version", command.version, *words, may_refuse=True
        ):
            history.model.corrected(work, args, commands)
        return
    call = history.app.retry(command.id, args=change, version=command.version)
    if _decide(history, "correct", f"{work} with {change}", call):
        history.model.corrected(work, args, commands)


@_about("pending", "running", "held", "in_doubt")
def cancel(history: History, chance: Random, work: str, commands: Commands) -> None:
    if _decide(history, "cancel", work, history.app.cancel(commands[work].id)):
        history.model.cancelled(work, history.commands())


@_about("held")
def approve(history: History, chance: Random, work: str, commands: Commands) -> None:
    _approve(history, work, commands[work], chance.choice(("ann", "bob", "cy")))


def _approve(history: History, work: str, command: semel.Command, who: str) -> bool:
    call = history.app.approve(command.id, actor=who, version=command.version)
    if done := _decide(history, "approve", f"{work} as {who}", call):
        history.model.works[work].approvers.setdefault(shown_args(history, command), set()).add(who)
    return done


@_about(*FINISHED)
def undo(history: History, chance: Random, work: str, commands: Commands) -> None:
    _decide(history, "undo", work, history.app.undo(commands[work].id))


def retry_an_undo(history: History, chance: Random) -> None:
    history.commands()
    if failed := [c for c in history.undoing.commands if c.state == "failed"]:
        command = chance.choice(failed)
        _decide(history, "retry an undo", command.key, history.app.retry(command.id))


def pause(history: History, chance: Random) -> None:
    role = chance.choice(("pay", "ship", "order"))
    kind = chance.choice(("pause", "resume"))
    _decide(history, kind, role, getattr(history.app, kind)(history.program.actions[role]))


def do_what_needs_a_person(history: History) -> bool:
    """Whether there was anything. A doubt that has a check is left to it."""
    done = False
    with history.deciding():
        commands = history.commands()
        reasons = " ".join(c.reason or "" for c in commands.values() if c.state not in FINISHED)
        for work, command in commands.items():
            role = history.model.works[work].role
            lacks_result = command.state == "succeeded" and command.result is None
            if command.state == "held":
                done |= _approve(history, work, command, f"deputy {next(history.serials)}")
            elif (command.state == "in_doubt" and role not in history.release.checked) or (
                lacks_result and repr(command.key) in reasons
            ):
                done |= _resolve(history, work, command, with_result=True)
        doubted = {c.id: c for c in history.undoing.commands if c.state == "in_doubt"}
        for work, command in commands.items():
            if command.undo in doubted and history.model.works[work].role != UNDONE_ROLES[0]:
                done |= _resolve(history, label(work), doubted[command.undo], with_result=True)
            elif command.undo in doubted and command.result is None:  # which its check needs
                done |= _resolve(history, work, command, with_result=True)
    return done


STEPS = {
    "resolve": (resolve, 3),
    "retry": (retry, 5),
    "force": (force, 0.7),
    "correct": (correct, 3),
    "cancel": (cancel, 1.5),
    "approve": (approve, 3),
    "undo": (undo, 1.5),
    "retry an undo": (retry_an_undo, 1),
    "pause": (pause, 0.7),
}
