"""The official SDK's client, over streamable HTTP on a real socket."""

import asyncio
import contextlib
import io
from pathlib import Path
from typing import Annotated

import httpx
import jsonschema
import mcp
import pytest
from pydantic import AfterValidator, Field, SecretStr

import semel
from semel.access import tokens
from semel.mcp import catalogue, tools, transports
from semel.runtime.action import definition_of
from semel.web import listening
from tests.mcp.support import agent_at, call, status
from tests.support.waiting import reaches


@contextlib.asynccontextmanager
async def served(bank, *, wait=60, only=None, role="caller", **options):
    actions = bank.app._registry.public()
    offers = catalogue.offers(actions[name] for name in only or actions)
    with listening.listen("127.0.0.1", 0) as listener:
        bank.address = listening.address_of(listener) + "/mcp"
        async with bank.app:
            bank.engine = engine = bank.app._binding.engine
            bank.token = await tokens.create(engine, "assistant", role)
            async with (
                transports.serving_http(tools.Tools(engine, offers, wait), engine, listener),
                agent_at(bank.address, bank.token, **options) as agent,
            ):
                yield agent


async def test_tools_describe_the_key_and_follow_the_declarations(bank):
    async with served(bank) as agent:
        listed = {tool.name: tool for tool in (await agent.list_tools()).tools}
    assert list(listed) == ["payout", "close", "mail_send", "leave", "semel_status"]
    payout, close, mail, _, follow_up = listed.values()
    assert payout.description.startswith("Pays an account.")
    assert "`key` names the work" in payout.description
    assert "stays the same on a retry" in payout.description
    assert payout.input_schema["required"] == ["key", "account"]
    assert "approval" in close.description
    assert "approval" not in payout.description
    assert close.meta == {"semel/risk": "destructive", "semel/approval": True}
    hints = [tool.annotations for tool in (payout, close, mail, follow_up)]
    assert [hint.destructive_hint for hint in hints] == [True, True, False, False]
    assert [hint.read_only_hint for hint in hints] == [False, False, False, True]
    assert all(hint.idempotent_hint for hint in hints)
    jsonschema.validate({"work_key": "k", "key": "s", "to": {"street": "x"}}, mail.input_schema)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_repeat_under_a_new_call_id_has_one_effect(bank, url, mode):
    async with served(bank, mode=mode) as agent:
        calls = [call(agent, "payout", key="invoice-1", account="A-7") for _ in range(4)]
        answers = [*await asyncio.gather(*calls[:3]), await calls[3]]
        conflict = await call(agent, "payout", key="invoice-1", account="A-8", is_error=True)
        assert (await bank.app.get("payout", "invoice-1")).actor == "assistant"
    assert bank.effects == {"invoice-1": 1}
    assert {(answer["state"], answer["result"]) for answer in answers} == {("succeeded", "A-7:100")}
    assert sorted(answer["replayed"] for answer in answers) == [False, True, True, True]
    assert "different account" in conflict
    assert "do not try again under a new key" in conflict


async def test_a_parameter_with_an_alias_has_its_own_name_at_every_door(bank):
    @bank.app.action
    def move(ctx, from_: Annotated[str, Field(alias="from")], to: str = Field("B", alias="into")):
        return f"{from_} to {to}"

    async with served(bank, only=["move"]) as agent:
        tool, _ = (await agent.list_tools()).tools
        assert list(tool.input_schema["properties"]) == ["key", "from_", "to"]
        assert (await call(agent, "move", key="k", from_="A"))["result"] == "A to B"
        assert await move.once("k").run(from_="A") == "A to B"
        assert "different from_" in await call(agent, "move", key="k", from_="C", is_error=True)


async def test_doubt_is_a_plain_result_until_a_person_settles_it(bank):
    async with served(bank) as agent:
        for _ in range(2):
            answer = await call(agent, "payout", key="k", account="far away")
            assert answer["state"] == "in_doubt"
            assert "Do not try again under a new key" in answer["advice"]
        assert (await status(agent, "payout", "k"))["state"] == "in_doubt"
        following = asyncio.create_task(status(agent, "payout", "k", wait=True))
        await bank.app.resolve(answer["id"], semel.Happened("by hand"))
        assert (await following)["result"] == "by hand"
    assert bank.effects == {"k": 1}


async def test_no_model_can_approve_even_with_an_operators_token(bank):
    async with served(bank, role="operator", only=["close"]) as agent:
        held = await call(agent, "close", key="k")
        assert held["state"] == "held"
        assert "Do not try again under a new key" in held["advice"]
        for name in ("approve", "semel_resolve", "semel.control", "payout"):
            with pytest.raises(mcp.MCPError, match="no tool"):
                await agent.call_tool(name, {"key": "k", "id": held["id"]})
        await call(agent, "close", key="k", approved=True, is_error=True)
        await status(agent, "close", "k", approve=True, is_error=True)
        assert "one of close" in await status(agent, "payout", "k", is_error=True)
        assert (await call(agent, "close", key="k"))["state"] == "held"
        assert not bank.effects
        await bank.app.approve(held["id"])
        assert (await status(agent, "close", "k", wait=True))["state"] == "succeeded"
    assert bank.effects == {"k": 1}


async def test_a_failure_says_truly_whether_anything_happened(bank):
    async with served(bank) as agent:
        failed = await call(agent, "payout", key="k", account="closed", is_error=True)
        assert (failed["code"], failed["reason"]) == ("closed", "the account is closed")
        assert "did not happen" in failed["advice"]
        assert (await status(agent, "payout", "k"))["state"] == "failed"
        parked = await call(agent, "leave", key="w", account="closed")
        assert (parked["state"], "need a person" in parked["advice"]) == ("pending", True)
        await bank.app.approve((await bank.app.list(state="held"))[0].id)
        ended = await status(agent, "leave", "w", wait=True)
    assert (ended["state"], bank.effects.total()) == ("failed", 1)
    assert "steps that it had done stand" in ended["advice"]


async def test_bad_arguments_name_their_fault_and_leave_the_key_free(bank):
    async with served(bank) as agent:
        for arguments, fault in (
            ({"account": "A"}, "key is missing"),
            ({"key": 7, "account": "A"}, "key must be text"),
            ({"key": "k" * 256, "account": "A"}, "1 to 255"),
            ({"key": "k"}, "account: Field required"),
            ({"key": "k", "account": "A", "cents": "many"}, "cents"),
            ({"key": "k", "account": "A" * 2**20}, "limit"),
        ):
            assert fault in await call(agent, "payout", is_error=True, **arguments)
        assert "key must be text" in await status(agent, "payout", None, is_error=True)
        assert (await status(agent, "payout", "k"))["state"] == "not_found"
        sent = await call(agent, "mail_send", work_key="k", key="hunter2", to={"street": "x"})
    assert (sent["state"], bank.effects) == ("succeeded", {"k": 1})
    assert "hunter2" not in str(sent)


async def test_defaults_apply_unseen_and_a_validators_fault_is_a_refusal(bank):
    @bank.app.action
    def sign(
        ctx,
        who: Annotated[str, AfterValidator(lambda name: {"me": "me"}[name])],
        pin: SecretStr = SecretStr("hunter1"),  # noqa: B008
        word: SecretStr = "hunter2",
        file: Path = Path("f"),
    ) -> str:
        return f"{pin.get_secret_value()[-1]}{word.get_secret_value()[-1]}{file.name}"

    async with served(bank, only=["sign"]) as agent:
        schema = str((await agent.list_tools()).tools[0].input_schema)
        assert "hunter" not in schema and "***" not in schema
        assert "raised KeyError" in await call(agent, "sign", key="k", who="you", is_error=True)
        assert (await call(agent, "sign", key="k", who="me"))["result"] == "12f"


async def test_a_message_that_is_too_long_is_dropped_whole(monkeypatch, caplog):
    monkeypatch.setattr(transports, "MESSAGE_CHARS", 4)
    incoming = transports._Incoming(io.StringIO("long\n" + "x" * 20 + "\nfit\n" + "x" * 20))
    assert [line async for line in incoming] == ["fit\n"]
    assert caplog.text.count("was dropped") == 3


async def test_a_client_that_disconnects_in_mid_call_stops_nothing(bank):
    async def impatient():
        async with agent_at(bank.address, bank.token) as other:
            await call(other, "payout", key="k", account="slow")

    async with served(bank) as agent:
        calling = asyncio.create_task(impatient())
        await bank.has_begun("k")
        calling.cancel()
        await asyncio.wait([calling])
        assert (await status(agent, "payout", "k"))["state"] == "running"
        bank.release("k")
        answer = await call(agent, "payout", key="k", account="slow")
    assert (answer["result"], answer["replayed"], bank.effects) == ("slow:100", True, {"k": 1})


async def test_a_call_that_outlasts_the_wait_is_no_error(bank):
    async with served(bank, wait=0.01) as agent:
        answer = await call(agent, "payout", key="k", account="slow")
        assert answer["state"] in ("pending", "running")
        assert "Do not try again under a new key" in answer["advice"]
        bank.release("k")
        await reaches(bank.app, "payout", "k", "succeeded")


async def test_a_full_or_leaving_server_says_to_keep_the_key(bank, monkeypatch):
    monkeypatch.setattr(tools, "MOST_CALLS", 1)
    async with served(bank) as agent:
        first = asyncio.create_task(call(agent, "payout", key="k", account="slow"))
        await bank.has_begun("k")
        full = await call(agent, "payout", key="other", account="A", is_error=True)
        bank.release("k")
        await first
        bank.engine.begin_leaving()
        leaving = await call(agent, "payout", key="other", account="A", is_error=True)
    assert "under way" in full
    assert "shutting down" in leaving
    assert all("with the same key" in words for words in (full, leaving))
    assert bank.effects == {"k": 1}


async def test_only_a_callers_token_gets_in(bank):
    params = {"name": "payout", "arguments": {"key": "k", "account": "A"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    async def post(token, **headers):
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        return (await http.post(bank.address, json=body, headers=headers)).status_code

    async with served(bank), httpx.AsyncClient(trust_env=False, verify=False, timeout=90) as http:
        viewer = await tokens.create(bank.engine, "viewer", "viewer")
        assert [await post(None), await post("guess"), await post(viewer)] == [401, 401, 403]
        assert await post(bank.token, Origin="http://page.example") == 403
        assert not bank.effects
        assert await post(bank.token) == 200
        await tokens.revoke(bank.engine, "assistant")
        assert await post(bank.token) == 401


@pytest.mark.parametrize("names", [("a.b", "a b"), ("semel_status",)])
def test_two_tools_cannot_share_a_name(names):
    app = semel.App("bank")
    with pytest.raises(semel.InvalidInput, match="would both be the tool"):
        catalogue.offers([definition_of(app.action(name=name)(lambda ctx: None)) for name in names])


async def test_a_replay_says_so_and_a_list_may_come_as_json_text(bank):
    @bank.app.action
    def tag(ctx, names: list[str], text: str):
        return [names, text]

    async with served(bank) as agent:
        first = await call(agent, "tag", key="k", names='["a"]', text='["b"]')
        again = await call(agent, "tag", key="k", names=["a"], text='["b"]')
    assert first["result"] == again["result"] == [["a"], '["b"]']
    assert "already done" not in first["advice"] and "Nothing new happened" in again["advice"]
