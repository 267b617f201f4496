import asyncio
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import eventually_sync

# A stand-in for a bank. The first call for the account "fatal" kills its caller after it has paid.
BANK = """
import os, signal

def transfer(account, cents, reference):
    with open("paid", "a") as paid:
        print(account, file=paid)
    if account == "fatal" and open("paid").read().count("fatal") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return f"paid {account}"
"""
CONFIG = """
broker_url = "filesystem://"
broker_transport_options = {
    "data_folder_in": "queue", "data_folder_out": "queue", "polling_interval": 0.05,
}
result_backend = "file://results"
worker_lost_wait = 0.1
worker_proc_alive_timeout = 60
"""


async def play(page):
    Path("bank.py").write_text(BANK)
    Path("celeryconfig.py").write_text(CONFIG)
    for folder in ("queue", "results"):
        Path(folder).mkdir()
    page.save("tasks.py")
    await asyncio.to_thread(deliver_and_move, page)
    assert sorted(Path("paid").read_text().split()) == ["fatal", "moved", "twice"]


def deliver_and_move(page):
    import tasks

    words = "-A tasks worker -c 1 --without-mingle --without-gossip --without-heartbeat"
    with subprocess.Popen([sys.executable, "-m", "celery", *words.split()]) as worker:
        try:
            invoices = [(1, "twice"), (1, "twice"), (2, "fatal")]
            sent = [tasks.pay_invoice.delay(*invoice, 5) for invoice in invoices]
            answers = [result.get(timeout=90, interval=0.05) for result in sent]
            assert answers == ["paid twice", "paid twice", "in doubt"]
        finally:
            worker.terminate()

    for invoice, account in ((1, "twice"), (3, "moved")):
        page.give(payout=tasks.payout, invoice=invoice, account=account, cents=5)
        page.execute(page.block("submit_sync"))
    with tasks.effects:
        eventually_sync(lambda: tasks.effects.sync.get("payout", "invoice-3").state == "succeeded")
