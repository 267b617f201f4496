"""Processes of the last release, which does not check the format, meet a migration."""

import asyncio
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

import semel
from semel.cli import main
from tests.conformance.test_columns import stored_columns
from tests.release import busy, released
from tests.support.scripted import scripted, sql
from tests.support.waiting import reaches

pytestmark = pytest.mark.no_ledger


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return released.check_out(tmp_path_factory.mktemp("released"))


@pytest.fixture
def old(environment, url, tmp_path):
    with released.Program(environment, url, tmp_path / "statement") as program:
        yield program


@pytest.mark.parametrize("ending", ["stopped", "killed"])
def test_it_is_not_migrated_beside_an_old_worker(app, url, old, ending):
    pay, target = scripted(app)
    old.tell("app.__enter__()")
    assert old.tell("pay.once('before').run_sync()") == "'paid'"
    with pytest.raises(semel.InvalidInput, match="workers of an older semel"), app:
        pass
    assert old.tell("pay.once('meanwhile').run_sync()") == "'paid'"
    assert sql(url, "SELECT format FROM semel_meta") == [(4,)]

    if ending == "stopped":
        old.tell("app.__exit__()")
    else:
        old.process.kill()
        old.process.wait()
    with app:
        assert [pay.once(key).run_sync() for key in ("before", "meanwhile")] == ["paid"] * 2
    assert target.effects == []


def test_an_old_worker_that_was_taken_for_gone_can_write_nothing(app, url, old, tmp_path):
    scripted(app)
    old.tell("app.__enter__()")
    assert old.tell("pay.once('before').run_sync()") == "'paid'"
    sql(url, "UPDATE semel_workers SET state = 'left'")  # as if it had been frozen past its lease
    with app.open(work=False):
        assert old.tell("pay.once('after').run_sync()").startswith("Unavailable")
        assert old.tell("pay.once('after').submit_sync()").startswith("Unavailable")
        assert [command.key for command in app.sync.list()] == ["before"]
    assert (tmp_path / "statement").read_text() == "before\n"


def test_the_old_release_says_why_it_cannot_open_the_new_format(app, old):
    with app.open(work=False):
        assert "written by a newer semel" in old.tell("app.__enter__()")


def test_a_snapshot_of_the_old_release_is_imported(app, url, old, tmp_path):
    pay, target = scripted(app)
    cancel = "app.sync.cancel(pay.once('later', delay='1h').submit_sync().id)"
    for line in ("app.__enter__()", "pay.once('k').run_sync()", cancel, "app.__exit__()"):
        old.tell(line)
    snapshot, new = tmp_path / "old.jsonl", f"sqlite:///{tmp_path}/new.db"
    old.tell(
        f"__import__('os').system(sys.executable + ' -m semel export {snapshot} --url {url} >&2')"
    )
    assert CliRunner().invoke(main, ["import", str(snapshot), "--url", new]).exit_code == 0
    assert stored_columns(new)["pay", "later"] == {"no_effect"}
    with app.open(url=new):
        assert pay.once("k").run_sync() == "paid"
    assert target.effects == []


async def test_work_that_was_under_way_at_each_door_is_finished_once(environment, url, tmp_path):
    """Plans, schedules and resources are in `test_runs_in_flight.py`."""
    book = tmp_path / "effects"
    killed = subprocess.run([sys.executable, busy.__file__, url, book], env=environment, timeout=60)
    assert killed.returncode == -signal.SIGKILL
    assert sql(url, "SELECT format FROM semel_meta") == [(4,)]

    program = busy.Busy(url, book, hangs=False)
    async with program.app as app:
        assert (await program.deliver()).json() == {"replayed": True}
        for action, key in [("pay", "outbox"), ("order", "o"), ("inbox:pushes", "m")]:
            await reaches(app, action, key, "succeeded")
        (request,) = await app.list(action="semel.request")
        await reaches(app, "semel.request", request.key, "in_doubt")
        assert (await program.charge()).json()["type"].endswith("in-doubt")
        await asyncio.to_thread(program.middleware.close)
    steps = [
        f"{w}/{s}" for w in ("order/o", "inbox:pushes/m") for s in ("first", "second", "third")
    ]
    assert sorted(book.read_text().split()) == sorted(["called", "outbox", "charge", *steps])
