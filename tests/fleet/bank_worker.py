"""The bank's app as a process: run this file, or give it to `semel worker`."""

import json
import logging
import os
import threading
import time

from tests.fleet.bank import Bank, build

settings = json.loads(os.environ["BANK_WORKER"])
bank = Bank(settings.pop("folder"))

if skew := settings.pop("clock_wrong_by", 0):
    true_time, true_time_ns = time.time, time.time_ns
    time.time = lambda: true_time() + skew
    time.time_ns = lambda: true_time_ns() + skew * 10**9

open_at_gate = settings.pop("open_at_gate", False)
app = build(bank, **settings)

if __name__ == "__main__":
    logging.basicConfig()
    if open_at_gate:
        bank.wait_at_gate("opening")
    with app:
        bank.write("opened", "worker")
        threading.Event().wait()
