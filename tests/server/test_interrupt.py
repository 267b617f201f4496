import asyncio
import json

import pytest
from click.testing import CliRunner

import semel
from semel.cli import main
from semel.operations import cancelling


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """A busy machine may take longer than a user's cancel waits."""
    monkeypatch.setattr(cancelling, "PATIENCE_SECONDS", 60)


async def running(api, shop, action="slow"):
    command = (await api.submit(action, "k")).json()
    await shop.entered.wait()
    return {**command, "version": None}


def outcome(answer):
    return tuple(answer.json()[name] for name in ("state", "stopped", "stillRunning"))


async def test_a_control_says_what_it_stopped_and_is_replayed(api, shop, both_stores):
    command = await running(api, shop)
    plain = await api.control("cancel-attempt", command, "a-1")
    assert outcome(plain) == ("running", False, [command["id"]])
    assert "may be under way" in plain.json()["warning"]

    wrong = await api.control("cancel-attempt", command, "a-2", interrupt=True, attempt=2)
    assert (wrong.status_code, wrong.json()["type"]) == (409, "urn:semel:problem:stale")

    order = ("cancel-attempt", command, "a-3")
    answers = await asyncio.gather(*(api.control(*order, interrupt=True) for _ in range(3)))
    assert outcome(answers[0]) == ("in_doubt", True, [])
    assert {answer.content for answer in answers} == {answers[0].content}
    assert sum("idempotent-replayed" not in answer.headers for answer in answers) == 1
    idle = await api.control("cancel-attempt", command, "a-4", interrupt=True)
    assert outcome(idle) == ("in_doubt", False, [])

    # Neither the order nor a repeat of it reaches a later attempt.
    shop.entered.clear()
    await shop.app.resolve(command["id"], semel.DidNotHappen(), retry=True)
    await shop.entered.wait()
    assert (await api.control(*order, interrupt=True)).content == answers[0].content
    shop.release.set()
    assert (await shop.app.wait(command["id"])).state == "succeeded"


async def test_an_attempt_that_has_not_reached_its_effect_is_stopped_at_once(api, shop):
    command = await running(api, shop, "careful")
    assert outcome(await api.control("cancel-task", command, "a-1"))[1:] == (True, [])
    assert (await shop.app.wait(command["id"])).state == "cancelled" and not shop.effects


async def test_the_client_interrupts(api, shop):
    command = await running(api, shop)
    async with semel.Client(api.url, token=api.tokens["operator"]) as client:
        with pytest.raises(semel.Stale):
            await client.cancel(command["id"], interrupt=True, attempt=2)
        assert (await client.cancel(command["id"], interrupt=True, attempt=1)).code == "interrupted"


async def cancel_from_the_shell(url, *words):
    return await asyncio.to_thread(CliRunner().invoke, main, ["cancel", *words, "--url", url])


async def test_the_command_line_interrupts(api, shop, sqlite_url):
    command = await running(api, shop)
    plain = await cancel_from_the_shell(sqlite_url, command["id"])
    assert plain.exit_code == 0 and "may be under way" in plain.stderr
    cut = await cancel_from_the_shell(sqlite_url, command["id"], "--interrupt", "--json")
    said = json.loads(cut.stdout)
    assert (cut.exit_code, said["state"], said["stopped"]) == (0, "in_doubt", True)


async def test_a_handler_that_runs_on_is_not_called_stopped(api, shop, sqlite_url, monkeypatch):
    monkeypatch.setattr(cancelling, "PATIENCE_SECONDS", 0.05)

    @shop.app.action
    async def deaf(ctx) -> None:
        shop.entered.set()
        try:
            await shop.release.wait()
        except asyncio.CancelledError:
            await shop.release.wait()

    command = await running(api, shop, "deaf")
    answer = await api.control("cancel-task", command, "a-1", interrupt=True)
    assert outcome(answer) == ("running", False, [command["id"]])
    told = await cancel_from_the_shell(sqlite_url, command["id"], "--interrupt")
    assert told.exit_code == 3 and "may still be under way" in told.stderr
