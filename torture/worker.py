"""A process to be tortured. It runs commands, and is also the callers that make them."""

import asyncio
import contextlib
import functools
import logging
import os
import random
import signal
import tempfile
from pathlib import Path
from typing import Any

import semel
from torture import timing, wire, workload
from torture.activity import Activity
from torture.calls import NO_ANSWER, Answer, Call
from torture.shop import Shop, declared

_CALLERS = 12
_PAUSE_SECONDS = 0.1
_BACKLOG_EVERY_SECONDS, _LONGEST_LIST = 1.0, 10_000
_SHORT_WAIT_SECONDS = 0.3
# Few wait without end, or all callers would soon be waiting for doubts, and make no new calls.
_WAYS = ("submit", "submit", "submit_many", "run briefly", "run briefly", "run briefly", "run")


def _answer_of(command: semel.Command) -> Answer:
    return Answer(command.state, command.id, command.result)


async def _start_order(shop: Shop, number: int) -> semel.Command:
    """The signal races the timeout of its receive, and the cancel races every step."""
    order, key = shop.actions["order"], workload.key_of(number)
    command = await order.once(key).submit(number=number)
    await asyncio.sleep(random.uniform(0, 3 * timing.NAP))
    await order.signal(key, "paid", number, id="payment")
    if workload.fate_of(number) == "cancelled":
        with contextlib.suppress(semel.InvalidInput):  # it is too late for that
            command = await shop.app.cancel(command.id, actor="torture")
    return command


async def _start_tally(shop: Shop, number: int) -> semel.Command:
    """Each coin is sent twice, and the first of them also before the workflow exists."""
    tally, key = shop.actions["tally"], workload.key_of(number)

    async def send(coin: str) -> None:
        await tally.signal(
            key, "coin", coin, id=None if "signal-without-id" in shop.flaws else coin
        )

    await send(workload.COINS[0])
    command = await tally.once(key).submit(number=number)
    for coin in (*workload.COINS, *workload.COINS[1:], workload.LAST_COIN):
        await send(coin)
    return command


async def _call(shop: Shop, call: Call) -> Answer:
    number, app, action = call.number, shop.app, shop.actions[workload.action_of(call.number)]
    key, lane = workload.key_of(number), workload.lane_of(number)
    arguments: dict[str, Any] = {"number": number}
    if action.name == "spent":
        arguments = {"account": workload.account_of(number), "cents": workload.cents_of(number)}
    if call.clash:
        other = {name: value * 2 or -1 for name, value in arguments.items()}
        try:
            return _answer_of(await action.once(key).submit(**other))
        except semel.KeyConflict:
            return Answer("refused")
    if workload.brings_a_statement(number):
        await shop.apply_statement(timing.STATEMENT, retry=random.random() < 0.5)
    if start := {"order": _start_order, "tally": _start_tally}.get(action.name):
        return _answer_of(await start(shop, number))
    if action.name in ("approved", "cancellable"):
        command = await action.once(key).submit(number=number)
        decide = app.approve if action.name == "approved" else app.cancel
        await asyncio.sleep(random.uniform(0, _PAUSE_SECONDS))  # so that it races the worker
        with contextlib.suppress(semel.InvalidInput):  # it is too late for that
            command = await decide(command.id, actor="torture")
        return _answer_of(command)
    way = random.choice(_WAYS)
    if way == "submit":
        return _answer_of(await action.once(key, lane=lane).submit(**arguments))
    if way == "submit_many":
        return _answer_of(*await app.submit_many(action, {key: arguments}, lane=lane))
    wait = _SHORT_WAIT_SECONDS if way == "run briefly" else None
    try:
        result = await action.once(key, lane=lane, wait=wait).run(**arguments)
    except (semel.Failed, semel.Cancelled, semel.InDoubt, semel.StillRunning) as error:
        return _answer_of(error.command)
    return Answer("succeeded", result=result)


async def _caller(folder: Path, shop: Shop) -> None:
    reader, writer = await asyncio.open_unix_connection(folder / "calls")
    with contextlib.closing(writer):
        while True:
            call = Call(*wire.decode(await reader.readline()))
            try:
                answer = await _call(shop, call)
            except (semel.Unavailable, semel.ShuttingDown):
                await asyncio.sleep(_PAUSE_SECONDS)
                answer = NO_ANSWER
            writer.write(wire.encode(answer))


async def _report_backlog(app: semel.App, activity: Activity) -> None:
    while True:
        with contextlib.suppress(semel.Unavailable, semel.ShuttingDown):
            activity.set_backlog(len(await app.list(state="pending", limit=_LONGEST_LIST)))
        await asyncio.sleep(_BACKLOG_EVERY_SECONDS)


async def main(folder: Path, place: int, url: str, machine: Path, flaws: frozenset[str]) -> None:
    """Workers on one `machine` share a temporary folder, so each can prove another dead."""
    # To a socket, so that no fault of the disk keeps a complaint from being heard.
    with wire.connect(folder / "log") as log:
        os.dup2(log.fileno(), 2)
    logging.basicConfig(format="%(levelname)s %(created).3f %(process)d %(message)s")
    random.seed()
    tempfile.tempdir = str(machine)
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    os.chdir(folder)
    activity, shop = Activity(folder), declared(flaws)
    acting = functools.partial(activity.acting, place)
    with contextlib.suppress(semel.Unavailable):  # at opening; another process takes its place
        async with shop.app.open(url=url, deps=acting), asyncio.TaskGroup() as group:
            callers = [group.create_task(_caller(folder, shop)) for _ in range(_CALLERS)]
            if place == 0:
                callers.append(group.create_task(_report_backlog(shop.app, activity)))
            await stop.wait()
            for caller in callers:
                caller.cancel()
