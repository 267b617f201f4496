"""Runs the example plan, and kills its worker at each step boundary that it has not died at yet.

Usage: killed_sale.py finish|cancel, with SEMEL_URL and SHOP set. It prints what it saw, as JSON.
"""

import asyncio
import importlib
import json
import os
import signal
import sys
from pathlib import Path

from examples.sale import SHOP, app
from semel.core import attempts

PLAN = Path(__file__).parents[2] / "examples" / "friday-sale.yaml"
DEATHS, OUTCOME = SHOP / "deaths.txt", SHOP / "outcome.json"
CANCEL = sys.argv[1] == "cancel"


def banners():
    return sorted(file.read_text() for file in SHOP.glob("*.banner"))


def die_once(boundary):
    if boundary not in DEATHS.read_text().splitlines():
        with DEATHS.open("a") as deaths:
            print(boundary, file=deaths)
        os.kill(os.getpid(), signal.SIGKILL)


@app.around
async def boundaries(ctx):
    action, emails = ctx._state.record.action, SHOP / "emails.txt"
    sent = len(emails.read_text().splitlines()) if emails.exists() else 0
    in_teardown = ctx.key.startswith("teardown/") or action.startswith("semel.revert.")
    dying = (in_teardown or not CANCEL) and not action.startswith("semel.reconcile.")
    if dying and action == "semel.plan":  # between two steps
        die_once(f"before {ctx.key} with {len(banners())} up and {sent} sent")
    yield
    if dying and action != "semel.plan":  # the effect is done, and the ledger has not heard
        die_once(f"after {action} {ctx.key}")


async def one_life():
    async with app:
        await app.plans.publish(PLAN.read_text().replace("schedule:", "# schedule:"))
        run = await app.plans.start("friday-sale", key="k")
        while run["teardown"] != "done":
            if (run["reason"] or "").startswith("Waiting for shop.sold_out"):
                (SHOP / "seen.json").write_text(json.dumps(banners()))
                if CANCEL:
                    await app.plans.control(run["id"], "cancel")
                else:
                    await app.emit("shop.sold_out", {"item": "lamp"}, key="k")
            await asyncio.sleep(0.02)
            run = await app.plans.run(run["id"])
        OUTCOME.write_text(json.dumps(run))


# To be quick: no backoff after a death, and the libraries are loaded once, not by each life.
attempts.backoff_seconds = lambda spent: 0.0
for library in (
    "semel.operations.plans",
    "semel.store.drivers.postgres.database",
    "ruamel.yaml",
    "filelock",
):
    importlib.import_module(library)
SHOP.mkdir()
DEATHS.touch()
while not OUTCOME.exists():
    if os.fork() == 0:
        signal.alarm(100)  # it must not outlive a test that has failed
        asyncio.run(one_life())
        sys.exit()
    assert os.waitstatus_to_exitcode(os.wait()[1]) in (0, -signal.SIGKILL)
print(OUTCOME.read_text())
