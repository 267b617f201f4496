"""uvicorn and gunicorn with several processes, and stripe-python through a lossy proxy."""

import contextlib
import os
import selectors
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import stripe

import semel
from tests.middleware.serving import post, send
from tests.support.servers import free_port, wait_until_listening
from tests.support.waiting import eventually_sync

UVICORN = "uvicorn --host 127.0.0.1 --port {port} --workers 2 --timeout-worker-healthcheck 60"
GUNICORN = "gunicorn -b 127.0.0.1:{port} -w 2 --threads 4 --no-control-socket"
SERVERS = {
    "uvicorn-fastapi": (f"{UVICORN} --factory shops:with_fastapi", "sqlite"),
    "gunicorn-preload-flask": (f"{GUNICORN} --preload shops:with_flask()", "sqlite"),
    "gunicorn-preload-flask-postgres": (f"{GUNICORN} --preload shops:with_flask()", "postgres"),
    "gunicorn-django-postgres": (f"{GUNICORN} shops:with_django()", "postgres"),
}
API_KEY = "sk_test_stand_in"


class DroppingProxy(socketserver.ThreadingTCPServer):
    """Passes requests on, and hangs up in place of the first reply to each distinct key."""

    daemon_threads = True

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), None)
        self.upstream, self.dropped = upstream, set()

    def finish_request(self, client, address):
        with (
            socket.create_connection(("127.0.0.1", self.upstream)) as server,
            selectors.DefaultSelector() as selector,
            contextlib.suppress(ConnectionError),
        ):
            selector.register(client, selectors.EVENT_READ, server)
            selector.register(server, selectors.EVENT_READ, client)
            asked = b""
            while data := (ready := selector.select()[0][0]).fileobj.recv(65_536):
                if ready.fileobj is client:
                    asked += data
                elif (
                    key := asked.rpartition(b"Idempotency-Key: ")[2].split()[0]
                ) not in self.dropped:
                    return self.dropped.add(key)
                ready.data.sendall(data)


class Shop:
    def __init__(self, port, proxy, charges, app):
        self.port, self.proxy, self.app, self._charges = port, proxy, app, charges

    def charge(self, description, **options):
        address = f"http://127.0.0.1:{self.proxy.server_address[1]}"
        client = stripe.StripeClient(
            API_KEY, base_addresses={"api": address}, max_network_retries=20
        )
        return client.v1.charges.create({"description": description}, options)

    def direct(self, call, description):
        headers = {"Authorization": f"Bearer {API_KEY}"}
        body = f"description={description}".encode()
        return call(self.port, description, body, headers, path="/v1/charges")

    def processes_that_charged(self, description):
        lines = [line.split() for line in self._charges.read_text().splitlines()]
        return [int(process) for what, process in lines if what == description]


@pytest.fixture(scope="module", params=SERVERS)
def shop(request, tmp_path_factory):
    command, store = SERVERS[request.param]
    folder, port = tmp_path_factory.mktemp("shop"), free_port()
    url = f"sqlite:///{folder}/ledger.db"
    if store == "postgres":
        url = request.getfixturevalue("postgres").new_database()
    (charges := folder / "charges").touch()
    server = subprocess.Popen(
        [sys.executable, "-m", *command.format(port=port).split()],
        cwd=Path(__file__).parent,
        env={**os.environ, "SEMEL_URL": url, "CHARGES": str(charges)},
        start_new_session=True,
    )
    try:
        wait_until_listening(port, server)
        with DroppingProxy(port) as proxy, semel.App("shop", url=url).open(work=False) as app:
            threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
            yield Shop(port, proxy, charges, app)
            proxy.shutdown()
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.fixture(autouse=True)
def _stripe_stays_here_and_retries_soon(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    monkeypatch.setattr(stripe.HTTPClient, "INITIAL_DELAY", 0.05)


def test_every_reply_is_dropped_once_and_nothing_is_charged_twice(shop):
    names = [f"n{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as threads:
        charges = list(threads.map(lambda n: shop.charge(n, idempotency_key=n), names * 2))
    assert [charge.id for charge in charges[:8]] == [charge.id for charge in charges[8:]]
    assert {name.encode() for name in names} <= shop.proxy.dropped
    assert [len(shop.processes_that_charged(name)) for name in names] == [1] * 8
    own_key = shop.charge("automatic")
    assert own_key.last_response.headers["Idempotent-Replayed"] == "true"
    assert len(shop.processes_that_charged("automatic")) == 1


def test_an_exception_that_the_framework_turns_into_a_500_is_a_doubt(shop):
    with pytest.raises(stripe.APIError, match="in doubt"):
        shop.charge("raises", idempotency_key="raises")
    command = shop.direct(post, "raises").json["command"]
    shop.app.sync.resolve(command, semel.Happened({"object": "charge", "id": "ch_found"}))
    assert shop.charge("raises", idempotency_key="raises").id == "ch_found"
    assert len(shop.processes_that_charged("raises")) == 1


def test_kill_9_after_the_effect(shop):
    with contextlib.closing(shop.direct(send, "hangs")):
        [process] = eventually_sync(lambda: shop.processes_that_charged("hangs"))
        assert shop.direct(post, "hangs").status == 409
        os.kill(process, signal.SIGKILL)

    def answered():
        with contextlib.suppress(ConnectionError):  # the dying process may take one with it
            return (reply := shop.direct(post, "hangs")).status != 409 and reply

    reply = eventually_sync(answered)
    assert reply.problem == (500, "in-doubt")
    assert f"-{process}-" in shop.app.sync.command(reply.json["command"]).reason
    assert shop.app.sync.command(reply.json["command"]).reason.endswith("died.")
    with pytest.raises(stripe.APIError, match="in doubt"):
        shop.charge("hangs", idempotency_key="hangs")
    assert shop.processes_that_charged("hangs") == [process]
