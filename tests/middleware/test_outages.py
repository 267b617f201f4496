"""The ledger is down, slow or unsure, or the client is gone."""

import contextlib
import sqlite3
import threading
import time

import pytest

import semel
from semel.host import Host
from semel.store import ledger, workers, writer
from semel.store.database import StoreDown
from semel.store.ops import Accept, Change, Finish
from tests.support.waiting import PATIENCE_SECONDS, eventually_sync


@pytest.fixture
def locked(tmp_path, monkeypatch):
    """While it is entered, another program holds the ledger's file."""

    @contextlib.contextmanager
    def lock():
        path = tmp_path / "ledger.db"
        with monkeypatch.context() as patch, contextlib.closing(sqlite3.connect(path, 60)) as other:
            for module in (writer, ledger):
                patch.setattr(module, "PATIENCE_SECONDS", 0.05)
            patch.setattr("semel.store.drivers.sqlite.database._LOCK_WAIT_SECONDS", 0.05)
            other.execute("BEGIN IMMEDIATE")
            yield

    return lock


def runner_of(service):
    return service.middleware._config.runners.current()


def settled(service):
    return eventually_sync(lambda: (r := service.post()).status not in (409, 503) and r)


def test_no_handler_runs_while_the_ledger_is_down(service, locked):
    for key in ("before the lease is taken", "with the lease"):
        ran = len(service.effects)
        with locked():
            refusal = service.post(key)
        assert refusal.problem == (503, "unavailable") and refusal.headers["Retry-After"]
        assert len(service.effects) == ran
        eventually_sync(lambda key=key: service.post(key).status == 201)
    assert len(service.effects) == 2


def test_an_outcome_is_not_told_until_the_ledger_has_it(service, locked):
    with service.hold() as first, locked():
        service.gate.set()
        assert first.getresponse().status == 503
    again = settled(service)
    assert (again.body, again.replayed, len(service.effects)) == (b"order 1", True, 1)


@pytest.mark.parametrize("lost", [Accept, Change, Finish])
def test_a_commit_whose_answer_is_lost(service, lost):
    service.answers(429)
    service.post("k" if lost is Change else "warm-up")
    service.answers(201)
    group, losses = runner_of(service).ledger._writer, []
    commit = group._commit

    async def lose_the_answer_once(ops, *rest):
        undone = await commit(ops, *rest)
        if not losses and type(ops[0]) is lost:
            losses.append(ops)
            raise StoreDown("the connection was reset", unsure=True)
        return undone

    group._commit = lose_the_answer_once
    assert [service.post().replayed for _ in range(2)] == [False, True]
    assert losses and len(service.effects) == 2 and not service.command().conflict


def test_a_key_reserved_for_a_request_that_was_turned_away_is_released(service, monkeypatch):
    service.post("warm-up")
    group = runner_of(service).ledger._writer
    commit = group._commit

    async def lose_every_answer(*args):
        await commit(*args)
        raise StoreDown("the connection was reset", unsure=True)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "PATIENCE_SECONDS", 0.05)
        patch.setattr(group, "_commit", lose_every_answer)
        assert service.post().status == 503
        assert len(service.effects) == 1
    assert settled(service).body == b"order 2"


def move_the_clock(monkeypatch, seconds):
    monkeypatch.setattr(Host, "time", lambda host: time.time() + seconds)


def test_a_long_handler_is_not_taken_for_a_dead_one(serve, sqlite_url, monkeypatch):
    service = serve(lease="400d")
    with service.hold() as first:
        move_the_clock(monkeypatch, 365 * 86_400)
        with semel.App("shop", url=sqlite_url):  # a worker looks for silent attempts as it starts
            assert service.post().status == 409
        service.gate.set()
        assert first.getresponse().status == 201


def test_a_frozen_process_is_doubted_and_its_late_answer_is_kept(serve, monkeypatch):
    frozen, other = serve(), serve()
    meeting = threading.Barrier(2, timeout=PATIENCE_SECONDS)
    with frozen.hold() as first:
        runner_of(frozen).ledger.loop.call_soon_threadsafe(lambda: (meeting.wait(), meeting.wait()))
        meeting.wait()
        move_the_clock(monkeypatch, 60)
        assert settled(other).problem == (500, "in-doubt")
        meeting.wait()
        frozen.gate.set()
        assert first.getresponse().status == 201
    assert other.post().body == b"order 1" and not other.effects


def test_a_client_that_hangs_up_stops_nothing(serve):
    def parts():
        yield from [b"x" * 65_536] * 100
        finished.set()

    service, finished = serve(), threading.Event()
    with service.hold("small"):
        pass
    service.gate.set()
    eventually_sync(lambda: service.post("small").body == b"order 1")
    service.respond = lambda: (200, [], parts())
    with service.hold():
        pass
    service.gate.set()
    assert settled(service).problem == (410, "result-unavailable") and finished.is_set()


def test_a_drained_process_begins_nothing(service):
    service.post("warm-up")
    runner = runner_of(service)
    service.app._binding.block_on(
        runner.ledger.transact(
            lambda s: workers.ask_to_leave_if_active(s.tx, runner._executor.lease.id)
        )
    )
    eventually_sync(lambda: runner._executor.lease.state == "leaving")
    assert service.post().problem == (503, "unavailable") and len(service.effects) == 1
