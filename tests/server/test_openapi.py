import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import create_model


async def test_each_action_has_its_own_argument_schema(api, shop):
    @shop.app.action(name="mail/send")
    async def mail(ctx, to: create_model("Address", mailbox=(str, ...))) -> None:
        pass

    spec = (await api.http.get("/openapi.json")).json()

    def fields_of_address(action):
        content = spec["paths"][f"/api/commands/{action}"]["post"]["requestBody"]["content"]
        name = content["application/json"]["schema"]["properties"]["to"]["$ref"].split("/")[-1]
        return list(spec["components"]["schemas"][name]["properties"])

    assert fields_of_address("ship") == ["street", "floor"]
    assert fields_of_address("mail/send") == ["mailbox"]
    assert (await api.settled("mail/send", "k", {"to": {"mailbox": "a"}}))["state"] == "succeeded"


@pytest.mark.timeout(300)
async def test_schemathesis_finds_no_500_and_no_undescribed_answer(api, shop, tmp_path):
    shop.release.set()
    await api.settled("lost", "k")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    arguments = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{api.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {api.tokens['operator']}"),
        *("--checks", f"{checks},response_schema_conformance"),
        *("--seed", "1", "--max-examples", "12", "--generation-database", "none"),
        *("--phases", "coverage,fuzzing", "--suppress-health-check", "all", "--no-shrink"),
        *("--request-timeout", "60"),
        # A stream has no end, a drain would end the worker, and these actions add no new shape.
        *("--exclude-path-regex", "events|drain|/(slow|careful|refund|lost|picky|semel.ping)$"),
    ]
    ran = await asyncio.to_thread(
        subprocess.run, arguments, cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert await shop.app.list(action="payout") and await shop.app.list(action="semel.control")
