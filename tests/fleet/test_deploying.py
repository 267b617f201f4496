"""A fleet's first start, and a rolling update."""

import asyncio
import itertools

import pytest

from tests.fleet.bank import submit
from tests.fleet.processes import all_succeeded, heartbeat_of
from tests.support.waiting import eventually, reaches

pytestmark = pytest.mark.timeout(300)


async def test_several_workers_migrate_an_empty_database_at_once(fleet):
    started = [fleet.launch(open_at_gate=True) for _ in range(4)]
    await eventually(lambda: len(fleet.bank.waiting()) == 4)
    fleet.bank.open_gate()
    await asyncio.gather(*map(fleet.opened, started))
    async with fleet.app().open(work=False) as app:
        await submit(app, "k")
        await reaches(app, "payout", "k", "succeeded")
    assert fleet.log().count("created a new ledger") == 1
    assert fleet.bank.effects() == {"k": 1}


async def test_a_rolling_update_under_load_loses_nothing_and_doubts_nothing(fleet):
    """Old workers have `cheque`, which the new code drops; only new ones have `transfer`."""
    app, keys, enough = fleet.app(extra=["cheque", "transfer"]), [], asyncio.Event()
    wanted = ["payout", "three", "cheque", "transfer"]

    async def keep_submitting():
        for number in itertools.count():
            if enough.is_set():
                return
            for action in filter(wanted.__contains__, list(wanted)):
                keys.append(key := f"{action}-{number}")
                await submit(app, key, action)
            await asyncio.sleep(0.1 if number < 50 else 1)

    async def start(extra):
        worker = fleet.launch(by_command_line=True, extra=[extra], concurrency=4)
        await eventually(lambda: worker.poll() or heartbeat_of(worker, app))
        assert worker.poll() is None
        return worker

    async def retire(worker):
        """In the middle of a burst, so that it has effects under way."""
        prefix = f"burst-{worker.pid}-"
        while not any(
            key.startswith(prefix) and process == worker.pid
            for key, process in fleet.bank.read("effects")
        ):
            if not await app.list(action="payout", state="pending", limit=1):
                keys.extend(burst := [f"{prefix}{len(keys) + number}" for number in range(100)])
                await app.submit_many("payout", {key: {} for key in burst})
        worker.terminate()
        assert await asyncio.to_thread(worker.wait, 60) == 0
        assert (await heartbeat_of(worker, app)).state == "left"

    async with app.open(work=False):
        load = asyncio.create_task(keep_submitting())
        try:
            old = await asyncio.gather(start("cheque"), start("cheque"))
            await reaches(app, "cheque", "cheque-0", "succeeded")
            await reaches(app, "transfer", "transfer-0", "pending")
            new = [await start("transfer")]
            await retire(old[0])
            wanted.remove("cheque")
            new.append(await start("transfer"))
            cheques = {key for key in keys if key.startswith("cheque")}
            await eventually(lambda: cheques <= set(fleet.bank.effects()))
            await retire(old[1])
        finally:
            enough.set()
            await load
        commands = await all_succeeded(app, keys)

    paid = [key for key in keys if not key.startswith("three")]
    paid += [f"three/{key}/{name}" for key in keys if key.startswith("three") for name in "abc"]
    assert fleet.bank.effects() == dict.fromkeys(paid, 1)
    assert not [line for c in commands for line in c.history if line.event == "unknown"]
    for action, workers in (("cheque", old), ("transfer", new)):
        actors = {process for key, process in fleet.bank.read("effects") if key.startswith(action)}
        assert actors <= {worker.pid for worker in workers}
