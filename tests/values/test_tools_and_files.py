"""The doors that load an app from its file: `semel run`, `semel call` and MCP."""

import json
import os
import subprocess
import sys

import mcp
import pytest

from tests.docs.pages import ROOT
from tests.mcp.support import call

APP = """
import semel
from tests.values.support import Charge, Order

app = semel.App("shop")

@app.action
def pay(ctx, charge: Charge, order: Order) -> Charge:
    with open("effects", "a") as effects:
        print(charge.cents, *order.model_fields_set, file=effects)
    return charge
"""
ARGS = {"charge": {"cents": 1000}, "order": {"item": "lamp"}}


@pytest.fixture
def environment(tmp_path, url, monkeypatch):
    (tmp_path / "shop.py").write_text(f"import sys\nsys.path.append({str(ROOT)!r})\n{APP}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEMEL_URL", url)
    return dict(os.environ)


def semel(*words):
    done = subprocess.run([sys.executable, "-m", "semel", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def test_each_validates_once_and_replays_the_others(tmp_path, environment):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"id": "k", **ARGS}))
    semel("run", "shop.py", "pay", "rows.jsonl", "--key", "{id}", "--yes")
    words = [f"{name}={json.dumps(value)}" for name, value in ARGS.items()]
    assert json.loads(semel("call", "shop.py", "pay", "--key", "k", *words))["cents"] == 1030
    server = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "semel", "mcp", "shop.py", "--all"], env=environment
    )
    async with mcp.Client(server) as agent:
        assert (await call(agent, "pay", key="k", **ARGS))["result"]["cents"] == 1030
        wrong = ARGS | {"charge": {"cents": True}}
        assert "not a number" in await call(agent, "pay", is_error=True, key="other", **wrong)
    assert (tmp_path / "effects").read_text() == "1030 item\n"
