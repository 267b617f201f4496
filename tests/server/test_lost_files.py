"""What becomes of the SQLite files under a real `semel serve`."""

import asyncio
import contextlib
import resource

import httpx
import pytest

import semel
from tests.server.processes import TOKEN
from tests.support.scripted import scripted
from tests.support.waiting import eventually


@contextlib.asynccontextmanager
async def client_of(server):
    async with httpx.AsyncClient(
        base_url=f"http://127.0.0.1:{await server.port()}",
        headers={"Authorization": f"Bearer {TOKEN}", "Prefer": "wait=60"},
        timeout=90,
        trust_env=False,
    ) as http:
        yield http


async def run(http, key):
    return await http.post("/api/commands/quick", json={}, headers={"Idempotency-Key": key})


async def readiness_becomes(http, status):
    async def it_has():
        return (await http.get("/readyz")).status_code == status

    await eventually(it_has)


async def test_a_server_whose_log_is_deleted_stops_and_keeps_what_it_had(program, tmp_path):
    server = program("serve", "--port", "0")
    async with client_of(server) as http:
        assert (await run(http, "before")).json()["state"] == "succeeded"
        for name in ("ledger.db-wal", "ledger.db-shm"):
            (tmp_path / name).unlink()
        assert [(await run(http, key)).status_code for key in ("after", "before")] == [503, 503]
        await readiness_becomes(http, 503)
        await server.until(lambda: "ledger.db-wal was deleted" in server.output)
        await eventually(lambda: b"before" in (tmp_path / "ledger.db").read_bytes())
    server.__exit__()
    async with client_of(program("serve", "--port", "0")) as http:
        assert (await run(http, "before")).json()["state"] == "succeeded"
    assert {path.name: path.read_text() for path in tmp_path.glob("*.effect")} == {
        "before.effect": "x"
    }


@pytest.mark.parametrize("endings", [[""], ["", "-wal", "-shm"], ["-wal"], ["-shm"]])
@pytest.mark.parametrize("replaced", [False, True])
async def test_nothing_is_begun_or_answered_without_the_files(
    served, sqlite_url, tmp_path, endings, replaced
):
    app = semel.App("shop", url=sqlite_url)
    pay, target = scripted(app)
    async with served(app) as api:
        await pay.once("before").run()
        for ending in endings:
            (tmp_path / f"ledger.db{ending}").unlink()
            if replaced:
                (tmp_path / f"ledger.db{ending}").touch()
        for call in (pay.once("after").run, pay.once("before").run, app.list):
            with pytest.raises(semel.Unavailable, match="replaced" if replaced else "deleted"):
                await call()
        assert (await api.http.get("/readyz")).status_code == 503
    assert len(target.calls) == 1


async def test_a_server_on_a_full_disk_is_not_ready(program):
    """A limit on file size stands in for the disk. The lease would last for ten minutes."""
    server = program("serve", "--port", "0")
    async with client_of(server) as http:
        await readiness_becomes(http, 200)
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (16_384, usual[1]))
        await asyncio.wait_for(readiness_becomes(http, 503), 30)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        await readiness_becomes(http, 200)
        assert (await run(http, "k")).json()["state"] == "succeeded"
