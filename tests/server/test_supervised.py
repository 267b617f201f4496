"""`semel serve` and `semel worker` as a supervisor sees them."""

import asyncio
import configparser
import contextlib
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from semel.cli import main
from tests.docs.pages import ROOT
from tests.server.processes import TOKEN

UNIT = (ROOT / "deploy/shop.service").read_text()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    def verify(text):
        (unit := tmp_path / "shop.service").write_text(text)
        words = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", str(unit)]
        done = subprocess.run(words, capture_output=True, text=True)
        return done.returncode, [line for line in done.stderr.splitlines() if "shop" in line]

    assert UNIT in (ROOT / "docs/operating/deploying.md").read_text()
    installed = UNIT.replace("/srv/shop/.venv/bin", str(Path(sys.executable).parent))
    assert verify(installed) == (0, [])
    assert verify(installed.replace("KillMode", "KilMode"))[1]


@contextlib.contextmanager
def notify_socket(monkeypatch, address):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(address.replace("@", "\0", 1) if address[0] == "@" else address)
        listener.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", address)

        async def told():
            async with asyncio.timeout(60):
                return (await asyncio.get_running_loop().sock_recv(listener, 100)).decode()

        yield told


def client_of(port):
    return httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False)


async def test_the_units_command_says_when_it_is_ready_and_stopping(program, monkeypatch, tmp_path):
    (unit := configparser.ConfigParser()).read_string(UNIT)
    _, face, _, *options = shlex.split(unit["Service"]["ExecStart"])
    monkeypatch.chdir(tmp_path)  # as a socket's path must be short
    with notify_socket(monkeypatch, "notify") as told:
        server = program(face, *options, "--port", "0")
        assert await told() == "READY=1"
        async with client_of(await server.port()) as http:
            assert (await http.get("/readyz")).json() == {"status": "ready"}
        server.process.send_signal(signal.SIGTERM)
        assert (await told(), await server.exit_status()) == ("STOPPING=1", 0)


async def test_a_worker_serves_probes_and_metrics_and_nothing_else(program, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "3000000")
    monkeypatch.setenv("LIFESPAN", "hangs")
    with notify_socket(monkeypatch, f"@semel-test-{uuid.uuid4().hex}") as told:
        worker = program("worker", "--port", "0", "--grace", "600")
        assert [await told(), await told()] == ["READY=1", "WATCHDOG=1"]
        token = {"Authorization": f"Bearer {TOKEN}"}
        async with client_of(await worker.port()) as http:

            async def statuses(*paths, **how):
                return [(await http.get(path, **how)).status_code for path in paths]

            assert await statuses("/healthz", "/readyz", "/metrics") == [200, 200, 401]
            assert await statuses("/api/commands", "/console/", headers=token) == [404, 404]
            assert "semel_workers" in (await http.get("/metrics", headers=token)).text
            assert (await http.get("/api/manifest", headers=token)).json()["ready"]

            worker.process.send_signal(signal.SIGTERM)
            await worker.has_marked("lifespan.leaving")
            assert await statuses("/healthz", "/readyz") == [200, 503]
        worker.process.send_signal(signal.SIGTERM)  # the second does not wait for the lifespan
        assert await worker.exit_status() == 0


@pytest.mark.parametrize(
    ("face", "how"), [(("worker",), "hangs"), (("serve", "--port", "0"), "blocks")]
)
async def test_the_grace_bounds_the_lifespans_exit(program, monkeypatch, tmp_path, face, how):
    monkeypatch.setenv("LIFESPAN", how)
    running = program(*face, "--grace", "0.5s")
    await running.until(lambda: "is ready on" in running.output or "Serving" in running.output)
    running.process.send_signal(signal.SIGTERM)
    assert await running.exit_status() == 0
    assert (tmp_path / "lifespan.leaving").exists() and "lifespan" in running.output
    assert (tmp_path / "lifespan.cancelled").exists() == (how == "hangs")


async def test_a_lifespan_that_never_opens_does_not_keep_the_process(program, monkeypatch):
    monkeypatch.setenv("LIFESPAN", "never opens")
    running = program("worker", "--grace", "0.5s")
    await running.has_marked("lifespan.entering")
    running.process.send_signal(signal.SIGTERM)
    assert await running.exit_status() == 0 and "did not finish opening" in running.output


def test_a_host_with_no_port_is_refused():
    refused = CliRunner().invoke(main, ["worker", "shop.py", "--host", "127.0.0.1"])
    assert refused.exit_code == 2 and "--port" in refused.stderr


async def test_the_manifest_fits_its_model_whatever_is_declared(api, shop):
    shop.app.budget("euros", default=2.5)
    shop.app.event("opened", int)

    @shop.app.action(doubt="resend", cost={"euros": Decimal("0.25")}, rate="2/s")
    async def text(ctx) -> None: ...

    manifest = (await api.http.get("/api/manifest")).json()
    declared = manifest["actions"]["text"]
    assert (declared["doubt"], declared["cost"]) == ("resend", {"euros": 0.25})
    assert manifest["budgets"]["euros"] == {"default": 2.5} and "opened" in manifest["events"]
