from pathlib import Path
from types import SimpleNamespace

import pytest

import semel
from semel.operations.doctor import examine
from semel.runtime.engine import open_existing
from semel.store.drivers.sqlite import health
from tests.operations.shop import Shop, contents, shop_at, sql
from tests.support.servers import Postgres, free_port
from tests.support.waiting import eventually

read_mounts = health.mounts.__wrapped__


@pytest.fixture(autouse=True)
def _on_a_local_disk(monkeypatch):
    """Whatever the temporary folder is really on."""
    monkeypatch.setattr(health, "mounts", lambda: {Path("/"): "ext4"})


@pytest.fixture
def doctor(cli):
    async def complaints(*args, url, status):
        report = (await cli("doctor", "--json", *args, url=url, status=status)).lines[0]
        found = [finding for finding in report["findings"] if finding["status"] != "ok"]
        return "\n".join(f"{f['status']} {f['topic']}: {f['text']}" for f in found)

    return complaints


async def test_a_sound_deployment_keeps_every_promise_and_the_ping_leaves_no_trace(cli, shop, url):
    @shop.app.on("succeeded")
    async def cheer(ctx, command): ...

    async with shop.app:
        output = (await cli("doctor", "--strict", "--ping=60s", url=url)).output
    assert "of shop answered in" in output
    assert output.count(" kept") == 4 and "not kept" not in output
    assert await contents(url) == ([], [])


async def test_a_ping_that_nobody_takes_fails_and_is_withdrawn(doctor, url):
    shop = Shop(semel.App("shop", url=url, concurrency=1))
    async with shop.app:
        await shop.pay.once("hog").submit(cents=1, how="slowly")
        await shop.entered.wait()
        assert "failed ping" in await doctor("--ping=50ms", url=url, status=1)
        assert [command.key for command in await shop.app.list()] == ["hog"]
        shop.release.set()


async def test_with_no_worker_nothing_is_assumed(doctor, shop, url):
    await shop.pay.once("k").submit(cents=1)
    found = await doctor(url=url, status=1)
    assert "failed backlog: Pending commands that no live worker serves: shop/pay (1)" in found
    assert "unverified actions" in found and "unverified ping" in found
    assert len(await shop.app.list()) == 1


async def test_actions_that_the_code_has_lost(doctor, shop, url, tmp_path):
    async with shop.app:
        await shop.order.once("o").run(then="well")
        await shop.doubt("d")
    code = tmp_path / "next_release.py"
    code.write_text("import semel\napp = semel.App('shop')\n")
    lines = (await doctor(code, "--ping=0", url=url, status=1)).splitlines()
    assert [(line.split(":")[0], line.rpartition(": ")[2]) for line in lines] == [
        ("failed actions", "shop/pay (1)."),
        ("warning actions", "shop/order (1)."),
    ]
    code.write_text(
        "import semel\napp = semel.App('shop')\n"
        "@app.action(renamed_from='pay')\ndef charge(ctx) -> None: ...\n"
        "@app.on('failed')\ndef tell(ctx, command): ...\n"
    )
    assert "shop/pay" not in await doctor(code, "--ping=0", url=url, status=0)
    for table in ("semel_aliases", "semel_subscriptions"):
        assert await sql(url, f"SELECT * FROM {table}") == []


async def test_what_waits_for_a_person_warns_and_does_not_block_readiness(doctor, shop, url):
    async with shop.app:
        await shop.doubt("head", lane="one")
        await shop.pay.once("behind", lane="one").submit(cents=1)
        await shop.order.once("o", lane="two").submit(then="lost")
        await shop.app.drain()
        await shop.app.pause("pay")
        assert "doubts" not in await doctor("--ping=0", url=url, status=0)
        found = await doctor("--ping=0", "--old-doubt=0", "--strict", url=url, status=1)
        assert (await examine(await shop.app._binding.ready())).ready
    assert "how many wait: shop/one (1), shop/two (0)." in found
    assert "in doubt for more than 0 s: shop/pay (2)" in found
    assert "paused actions: shop/pay (1)" in found


async def test_readiness_follows_the_schema_and_this_worker(shop, url):
    async def blocking():
        report = await examine(engine, deep=False)
        assert {f.topic for f in report.findings} == {"durability", "schema", "worker"}
        return " ".join(f.text for f in report.findings if f.blocks_readiness)

    async with shop.app:
        engine = await shop.app._binding.ready()
        assert await blocking() == ""
        await sql(url, "DROP INDEX semel_by_actor")
        assert "semel_by_actor" in await blocking()
        async with open_existing(url) as other:
            await other.ledger.transact(lambda s: s.tx.run("UPDATE semel_meta SET format = 999"))
        assert "newer semel" in await blocking()
        engine.begin_leaving()
        assert "is leaving" in await blocking()
    assert not (await examine(engine)).ready  # closed, so nothing can be verified


async def test_a_missing_ledger_is_not_ready_and_is_not_created(cli, sqlite_url, tmp_path):
    report = (await cli("doctor", "--json", url=sqlite_url, status=1)).lines[0]
    assert not report["ready"]
    assert {promise["status"] for promise in report["promises"]} == {"unverified"}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("table", "status"),
    [
        ([("/", "ext4"), ("/srv/my data", "nfs4")], "failed"),
        ([("/", "xfs"), ("/srv/my", "nfs4")], "ok"),
        ([("/", "apfs"), ("/srv/my data", "smbfs")], "failed"),
        ([("/", "ext4"), ("/", "overlay")], "warning"),
        ([("/", "fuse.novel")], "unverified"),
        ([], "unverified"),
    ],
)
def test_file_systems(table, status, monkeypatch):
    """The table stands in for what psutil would read on other machines."""
    found = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in table]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: found)
    monkeypatch.setattr(health, "mounts", read_mounts)
    assert health.file_system_of(Path("/srv/my data/semel.db")).status == status


def test_the_file_system_of_this_machine_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "mounts", read_mounts)
    assert "on a file system of type" in health.file_system_of(tmp_path).text


async def test_a_network_file_system_blocks_readiness(sqlite_url, monkeypatch):
    monkeypatch.setattr(health, "mounts", lambda: {Path("/"): "nfs"})
    async with open_existing(sqlite_url, create=True) as engine:
        assert not (await examine(engine, deep=False)).ready


async def test_an_unlogged_table_fails_and_the_password_is_not_shown(cli, postgres_url):
    async with shop_at(postgres_url).app:
        await sql(postgres_url, "ALTER TABLE semel_history SET UNLOGGED")
    url = postgres_url.replace("postgres@", "postgres:hunter2@")
    output = (await cli("doctor", url=url, status=1)).output
    assert "unlogged tables: semel_history" in output and "hunter2" not in output


async def test_a_real_replica(doctor):
    async def configure(name, value):
        primary.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        primary.execute("SELECT pg_reload_conf()")
        await eventually(lambda: primary.execute(f"SHOW {name}") == [(value,)])

    def replica_is(state):
        return primary.execute("SELECT sync_state FROM pg_stat_replication") == [(state,)]

    with Postgres() as primary:
        url, port = primary.url(), free_port()
        async with shop_at(url).app:
            primary.execute("CREATE ROLE clerk LOGIN IN ROLE pg_read_all_data")
        primary.run("pg_basebackup", "-d", url, "-D", "replica", "-R", "-N", "-c", "fast")
        primary.run("pg_ctl", "-D", "replica", "-o", f"-p {port}", "-l", "replica.log", "start")
        try:
            await eventually(lambda: replica_is("async"))
            found = await doctor("--ping=0", "--strict", url=url, status=1)
            assert found.startswith("warning replicas: Asynchronous replicas: ")
            standby = url.replace(f":{primary.port}/", f":{port}/")
            assert "This server is a standby" in await doctor(url=standby, status=1)

            await configure("synchronous_standby_names", "*")
            await eventually(lambda: replica_is("sync"))
            assert await doctor("--ping=0", url=url, status=0) == ""
            clerk = url.replace("postgres@", "clerk@")
            assert "unverified replicas" in await doctor("--ping=0", url=clerk, status=1)
        finally:
            primary.run("pg_ctl", "-D", "replica", "-m", "immediate", "stop")
        await eventually(lambda: not replica_is("sync"))
        await configure("fsync", "off")
        found = await doctor(url=url, status=1)
        assert "failed durability: fsync is off" in found and "none is connected" in found
