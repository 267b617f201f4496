"""A process to be tortured. It runs commands, and is also the callers that make them."""

import asyncio
import contextlib
import logging
import os
import random
import signal
import tempfile
from pathlib import Path

import semel
from torture import wire, workload
from torture.calls import NO_ANSWER, Answer, Call

_CALLERS = 64
_PAUSE_SECONDS = 0.1
_SHORT_WAIT_SECONDS = 0.5


def _answer_of(command: semel.Command) -> Answer:
    return Answer(command.state, command.id, command.result)


async def _call(app: semel.App, action: semel.Action, call: Call) -> Answer:
    number = call.number
    key, lane = workload.key_of(number), workload.lane_of(number)
    if call.clash:
        try:
            return _answer_of(await action.once(key).submit(number=-1))
        except semel.KeyConflict:
            return Answer("refused")
    if action.name in ("approved", "cancellable"):
        command = await action.once(key).submit(number=number)
        decide = app.approve if action.name == "approved" else app.cancel
        await asyncio.sleep(random.uniform(0, _PAUSE_SECONDS))  # so that it races the worker
        with contextlib.suppress(semel.InvalidInput):  # it is too late for that
            command = await decide(command.id, actor="torture")
        return _answer_of(command)
    way = random.choice(("submit", "submit_many", "run briefly", "run", "run"))
    if way == "submit":
        return _answer_of(await action.once(key, lane=lane).submit(number=number))
    if way == "submit_many":
        return _answer_of(*await app.submit_many(action, {key: {"number": number}}, lane=lane))
    wait = _SHORT_WAIT_SECONDS if way == "run briefly" else None
    try:
        result = await action.once(key, lane=lane, wait=wait).run(number=number)
    except (semel.Failed, semel.Cancelled, semel.InDoubt, semel.StillRunning) as error:
        return _answer_of(error.command)
    return Answer("succeeded", result=result)


async def _caller(folder: Path, app: semel.App, actions: dict[str, semel.Action]) -> None:
    reader, writer = await asyncio.open_unix_connection(folder / "calls")
    with contextlib.closing(writer):
        while True:
            call = Call(*wire.decode(await reader.readline()))
            try:
                answer = await _call(app, actions[workload.action_of(call.number)], call)
            except (semel.Unavailable, semel.ShuttingDown):
                await asyncio.sleep(_PAUSE_SECONDS)
                answer = NO_ANSWER
            writer.write(wire.encode(answer))


async def main(folder: Path, url: str, machine: Path, flaw: str | None) -> None:
    """Workers on one `machine` share a temporary folder, so each can prove another dead."""
    # To a socket, so that no fault of the disk keeps a complaint from being heard.
    with wire.connect(folder / "log") as log:
        os.dup2(log.fileno(), 2)
    logging.basicConfig(format="%(levelname)s %(created).3f %(process)d %(message)s")
    random.seed()
    tempfile.tempdir = str(machine)
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    app, actions = workload.build(folder, flaw)
    with contextlib.suppress(semel.Unavailable):  # at opening; another process takes its place
        async with app.open(url=url), asyncio.TaskGroup() as group:
            callers = [group.create_task(_caller(folder, app, actions)) for _ in range(_CALLERS)]
            await stop.wait()
            for caller in callers:
                caller.cancel()
