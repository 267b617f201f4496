"""The decisions that are open, each as the request that its button sends.

The script adds an `actionId`. `ask` names the dialog, in dialogs.html, that comes first.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from semel.core.decisions import why_not_retryable
from semel.core.record import Record
from semel.core.rule import FINISHED, State, Stop
from semel.operations import actions, workers
from semel.operations.actions import Pause
from semel.operations.attention import is_dead_letter, is_failed_undo
from semel.operations.runs import drives_a_plan
from semel.operations.workers import WorkerInfo
from semel.runtime.engine import Engine

Json = dict[str, Any]


class Button(NamedTuple):
    ask: str
    label: str
    subject: str  # what the dialog says that it is about
    route: str
    body: Json
    tone: str = ""
    remark: str = ""  # what the dialog adds about this one


def for_command(engine: Engine, record: Record) -> list[Button]:
    subject = f"{engine.view(record).action} {record.key}"
    about = {"command": record.id, "stateVersion": record.version}
    found: list[Button] = []

    def offer(ask: str, label: str, action: str, tone: str = "", **more: Any) -> None:
        body = {"action": action, **about, **more}
        found.append(Button(ask, label, subject, "runner", body, tone))

    state, facts = record.state, record.facts
    retryable = why_not_retryable(record) is None and record.args is not None
    if drives_a_plan(record):  # a run has controls of its own
        return []
    if state == State.IN_DOUBT:
        offer("happened", "It happened", "resolve", outcome="happened")
        offer("absent", "It did not happen", "resolve", outcome="did-not-happen")
        if retryable:
            offer("force", "Force a retry", "retry", "danger", force=True)
    elif state == State.HELD:
        offer("approve", "Approve", "approve", "primary")
        offer("reject", "Reject", "cancel-task", "danger")
    elif state == State.SUCCEEDED and record.conflict:
        offer("acknowledge", "Acknowledge", "resolve", outcome="happened")
    elif state in FINISHED and retryable and not facts.moved_past:
        offer("retry", "Retry", "retry", "primary")
        if record.action in engine.registry.public() and "step" not in facts.door:
            offer("correct", "Correct and retry", "retry")
    elif state not in FINISHED and "kept" not in facts.door:
        if record.has_diverged:
            offer("diverge", "Go on anyway", "retry", "danger", force=True)
        # Every pass and every attempt raises the version, and must not make a stop stale.
        if facts.stop is None:
            offer("stop", "Stop", "cancel-attempt", stateVersion=None)
        if facts.stop != Stop.CANCELLED:
            offer("cancel", "Cancel", "cancel-task", "danger", stateVersion=None)
    if (is_dead_letter(record) or is_failed_undo(record)) and not facts.dismissed:
        offer("dismiss", "Dismiss", "dismiss")
    return found


def _control(action: str, label: str, target: str, version: int, **more: Any) -> Button:
    body = {"action": action, "target": target, "stateVersion": version}
    return Button(action, label, target, "controls", body)._replace(**more)


def for_action(name: str, pause: Pause | None) -> list[Button]:
    if pause is None:
        return [_control("pause", "Pause", name, actions.version_of(pause))]
    return [_control("resume", "Resume", name, actions.version_of(pause), tone="primary")]


def for_worker(worker: WorkerInfo) -> list[Button]:
    is_active = worker.alive and worker.state == "active"
    return [_control("drain", "Drain", worker.id, workers.version_of(worker))] if is_active else []


def for_resource(resource: Json) -> list[Button]:
    revert = resource["revert"]
    has_failed = revert is not None and revert["state"] in ("failed", "cancelled", "in_doubt")
    if resource["state"] != "in_force" or not (has_failed or not (revert or resource["run"])):
        return []
    label, subject = "Revert again" if revert else "Revert", "{action} {ref}".format(**resource)
    return [_control("revert", label, resource["id"], resource["stateVersion"], subject=subject)]


def for_plan(plan: Json) -> list[Button]:
    if plan["retired"]:
        return []
    name, version = plan["name"], plan["version"]
    ask = "rehearse" if plan["trigger"] else "start"
    found = [_control("start", "Start a run", name, version, tone="primary", ask=ask)]
    if plan["schedule"]:
        action = "release" if plan["held"] else "hold"
        found.append(_control(action, f"{action.capitalize()} schedule", name, version))
    return found


def to_publish(name: str, version: int, source: str, destructive: list[str]) -> Button:
    button = _control("publish", "Publish", name, version, tone="primary")
    button.body.update(source=source, destructive=bool(destructive))
    if destructive:
        return button._replace(ask="destructive", subject=f"{name}: {', '.join(destructive)}")
    return button


def _on_run(run: Json, ask: str, label: str, action: str, tone: str = "", **more: Any) -> Button:
    body = {"action": action, "stateVersion": run["stateVersion"], **more}
    subject = f"{run['plan']}, step {more['step']}" if more else f"{run['plan']}, run {run['id']}"
    return Button(ask, label, subject, f"runs/{run['id']}/controls", body, tone)


def for_run(run: Json) -> list[Button]:
    if run["endedAt"]:
        return []
    cancel = _on_run(run, "cancel-run", "Cancel run", "cancel", "danger")
    if run["pausedByHand"]:
        return [_on_run(run, "resume-run", "Resume", "resume", "primary"), cancel]
    pause = [_on_run(run, "pause-run", "Pause", "pause")] if run["state"] == "running" else []
    return [*pause, cancel]


def for_step(run: Json, step: Json) -> list[Button]:
    name, state = step["name"], step["state"]
    if run["endedAt"] or step["skipped"] or state in ("succeeded", "running"):
        return []
    skip = _on_run(run, "skip", "Skip", "skip", step=name)
    if state == "in_doubt":
        return [
            skip,
            _on_run(run, "force", "Force a retry", "retry", "danger", step=name, force=True),
        ]
    if state in ("failed", "cancelled", "refused"):
        return [_on_run(run, "retry", "Retry", "retry", "primary", step=name), skip]
    return [skip]
