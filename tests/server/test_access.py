"""Tokens, roles, and the probes that need none."""

import asyncio
import json
import re
import signal
import socket

import httpx
from click.testing import CliRunner

from semel.cli import main
from tests.server.processes import APP, Wire
from tests.support.servers import Postgres
from tests.support.waiting import eventually

FOR_CALLERS = ("/api/commands/", "/api/outcomes/", "/api/plans/{name}/runs", "/api/signals")


async def cli(*args):
    return await asyncio.to_thread(CliRunner().invoke, main, args)


async def test_every_route_but_the_probes_needs_its_role(api):
    spec = (await api.http.get("/openapi.json")).json()
    routes = [(method, path) for path in spec["paths"] for method in spec["paths"][path]]
    open_to_all = []
    for method, path in [*routes, ("get", "/openapi.json")]:
        place = re.sub(r"\{\w+\}", "0" * 32, path)

        async def status(token, method=method, place=place):
            headers = {"Authorization": f"bearer {token}".strip()}
            async with api.http.stream(method, place, headers=headers) as response:
                return response.status_code

        if await status("") != 401:
            open_to_all.append(path)
            continue
        assert await status("semel_unknown") == 401
        refused = [role for role, token in api.tokens.items() if await status(token) == 403]
        if method == "get" or path == "/api/plan-checks":  # a dry run changes nothing
            assert refused == [], path
        elif path.startswith(FOR_CALLERS):
            assert refused == ["viewer"], path
        else:
            assert refused == ["viewer", "caller"], path
    assert open_to_all == ["/healthz", "/readyz"]


async def test_no_body_is_read_without_a_token(api):
    wire = await Wire.to(api.port, "unknown")
    wire.send("POST /api/runner", "Content-Length: 100", "Expect: 100-continue")
    assert await wire.status() == 401


async def test_inbox_routes_are_reached_without_a_token(api):
    answer = await api.http.post("/inbox/github", headers={"Authorization": ""})
    assert (answer.status_code, answer.json()["type"]) == (404, "urn:semel:problem:not-found")


async def test_a_token_is_created_listed_and_revoked(api, both_stores, tmp_path):
    url = ("--url", api.engine.url)
    token = (await cli("token", "create", "billing", "--role", "caller", *url)).stdout.strip()
    api.tokens["billing"] = token
    assert (await api.submit("picky", "k", role="billing")).json()["actor"] == "billing"
    twice = await cli("token", "create", "billing", "--role", "operator", *url)
    assert twice.exit_code == 2 and "revoke it first" in twice.stderr and not twice.stdout

    assert (await cli("token", "revoke", "billing", *url)).exit_code == 0
    assert (await api.submit("picky", "k", role="billing")).status_code == 401
    assert (await cli("token", "revoke", "biling", *url)).exit_code == 2
    listed = (await cli("token", "list", "--json", *url)).stdout
    last = json.loads(listed.splitlines()[-1])
    assert (last["name"], last["role"], bool(last["revokedAt"])) == ("billing", "caller", True)
    assert "billing" in (await cli("token", "list", *url)).stdout and token not in listed
    assert (await cli("token", "create", "billing", "--role", "viewer", *url)).exit_code == 0


async def test_only_the_first_start_prints_a_token_and_only_its_hash_is_kept(program, tmp_path):
    first = program("serve", "--port", "0", token=None)
    await first.port()
    (token,) = set(re.findall(r"semel_[\w-]{43}", first.output))
    first.process.send_signal(signal.SIGTERM)
    assert await first.exit_status() == 0
    assert not any(token.encode() in file.read_bytes() for file in tmp_path.glob("ledger.db"))

    second = program("serve", "--port", "0", token=None)
    wire = await Wire.to(await second.port(), token)
    wire.send("GET /api/workers")
    assert await wire.status() == 200
    assert not re.search(r"semel_[\w-]{43}", second.output)


async def test_the_token_in_the_environment_is_an_operator(api, monkeypatch):
    monkeypatch.setenv("SEMEL_TOKEN", "from-a-secrets-file\n")
    api.tokens["variable"] = "from-a-secrets-file"
    assert (await api.submit("picky", "k", role="variable")).json()["actor"] == "SEMEL_TOKEN"
    assert (await api.http.post("/api/runner", headers=api.as_("variable"))).status_code == 400
    assert "from-a-secrets-file" not in (await api.http.get("/api/manifest")).text


async def test_a_port_in_use_is_reported_before_any_work_starts(program, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        running = program("serve", "--port", str(taken.getsockname()[1]))
        assert await running.exit_status() == 2
    assert "cannot listen" in running.output and "Traceback" not in running.output
    assert not (tmp_path / "ledger.db").exists()


async def test_a_bad_grace_is_refused():
    answer = await cli("serve", str(APP), "--grace", "soon")
    assert answer.exit_code == 2 and "grace" in answer.stderr


async def readiness_is(api, status):
    async def so():
        return (await api.http.get("/readyz")).status_code == status

    await eventually(so)


async def test_a_doubt_is_no_reason_to_be_unready_and_a_drained_worker_is(api):
    await api.settled("lost", "k")
    assert (await api.http.get("/readyz")).status_code == 200
    await api.http.post(f"/api/workers/{api.engine.worker.lease.id}/drain")
    await readiness_is(api, 503)
    manifest = (await api.http.get("/api/manifest")).json()
    assert manifest["ready"] is False and "payout" in manifest["actions"]
    assert (await api.http.get("/healthz")).status_code == 200


async def test_readiness_fails_closed_when_the_database_stops(served, shop, monkeypatch):
    monkeypatch.setattr("semel.web.api.probes._PATIENCE_SECONDS", 1.0)
    with Postgres() as server:
        shop.app._binding.url = server.new_database().replace("@", ":hunter2@")
        async with served(shop.app, work=False) as api:
            assert "hunter2" not in (await api.http.get("/api/manifest")).text
            await readiness_is(api, 200)
            await asyncio.to_thread(server.stop)
            await readiness_is(api, 503)
            async with httpx.AsyncClient(base_url=api.url, trust_env=False) as stranger:
                assert "127.0.0.1" not in (await stranger.get("/readyz")).text
                assert (await stranger.get("/healthz")).status_code == 200
