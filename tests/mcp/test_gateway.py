"""The real command, between the MCP SDK's own client and server."""

import asyncio
import contextlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mcp
import pytest
from click.testing import CliRunner

import semel
from semel.agents.conversations import Windows
from semel.app import binding_of
from semel.cli import main
from semel.core.errors import InvalidInput
from semel.mcp.gateway.settings import File
from tests.mcp.support import agent_at
from tests.support.servers import free_port, wait_until_listening
from tests.support.waiting import eventually

SERVERS = f"servers: {{shop: {{command: ['{sys.executable}', vendor.py]}}}}\n"
RULES = """\
conversation: {meta: semel/conversation, else: {window: 1h}}
budgets: {cents: 2000}
default: approve
tools:
  search: read
  upgrade: read
  drop_database: hide
  refund: {cost: {cents: "${args.cents}"}, refused: ["no such order"]}
  send_email: {same: [to], repeat: approve}
"""


class Shop:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "gateway.yaml"
        shutil.copy(Path(__file__).with_name("vendor.py"), folder)
        self.file.write_text(SERVERS + RULES)
        self.command = [sys.executable, "-m", "semel", "gateway", str(self.file)]
        self.app = semel.App("gateway", url=f"sqlite:///{folder}/semel.db")

    @property
    def effects(self):
        file = self.folder / "effects"
        return file.read_text().splitlines() if file.exists() else []

    def client(self, **options):
        process = mcp.StdioServerParameters(command=self.command[0], args=self.command[1:])
        return mcp.Client(process, cache=None, **options)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


async def call(client, tool, chat=None, *, is_error=False, progress=None, **arguments):
    meta = chat and {"semel/conversation": chat}
    result = await client.call_tool(tool, arguments, meta=meta, progress_callback=progress)
    text = "\n".join(part.text for part in result.content)
    assert result.is_error == is_error, text
    return text


async def passes_everything_through(client):
    heard = []

    async def progress(*report):
        heard.append(report)

    assert await call(client, "search", words="a", progress=progress) == await call(
        client, "search", words="b"
    )
    await call(client, "refund", "progress", order="P", progress=progress)
    await eventually(lambda: heard == [(1, 2, "looking"), (1, 2, "sent")])
    assert [str(each.uri) for each in (await client.list_resources()).resources] == ["shop://terms"]
    assert (await client.read_resource("shop://orders/7")).contents[0].text == "Order 7"
    assert len((await client.list_resource_templates()).resource_templates) == 1
    assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["apology"]
    assert (
        (await client.get_prompt("apology", {"name": "Ann"}))
        .messages[0]
        .content.text.endswith("Ann.")
    )


async def test_over_stdio(shop):
    async with shop.client() as client, shop.app.open(work=False) as app:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == ["search", "refund", "send_email", "upgrade"]
        assert "again_after" in tools["refund"].input_schema["properties"]
        with pytest.raises(mcp.MCPError, match="no tool"):
            await client.call_tool("drop_database")
        await passes_everything_through(client)

        # The same work in other spellings, and then on purpose.
        first = await call(client, "refund", order="A7", tags=["x"])
        again = await client.call_tool("refund", {"order": "A7", "cents": "500", "tags": '["x"]'})
        assert (
            again.structured_content == {"cents": 500} and "already done" in again.content[-1].text
        )
        receipt = re.search(r"r-\w+", first)[0]
        for told in ("r-made-up", receipt, receipt):
            await call(client, "refund", order="A7", tags=["x"], again_after=told)
        assert shop.effects.count("refund A7 500") == 2

        # Refusals do nothing and leave no doubt.
        assert "No such order" in await call(client, "refund", order="unknown", is_error=True)
        process = await call(client, "search", words="a")
        assert "No such order" in await call(client, "refund", order="invalid", is_error=True)
        assert await call(client, "search", words="a") == process
        assert "cents" in await call(client, "refund", order="A8", cents=1.5, is_error=True)
        assert "no argument 'why'" in await call(
            client, "refund", order="A8", why="x", is_error=True
        )
        assert "zero or more" in await call(client, "refund", order="A8", cents=-500)
        told = await asyncio.gather(*(call(client, "refund", order=f"B{n}") for n in range(6)))
        assert sum("Over budget" in text for text in told) == 4
        assert sum(line.startswith("refund B") for line in shop.effects) == 2

        # A reworded email is the same, and a repeat waits for a person.
        receipt = re.search(r"r-\w+", await call(client, "send_email", to="a", body="Hi"))[0]
        assert "already done" in await call(client, "send_email", to="a", body="Hello")
        once_more = {"to": "a", "body": "Hi", "again_after": receipt}
        assert "waits for a person" in await call(client, "send_email", **once_more)
        await app.approve((await app.list(state="held"))[0].id)
        assert "Done." in await call(client, "send_email", **once_more)
        assert shop.effects.count("email a") == 2

        # A client that gives up stops nothing.
        slow = asyncio.create_task(call(client, "refund", "patience", order="slow"))
        await eventually(lambda: "refund slow 500" in shop.effects)
        slow.cancel()
        (shop.folder / "release").touch()
        assert "already done" in await call(client, "refund", "patience", order="slow")

        # A new tool is followed, and gets the default.
        async with client.listen(tools_list_changed=True) as changes:
            await call(client, "upgrade")
            await anext(aiter(changes))
        assert "waits for a person" in await call(client, "send_letter", to="b", body="Hi")

        # An error and a death are doubts, and the server comes back.
        for order in ("breaks", "breaks", "kills", "kills"):
            assert "may have happened" in await call(client, "refund", order, order=order)
        assert await call(client, "search", words="a") != process
        assert shop.effects[-2:] == ["refund breaks 500", "refund kills 500"]
        doubt = (await app.list(state="in_doubt"))[0]
        await app.resolve(doubt.id, semel.Happened({"cents": 500}))
        assert '{"cents": 500}' in await call(client, "refund", "breaks", order="breaks")

    async with shop.client(mode="legacy") as client:  # a new gateway is in the same conversation
        assert "already done" in await call(client, "refund", order="A7", tags=["x"])


@contextlib.contextmanager
def running(command, port, folder, **options):
    with subprocess.Popen([*command, str(port)], cwd=folder, **options) as process:
        try:
            wait_until_listening(port, process)
            yield process
        finally:
            process.kill()


async def test_over_http_on_both_sides(shop):
    theirs, ours, vendor = free_port(), free_port(), [sys.executable, "vendor.py"]
    servers = f"servers: {{shop: {{url: 'http://127.0.0.1:{theirs}/mcp'}}}}\n"
    shop.file.write_text(servers + RULES.replace(", else: {window: 1h}", ""))
    async with shop.app.open(work=False):
        pass
    create = ["token", "create", "--role", "caller", "--url", f"sqlite:///{shop.folder}/semel.db"]
    tokens = [
        (await asyncio.to_thread(CliRunner().invoke, main, [*create, name])).stdout.strip()
        for name in ("ann", "ben")
    ]
    with (
        running(vendor, theirs, shop.folder) as first,
        running([*shop.command, "--http", "--port"], ours, shop.folder) as gateway,
    ):
        url = f"http://127.0.0.1:{ours}/mcp"
        async with agent_at(url, tokens[0]) as ann, agent_at(url, tokens[1], mode="legacy") as ben:
            await passes_everything_through(ann)
            assert "send it in _meta" in await call(ann, "refund", order="A7", is_error=True)
            for client in (ann, ben, ann):
                await call(client, "refund", "chat", order="A7")
            assert shop.effects.count("refund A7 500") == 2
            assert "may have happened" in await call(ann, "refund", "chat", order="kills")
            first.wait()
            with running(vendor, theirs, shop.folder):
                assert "Done." in await call(ben, "refund", "chat", order="A8")
        gateway.terminate()
        assert await asyncio.to_thread(gateway.wait) == 0


def test_check_lists_each_tool_and_refuses_a_misspelt_one(shop):
    done = subprocess.run([*shop.command, "--check"], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[:2] == [
        "search         from shop: passed through",
        "refund         from shop: guarded; costs ${args.cents} cents; "
        "an error with 'no such order' did nothing",
    ]
    assert not (shop.folder / "semel.db").exists()
    shop.file.write_text(SERVERS + RULES.replace("send_email", "send_mail"))
    done = subprocess.run(shop.command, capture_output=True, text=True, input="")
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert re.search("line 10: tools.send_mail: .*did you mean 'send_email'", done.stderr)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("default:", "defualt:", "did you mean 'default'"),
        ("search: read", "search: raed", "line 6: tools.search"),
        ("search: read", "search: {treat: read, same: [a]}", "same has no effect"),
        ('"${args.cents}"', "-5", "line 9: tools.refund.cost.cents: it must be a number"),
        ("cost: {cents", "cost: {cent", "did you mean 'cents'"),
        ("{cents: 2000}", "{cents: 2000, mails: 3}", "binds nothing"),
        ("1h", "soon", "line 2: conversation.else.window"),
        (
            "vendor.py]",
            "vendor.py], env: {KEY: '${env.NOT_SET_ANYWHERE}'}",
            "NOT_SET_ANYWHERE is not",
        ),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(shop, old, new, complaint):
    shop.file.write_text((SERVERS + RULES).replace(old, new))
    with pytest.raises(InvalidInput, match=complaint):
        File(shop.file)


async def test_a_window_ends_after_a_quiet_time_but_not_during_a_doubt(app):
    def pay(fails: bool) -> None:
        if fails:
            raise TimeoutError

    async with app:
        guard, engine = app.tools(), await binding_of(app).ready()
        long, short = Windows(engine, 3600), Windows(engine, 0)
        await guard.call(pay, {"fails": False}, conversation=await long.current("a"), history=[])
        assert (await long.current("a"), await short.current("a")) == ("a#00000001", "a#00000002")
        await guard.call(pay, {"fails": True}, conversation="a#00000002", history=[])
        assert (await short.current("a"), await short.current("b")) == ("a#00000002", "b#00000001")
