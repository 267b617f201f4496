"""The command line and the HTTP API."""

import json
import sys
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from semel.access import tokens
from semel.cli import main
from semel.cli.loading import load_app
from semel.web.api import models
from semel.web.application import create_api
from tests.plans.support import UNTIL_SOLD_OUT, phase, plan, step
from tests.support.waiting import eventually_sync

EXAMPLES = Path(__file__).parents[2] / "examples"
APP, PLAN = str(EXAMPLES / "sale.py"), EXAMPLES / "friday-sale.yaml"


@pytest.fixture
def semel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SHOP", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words, status=0):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_check_exits_2_on_a_problem_and_makes_no_ledger(semel, tmp_path):
    said = semel("plan", "check", APP, PLAN)
    assert "emails: 2 asked, cap 2" in said and "Next fire times" in said
    tight = PLAN.read_text().replace("emails: 2", "emails: 1")
    Path("tight.yaml").write_text(tight, encoding="utf-8-sig", newline="\r\n")
    for verb in ("check", "publish"):
        assert "tight.yaml:3: the steps ask for 2" in semel(
            "plan", verb, APP, "tight.yaml", status=2
        )
    assert not (tmp_path / "semel.db").exists()
    assert "phases" in json.loads(semel("plan", "schema"))["required"]


def test_publishing_a_destructive_plan_asks_first(semel):
    Path("wiper.py").write_text(
        "import semel\napp = semel.App('a')\n@app.action(risk='destructive')\ndef wipe(ctx): ...\n"
    )
    Path("p.yaml").write_text(plan(phase(step("wipe"))))
    assert "--yes" in semel("plan", "publish", "wiper.py", "p.yaml", status=2)
    assert "version 1" in semel("plan", "publish", "wiper.py", "p.yaml", "--yes")


def test_an_operator_walks_a_run_from_the_command_line(semel, url, monkeypatch):
    monkeypatch.setenv("SEMEL_URL", url)
    semel("plan", "publish", APP, PLAN)
    semel("plan", "hold", "friday-sale")
    assert "held" in semel("plan", "list")
    run = semel("plan", "start", "friday-sale", "--key", "k").strip()
    assert run in semel("plan", "start", "friday-sale", "--key", "k")
    semel("plan", "pause", run)
    semel("plan", "skip", run, "open.3")
    assert "paused" in semel("plan", "runs", "friday-sale")
    semel("plan", "resume", run)
    with load_app(APP) as app:
        eventually_sync(lambda: "Waiting for shop.sold_out" in semel("plan", "show", run))
        app.sync.drain()
    next(Path("shop").glob("basket-*")).unlink()
    assert "2 asked about, 1 in force, 1 orphaned" in semel("reconcile", APP)
    semel("plan", "cancel", run, "--note", "too cheap")
    with app:
        eventually_sync(lambda: "Teardown: done" in semel("plan", "show", run))
    listed = map(json.loads, semel("resources", "--json").splitlines())
    assert sorted(resource["state"] for resource in listed) == ["orphaned", "reverted"]
    assert list(Path("shop").iterdir()) == []
    assert "cancelled already" in semel("plan", "retry", run, status=2)
    assert "did you mean 'friday-sale'" in semel("plan", "show", "friday", status=2)
    assert "Version 1 was published" in semel("plan", "show", "friday-sale")


def test_the_manifest_is_compared_whatever_its_line_ends(semel):
    frozen = semel("manifest", APP)
    Path("frozen.json").write_text(frozen, newline="\r\n")
    semel("manifest", APP, "--check", "frozen.json")
    Path("frozen.json").write_text(
        frozen.replace('"notify"', '"change"').replace('"pages": {}', "")
    )
    said = semel("manifest", APP, "--check", "frozen.json", status=1)
    assert said.splitlines() == [
        'changed: actions > announce > risk was "change", and is "notify"',
        "added: options > pages",
    ]


async def test_the_api_checks_publishes_starts_and_steers(shop):
    engine = shop.app._binding.engine
    viewer, operator = [
        {"Authorization": f"Bearer {await tokens.create(engine, role, role)}"}
        for role in ("viewer", "operator")
    ]
    transport = httpx.ASGITransport(create_api(shop.app))
    async with httpx.AsyncClient(
        transport=transport, base_url="http://a/api", headers=operator
    ) as http:
        bad = await http.post("/plan-checks", json={"source": "name: a"}, headers=viewer)
        assert bad.json()["problems"] == [{"line": 1, "text": "phases: Field required"}]
        body = {"source": plan(phase(step("banner", text="a"), until=UNTIL_SOLD_OUT))}
        assert (await http.post("/plans", json=body, headers=viewer)).status_code == 403
        assert (await http.post("/plans", json=body)).json()["version"] == 1
        key = {"Idempotency-Key": "click"}
        first, second = [await http.post("/plans/sale/runs", json={}, headers=key) for _ in "12"]
        run = first.json()["id"]
        assert run == second.json()["id"]
        seen = (await shop.until(run, says="Waiting"))["stateVersion"]

        async def control(action, action_id, version):
            body = {"action": action, "actionId": action_id, "stateVersion": version}
            return await http.post(f"/runs/{run}/controls", json=body)

        paused, again = [await control("pause", "a1", seen) for _ in "12"]
        assert paused.json()["state"] == "paused" and again.json() == paused.json()
        assert (await control("cancel", "a2", seen)).status_code == 409
        assert (await control("cancel", "a3", None)).json()["state"] == "cancelled"
        await shop.done(run)
        assert (await http.get("/resources")).json()["resources"][0]["state"] == "reverted"
        (asking,) = (await http.post("/reconcile")).json()["commands"]
        models.Command.model_validate(asking)
        home = (await http.get("/options/pages")).json()["options"][0]
        assert home == {"value": "home", "label": "Home page"}
        for path in ("/plans", "/plans/sale", "/runs", f"/runs/{run}", "/plan-schema", "/manifest"):
            assert (await http.get(path, headers=viewer)).status_code == 200
        assert (await http.get("/runs/none")).status_code == 404
