"""What operators are told: by the doctor, the list of resources and the OpenAPI document."""

import json

import pytest

import semel
from semel.operations.doctor import examine
from semel.plans.report import report_as_json
from semel.resources import tables as resources
from semel.web.api import plan_models
from semel.web.api.openapi import document
from semel.web.application import create_api
from tests.plans.support import UNTIL_SOLD_OUT, Shop, phase, plan, step

MAIL = phase(step("mail", text="on"))


async def test_without_a_worker_the_doctor_fails_only_plans_that_are_due(url):
    shop = Shop(url)

    async def backlog():
        report = await examine(shop.app._binding.engine)
        (finding,) = [finding for finding in report.findings if finding.topic == "backlog"]
        assert "cancel" not in finding.remedy
        return finding.status

    async with shop.app.open(work=False):
        await shop.plans.publish(plan(MAIL, schedule={"cron": "0 0 29 2 *"}))
        assert await backlog() == "warning"
        await shop.plans.start("sale", key="k")
        assert await backlog() == "failed"


async def test_a_resource_of_a_refused_command_outside_a_run_is_not_in_force(shop):
    shop.trouble = {"refused": semel.Refused("no"), "after unsure": semel.Unknown("lost")}
    sent = [await shop.banner.once(text).submit(text=text) for text in ("refused", "unsure")]
    await shop.app.drain()
    assert [resource["ref"] for resource in await shop.plans.resources()] == ["unsure"]
    assert (await shop.reconciled())["asked"] == 1

    async def pruned(session):
        await resources.delete_never_created(session.tx, [command.id for command in sent])
        await session.tx.run("DELETE FROM semel_commands WHERE id = ?", sent[0].id)
        return [row.ref for row in await resources.find(session.tx, 10, None)]

    assert await shop.app._binding.engine.ledger.transact(pruned) == ["unsure"]


@pytest.mark.parametrize("answer", [["a"], {"a": False, "b": False}])
async def test_an_unclear_answer_to_reconcile_orphans_nothing(shop, answer):
    for text, stamp in [("a", "boot-1"), ("a", "boot-2"), ("b", "boot-2")]:
        await shop.banner.once(text + stamp).submit(text=text, stamp=stamp)
    await shop.app.drain()
    shop.answer = lambda banners: answer
    assert await shop.reconciled() == {"asked": 3, "in_force": 3, "orphaned": 0}


async def test_the_openapi_document_describes_the_answers(shop):
    spec = document(create_api(shop.app), shop.app._binding.registry)
    answers = [
        answer["content"]["application/json"]["schema"]
        for operations in spec["paths"].values()
        for operation in operations.values()
        for status, answer in operation["responses"].items()
        if "plans" in operation.get("tags", ()) and status.startswith("2")
    ]
    assert len(answers) == 16 and all(answers)
    main = phase(step("banner", text="a"), step("mail", text="on"), until=UNTIL_SOLD_OUT)
    run = await shop.start(main, schedule={"cron": "0 0 29 2 *"})
    await shop.until(run, says="Waiting")
    await shop.plans.control(run, "cancel")
    for model, answer in [
        (plan_models.RunInFull, await shop.done(run)),
        (plan_models.PlanInFull, await shop.plans.plan("sale")),
        (plan_models.DryRun, report_as_json(await shop.plans.check(plan(MAIL)))),
    ]:
        model.model_validate_json(json.dumps(answer), extra="forbid")
