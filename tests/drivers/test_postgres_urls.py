import socket

import pytest

import semel
from semel.store.drivers.postgres.database import PostgresDatabase
from tests.support.scripted import scripted
from tests.support.servers import free_port


async def pays(url):
    app = semel.App("shop", url=url)
    pay, _ = scripted(app)
    async with app:
        return await pay.once("k").run()


@pytest.fixture
def silent_port():
    """It takes connections and never answers, as a host that has hung."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


async def test_the_options_of_libpq_take_effect(postgres_url):
    options = (
        "connect_timeout=10&keepalives=1&keepalives_idle=31&keepalives_interval=7"
        "&keepalives_count=3&channel_binding=prefer&gssencmode=disable&sslmode=disable"
        "&fallback_application_name=my%20shop&options=-c%20work_mem%3D7MB"
    )
    assert await pays(f"{postgres_url}?{options}") == "receipt-1"
    database = PostgresDatabase(f"{postgres_url}?{options}")
    await database.connect(create=False)
    settings = "SELECT current_setting('application_name'), current_setting('work_mem')"
    assert tuple((await database.read(lambda tx: tx.rows(settings)))[0]) == ("my shop", "7MB")
    connected = database._idle[0]._transport.get_extra_info("socket")
    assert connected.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert connected.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 7
    assert connected.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT) == 3
    await database.close()


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("channel_binding=require", "channel_binding=require.*verify-full"),
        ("gssencmode=require", "gssencmode=require"),
        ("connect_timeout=soon", "connect_timeout=soon.*whole number"),
        ("keepalives_count=100000", "keepalives_count"),
        ("require_auth=scram-sha-256", "require_auth"),
        ("conect_timeout=5", "server refuses.*conect_timeout"),
        ("work_mem=lots", "server refuses.*work_mem"),
        ("sslmode", "malformed"),
    ],
)
async def test_an_option_that_cannot_be_kept_is_refused_by_name(postgres_url, option, said):
    url = postgres_url.replace("postgres@", "postgres:hunter2@")
    with pytest.raises(semel.InvalidInput, match=said) as caught:
        await pays(f"{url}?{option}")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "form", ["{host}:{a},{host}:{b}/{name}?", "/{name}?host={host},{host}&port={a},{b}&"]
)
async def test_a_host_that_hangs_does_not_hide_the_next(postgres, postgres_url, silent_port, form):
    name = postgres_url.rpartition("/")[2]
    rest = form.format(host="127.0.0.1", a=silent_port, b=postgres.port, name=name)
    assert await pays(f"postgresql://postgres@{rest}connect_timeout=1") == "receipt-1"


async def test_hosts_without_a_primary_are_unavailable(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr("semel.store.ledger.PATIENCE_SECONDS", 0.1)
    name = postgres_url.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    with pytest.raises(semel.Unavailable, match="none of its hosts is a primary"):
        await pays(postgres_url.replace("@", f"@127.0.0.1:{free_port()},"))


async def test_a_server_that_is_too_old_is_refused(postgres_url, monkeypatch):
    """The real server stands in for an old one, by a minimum that it cannot meet."""
    monkeypatch.setattr("semel.store.drivers.postgres.database.OLDEST_POSTGRES", 999, raising=False)
    with pytest.raises(semel.InvalidInput, match=r"needs PostgreSQL 999 or later.* is on \d+"):
        await pays(postgres_url)


@pytest.mark.parametrize("name", ["dbname", "database", "user", "password", "host", "port"])
async def test_an_option_given_twice_is_overridden_with_a_warning(postgres_url, name, caplog):
    url = postgres_url.replace("postgres@", "postgres:hunter2@")
    other = {"host": "localhost", "port": free_port()}.get(name, "hunter3")
    assert await pays(f"{url}?{name}={other}") == "receipt-1"
    assert f"option {name}, which is overridden" in caplog.text
    assert "hunter" not in caplog.text


async def test_a_host_without_a_port_takes_the_default_one(postgres, postgres_url, monkeypatch):
    monkeypatch.setenv("PGPORT", str(postgres.port))
    url = postgres_url.replace(f":{postgres.port}", "")
    assert await pays(f"{url}?port={free_port()}") == "receipt-1"
