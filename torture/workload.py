"""The app under torture: one action of each kind, written against the public surface alone."""

import os
from pathlib import Path
from typing import Any

import semel
from torture import timing, wire

CONCURRENCY = 32
# A command's number decides its action, so a repeat is the same command.
_MIX = (
    *("plain", "checked", "idempotent", "threaded", "prepared", "ordered") * 3,
    *("checked", "plain", "hooked", "limited", "approved", "cancellable", "pair"),
)
# Four lanes at a time, each in use for a while, so that many of its calls do not overlap.
_LANES, _NUMBERS_A_LANE = 4, 400
CHILDREN = ("first", "second")

# Mistakes that a user could make, to show that the verdict can fail.
FLAWS = {
    "idempotent": "an action is declared idempotent, and its target does not deduplicate",
    "blind-check": "a check never finds the effect",
    "mute-check": "a check can never tell",
    "refusal": "a lost reply is taken for a refusal",
}


def action_of(number: int) -> str:
    return _MIX[number % len(_MIX)]


def key_of(number: int) -> str:
    return f"job-{number}"


def lane_of(number: int) -> str | None:
    lane = f"lane-{number // _NUMBERS_A_LANE}-{number % _LANES}"
    return lane if action_of(number) == "ordered" else None


def hook_key(key: str) -> str:
    return f"{key} announced"


def _request(ctx: semel.Context, key: str, token: str | None = None) -> dict[str, Any]:
    return {"act": key, "token": token, "process": os.getpid(), "attempt": ctx.attempt}


def _receipt(answer: dict[str, str]) -> str:
    if answer.get("declined") == "busy":
        raise semel.Retry("the target is busy")
    if answer.get("declined"):
        raise semel.Refused("the target refused")
    return answer["receipt"]


def build(folder: Path, flaw: str | None) -> tuple[semel.App, dict[str, semel.Action]]:
    app = semel.App("torture", concurrency=CONCURRENCY, lease=timing.LEASE)
    target = folder / "target"

    async def act(ctx: semel.Context, number: int) -> str:
        return _receipt(await wire.ask(target, _request(ctx, ctx.key)))

    async def act_with_token(ctx: semel.Context, number: int) -> str:
        return _receipt(await wire.ask(target, _request(ctx, ctx.key, ctx.token)))

    def act_in_thread(ctx: semel.Context, number: int) -> str:
        return _receipt(wire.ask_blocking(target, _request(ctx, ctx.key)))

    async def prepare_and_act(ctx: semel.Context, number: int) -> str:
        await ctx.note(prepared_in=ctx.attempt)
        async with ctx.irreversible():
            return await act(ctx, number)

    async def find(ctx: semel.Context, number: int) -> Any:
        if flaw == "mute-check":
            return None
        receipt = None if flaw == "blind-check" else await wire.ask(target, {"find": ctx.key})
        return semel.Happened(receipt) if receipt else semel.DidNotHappen()

    def declare(name: str, handler: Any, *, checked: bool = True, **options: Any) -> semel.Action:
        # Few attempts, so that some commands run out of them and must fail truthfully.
        options = {"timeout": timing.TIMEOUT, "max_attempts": 2, "backoff": 0.05, **options}
        actions[name] = action = app.action(name=name, **options)(handler)
        if checked:
            action.check(trust_absence_after=timing.TRUST_ABSENCE_AFTER)(find)
        return action

    actions: dict[str, semel.Action] = {}
    mistaken = {"idempotent": {"idempotent": True}, "refusal": {"refuse_on": ConnectionError}}
    declare("plain", act, checked=False, **mistaken.get(flaw or "", {}))
    declare("idempotent", act_with_token, checked=False, idempotent=True, max_attempts=1_000)
    declare("threaded", act_in_thread)
    declare("prepared", prepare_and_act, prepares=True)
    declare("ordered", act)
    declare("limited", act, concurrency=8)
    declare("approved", act, approval=True)
    declare("cancellable", act)
    checked = declare("checked", act)

    @declare("hooked", act).on("succeeded")
    async def announce(ctx: semel.Context, command: semel.Command) -> None:
        _receipt(await wire.ask(target, _request(ctx, hook_key(command.key), ctx.token)))

    async def pair(ctx: semel.Context, number: int) -> str:
        return " ".join([await checked.once(ctx.child_key(c)).run(number=number) for c in CHILDREN])

    actions["pair"] = app.workflow(pair)
    return app, actions
