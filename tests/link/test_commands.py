"""`semel link serve` and `semel link conform`."""

import asyncio
import contextlib
import os
import re
import sys

import aiohttp
import pytest
from click.testing import CliRunner

import semel
from semel.cli.commands.link import command
from semel.link import Bridge, conformance, dialer, keys, protocol
from tests.link.support import TOKEN, bearer, listen, port_of, ticking
from tests.support.waiting import PATIENCE_SECONDS, eventually


@contextlib.asynccontextmanager
async def started(*args):
    """The process, and the ports that it announces."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "semel", "link", *args, "--bridge-port", "0"),
        env={**os.environ, "SEMEL_LINK_TOKEN": TOKEN},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        yield process, [int(n) for n in re.findall(rb":(\d+)", await process.stderr.readline())]
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def test_serve_forwards_a_command_and_stops_on_sigterm():
    async with started("serve", "--port", "0", "--timeout", "1m") as (process, (http, port)):
        bridge = Bridge(port)
        bridge.command("echo")(lambda request: request.args)
        async with (
            ticking(bridge.poll),
            aiohttp.ClientSession(f"http://127.0.0.1:{http}", headers=bearer(TOKEN)) as session,
            session.ws_connect("/events"),
        ):
            await eventually(lambda: bridge.connected)
            async with session.post("/commands/echo", json={"args": {"n": 1}}) as response:
                assert (await response.json())["result"] == {"n": 1}
            garbled = {"data": b"{}" * 9, "headers": {"Content-Encoding": "gzip"}}
            async with session.post("/commands/echo", **garbled) as response:
                assert (response.status, (await response.json())["kind"]) == (400, "link.invalid")
            process.terminate()
            _, errors = await process.communicate()
        bridge.close()
    assert process.returncode == 0
    assert b"Traceback" not in errors and TOKEN.encode() not in errors


def test_serve_needs_a_token():
    error = CliRunner().invoke(command, ["serve"]).exception
    assert isinstance(error, semel.InvalidInput) and "SEMEL_LINK_TOKEN" in str(error)


async def test_our_own_bridge_conforms():
    async with started("conform") as (process, (port,)):
        bridge = Bridge(port, conformance=True, key_capacity=20)
        async with ticking(bridge.poll):
            output, _ = await process.communicate()
        bridge.close()
    assert (process.returncode, output.splitlines()[-1]) == (0, b"13 passed, 0 failed, 0 skipped.")


def test_conform_fails_when_no_bridge_dials():
    result = CliRunner().invoke(command, ["conform", "--bridge-port", "0", "--timeout", "0.01"])
    assert result.exit_code == 1 and "no bridge dialled" in result.output


def releases_a_thrown_key(store, key, reply, answer=keys.Keys.answer):
    return store.replies.pop(key) if b"unknown" in reply else answer(store, key, reply)


def releases_keys_in_flight_when_cut_off(bridge, poll=Bridge.poll):
    poll(bridge)
    if not bridge.connected:
        bridge._keys.replies = {key: reply for key, reply in bridge._keys.replies.items() if reply}


def takes_null_for_a_key(connection, receive=dialer.Dialer.receive):
    if (frame := receive(connection)) and frame.get("idempotencyKey", "") is None:
        frame["idempotencyKey"] = "null"
    return frame


@pytest.mark.parametrize(
    ("where", "name", "fault", "rule"),
    [
        (keys.Keys, "answer", releases_a_thrown_key, "keeps the key of a handler that threw"),
        (keys.Keys, "full", False, "refuses new keys when full, and keeps the old"),
        (
            Bridge,
            "poll",
            releases_keys_in_flight_when_cut_off,
            "reconnects with the same bootId and keys",
        ),
        (dialer.Dialer, "receive", takes_null_for_a_key, "executes every command that has no key"),
        (protocol, "fault_in_command", lambda frame: None, "refuses a malformed command"),
    ],
)
async def test_conform_finds_a_fault_and_only_that(monkeypatch, where, name, fault, rule):
    monkeypatch.setattr(where, name, fault)
    with listen() as listener:
        bridge = Bridge(port_of(listener), conformance=True, key_capacity=20)
        async with ticking(bridge.poll):
            found = await asyncio.to_thread(list, conformance.examine(listener, PATIENCE_SECONDS))
        bridge.close()
    assert [(f.rule, f.verdict) for f in found if f.verdict != "passed"] == [(rule, "failed")]
