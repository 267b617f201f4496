"""Adds this release's ledgers to tests/fixtures, if it has a new format. Kept ones never change.

python -m tests.release.keep_ledgers
"""

import asyncio
import contextlib
import gzip
import json
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import semel
from semel.store.database import FORMAT
from tests.release.depot import Depot
from tests.release.shop import PLAN, Shop
from tests.support.servers import Postgres
from tests.support.waiting import eventually, reaches

FIXTURES = Path(__file__).parents[1] / "fixtures"


async def _fill_and_die(url, note):
    shop = Shop(url, troubled=True)
    app, payout, ten = shop.app, shop.payout, Decimal("10.50")
    depot = Depot(url, troubled=True)
    async with depot.app, app:
        await depot.leave_work_unfinished()
        create = [sys.executable, "-m", "semel", "token", "create", "kept", "--role", "operator"]
        token = subprocess.check_output([*create, "--url", url], text=True).split()[0]
        api = shop.api(token)
        await payout.once("paid", actor="billing").run("A-7", ten)
        for key, account in [("refused", "closed"), ("resolved", "silent"), ("unsure", "silent")]:
            with contextlib.suppress(semel.Failed, semel.InDoubt):
                await payout.once(key, lane=key).run(account, ten)
        resolved = await app.get(payout, "resolved")
        await app.resolve(resolved.id, semel.Happened("by hand"), actor="desk", note="seen")
        await payout.once("behind", lane="unsure").submit("A-8", ten, pin="4821")
        await shop.refund.once("held").submit()
        held = await shop.refund.once("cancelled").submit()
        cancel = {"action": "cancel-task", "command": held.id, "stateVersion": held.version}
        cancel["actionId"] = "0b1f6c1e-6f0a-4d53-9d5b-3f1c2a7e8b90"
        (await api.post("/api/runner", json=cancel)).raise_for_status()
        await shop.order.once("order").submit()
        await shop.charge()
        (await shop.deliver_message(api)).raise_for_status()
        await reaches(app, "inbox:pushes", "push-1", "failed")
        await app.plans.publish(PLAN, actor="desk")
        await app.plans.start("sale", key="friday", actor="desk")
        await eventually(lambda: ("banner shown",) in shop.done)
        await app.pause(shop.mail, actor="desk")
        await shop.mail.once("paused").submit("paused mail")
        await app.drain()
        await payout.once("interrupted").submit("hanging", ten)
        await shop.hanging.wait()
        kept = {"token": token, "control": cancel, "contents": await shop.contents(api)}
        note.write_text(json.dumps(kept, indent=1) + "\n")
        os._exit(0)


def _run(url, note):
    asyncio.run(_fill_and_die(url, note))


def _fill(url, note):
    process = multiprocessing.get_context("spawn").Process(target=_run, args=(url, note))
    process.start()
    process.join()
    assert process.exitcode == 0


def main():
    folder = FIXTURES / f"format-{FORMAT}"
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "ledger.db")
        _fill(f"sqlite:///{file}", folder / "sqlite.json")
        with contextlib.closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (folder / "sqlite.db.gz").write_bytes(gzip.compress(file.read_bytes()))
    with Postgres() as server:
        _fill(server.url(), folder / "postgres.json")
        server.run("pg_dump", "--no-owner", "--file", "dump.sql", server.url())
        dump = (server.folder / "dump.sql").read_bytes()
        (folder / "postgres.sql.gz").write_bytes(gzip.compress(dump))


if __name__ == "__main__":
    main()
