"""All that the module declares. manifest.json is its frozen copy."""

import asyncio
import os
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

import semel
from semel.link import Link
from semel_uo.files import shard_folder
from semel_uo.kills import BossKilled
from semel_uo.places import read_landmarks, read_regions
from semel_uo.placing import MOST_CREATURES, WIDEST_RADIUS, Spot, placement
from semel_uo.spawns import read_creatures

_FOLDER_VARIABLE = "SEMEL_UO_FOLDER"
_LONGEST_POST_SECONDS = 30 * 86_400

module = semel.Module("uo", api="1.0")
module.budget("broadcasts", default=1)
module.budget("creatures", default=10)
module.event("champ.boss.killed", BossKilled)
module.event("server.hello")

_link = Link()
# Eight attempts span two minutes: enough for a world save or a restart, and not yet stale news.
_ATTEMPTS = 8
_TERMS: dict[str, Any] = {"risk": "notify", "idempotent": "1h", "max_attempts": _ATTEMPTS}
# No restart takes creatures away, so their removal keeps trying for about an hour.
_REMOVAL_ATTEMPTS = 130
_LONGEST_REMOVAL_WAIT_SECONDS = 30


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank")
    return text


def _within_a_month(seconds: float) -> float:
    if not 1 <= seconds <= _LONGEST_POST_SECONDS:
        raise ValueError("it must be from 1 second to 30 days")
    return seconds


# However they are escaped, the longest arguments fit in one frame of the link.
Line = Annotated[str, Field(max_length=500), AfterValidator(_not_blank)]
Lines = Annotated[list[Line], Field(min_length=1, max_length=32)]
Body = Annotated[str, Field(max_length=20_000), AfterValidator(_not_blank)]
Duration = Annotated[semel.Seconds, AfterValidator(_within_a_month)]


def _actor(ctx: semel.Context) -> str | None:
    """What semel calls a run, the shard's audit calls an event."""
    if ctx.actor is not None and ctx.actor.startswith("run:"):
        return f"event:{ctx.actor.removeprefix('run:')}"
    return ctx.actor


async def _put_up(ctx: semel.Context, command: str, args: dict[str, Any]) -> str:
    """A repeat is safe at any boot: a restarted shard has lost it, or else knows its id."""
    ref = f"evt-{ctx.token}"
    await _link.send(ctx, command, {"id": ref, **args}, actor=_actor(ctx), track=ref, any_boot=True)
    return ref


@module.action(name="broadcast", cost={"uo.broadcasts": 1}, **_TERMS)
async def broadcast(ctx: semel.Context, text: Line) -> None:
    """Say a line to every player. It cannot be undone."""
    await _link.send(ctx, "broadcast", {"text": text}, actor=_actor(ctx))


@module.action(name="towncrier.announce", **_TERMS)
async def towncrier_announce(ctx: semel.Context, lines: Lines) -> None:
    """Have the town criers cry these lines once. It cannot be undone."""
    await _link.send(ctx, "towncrier.announce", {"lines": lines}, actor=_actor(ctx))


@module.action(name="towncrier.post", **_TERMS)
async def towncrier_post(ctx: semel.Context, lines: Lines, duration: Duration) -> str:
    """Have the town criers repeat these lines for a time. Teardown takes them down."""
    return await _put_up(ctx, "towncrier.post", {"lines": lines, "seconds": round(duration)})


@module.action(name="news.post", **_TERMS)
async def news_post(ctx: semel.Context, title: Line, body: Body) -> str:
    """Put an article in the town crier's news. Teardown takes it down."""
    return await _put_up(ctx, "news.post", {"title": title, "body": body})


@towncrier_post.revert(max_attempts=_ATTEMPTS)
async def _remove_lines(ctx: semel.Context, post: semel.Resource) -> None:
    await _link.take_down(ctx, post, "towncrier.remove", {"id": post.ref}, actor=_actor(ctx))


@news_post.revert(max_attempts=_ATTEMPTS)
async def _remove_article(ctx: semel.Context, post: semel.Resource) -> None:
    await _link.take_down(ctx, post, "news.remove", {"id": post.ref}, actor=_actor(ctx))


towncrier_post.reconcile(_link.gone)
news_post.reconcile(_link.gone)


@module.action(
    name="spawn",
    cost=lambda count: {"uo.creatures": count},
    risk="change",
    idempotent="1h",
    max_attempts=_ATTEMPTS,
)
async def spawn(
    ctx: semel.Context,
    creature: Annotated[str, semel.Options("uo.creatures")],
    at: Annotated[str, semel.Options("uo.landmarks")] | Spot,
    count: Annotated[int, Field(ge=1, le=MOST_CREATURES)] = 1,
    radius: Annotated[int, Field(ge=0, le=WIDEST_RADIUS)] = 5,
) -> str:
    """Put creatures around a landmark or a spot. Teardown removes those that still live."""
    try:
        args = await asyncio.to_thread(placement, _folder(), creature, at)
    except semel.InvalidInput as error:
        raise semel.Refused(str(error)) from None
    return await _put_up(ctx, "spawn.create", {**args, "count": count, "radius": radius})


@spawn.revert(
    max_attempts=_REMOVAL_ATTEMPTS, backoff=lambda spent: min(spent, _LONGEST_REMOVAL_WAIT_SECONDS)
)
async def _remove_creatures(ctx: semel.Context, group: semel.Resource) -> None:
    args = {"id": group.ref}
    await _link.take_down(ctx, group, "spawn.remove", args, actor=_actor(ctx), any_boot=True)


@spawn.reconcile
async def _creatures_gone(ctx: semel.Context, groups: list[semel.Resource]) -> list[semel.Resource]:
    """A group that is all slain is not gone: a crash would bring it back from the last save."""
    try:
        seen = await _link.ask(ctx, "look", {"ids": [group.ref for group in groups]})
    except semel.Retry:  # the shard is down, and its next boot will ask for another reconcile
        return []
    return [group for group in groups if group.ref not in seen["spawns"]]


@module.service
def _listen() -> AbstractAsyncContextManager[None]:
    return _link.listening(module, ["champ.boss.killed", "server.hello"])


def _folder() -> Path:
    if not (folder := os.environ.get(_FOLDER_VARIABLE)):
        raise semel.InvalidInput(f"set ${_FOLDER_VARIABLE} to the shard's ServUO folder")
    return shard_folder(folder)


@module.options("regions")
def _regions() -> dict[str, str]:
    regions, _ = read_regions(_folder())
    return {region.id: f"{region.name} ({region.facet})" for region in regions}


@module.options("landmarks")
def _landmarks() -> dict[str, str]:
    return {
        landmark.id: f"{landmark.name} ({', '.join((landmark.facet, *landmark.groups))})"
        for landmark in read_landmarks(_folder())
    }


@module.options("creatures")
def _creatures() -> dict[str, str]:
    return {creature.id: creature.name for creature in read_creatures(_folder())}
