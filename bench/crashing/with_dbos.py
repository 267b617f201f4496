"""DBOS: a queued workflow of one step. Its settings: `default`, `at most once`, `asks first`."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from dbos import DBOS, DBOSClient

from bench.crashing import AT_ONCE, Holding, target

_WORKING = ["ENQUEUED", "PENDING"]
_FOR_A_PERSON = ["MAX_RECOVERY_ATTEMPTS_EXCEEDED", "ERROR"]


def _launch(url: str, port: int, setting: str) -> None:
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "CRITICAL"})

    @DBOS.step()
    def effect(number: int) -> int:
        if setting == "asks first" and target.has_acted(port, number):
            return number
        return target.act(port, number)

    options = {"max_recovery_attempts": 0} if setting == "at most once" else {}

    @DBOS.workflow(name="act", **options)
    def act(number: int) -> int:
        return effect(number)

    DBOS.launch()


def submit(url: str, count: int) -> None:
    _launch(url, 0, "default")  # which creates its tables
    DBOS.destroy()
    client = DBOSClient(system_database_url=url)
    for number in range(count):
        names = {"queue_name": "bench", "workflow_name": "act", "workflow_id": str(number)}
        client.enqueue(names, number)
    client.destroy()


@contextlib.contextmanager
def watching(url: str, setting: str) -> Iterator[Callable[[], Holding]]:
    def holding() -> Holding:
        found = Holding(set(), set())
        for workflow in client.list_workflows(
            status=_WORKING + _FOR_A_PERSON, load_input=False, load_output=False
        ):
            among = found.working if workflow.status in _WORKING else found.for_a_person
            among.add(int(workflow.workflow_id))
        return found

    client = DBOSClient(system_database_url=url)
    try:
        yield holding
    finally:
        client.destroy()


def work(url: str, port: int, setting: str) -> None:
    _launch(url, port, setting)
    DBOS.register_queue("bench", worker_concurrency=AT_ONCE)
    threading.Event().wait()


if __name__ == "__main__":
    work(sys.argv[1], int(sys.argv[2]), sys.argv[3])
