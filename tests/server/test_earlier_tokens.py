"""A backend reports late, on a token that a correction has since replaced."""

import pytest

import semel
from tests.server.test_outcomes import report
from tests.support.scripted import ends, scripted
from tests.support.waiting import eventually, reaches

NEXT_STEPS = {
    "succeeded": [],
    "failed": [semel.Refused("no")],
    "in_doubt": [semel.Unknown("handed over")],
    "pending": [semel.Retry("busy", after="1h")],
}


@pytest.mark.parametrize("state", NEXT_STEPS)
async def test_a_report_on_a_token_from_before_a_correction(app, served, state):
    pay, target = scripted(app, semel.Unknown("handed over"), *NEXT_STEPS[state])
    async with served(app) as api:
        first = await ends(semel.InDoubt, pay, cents=500)
        await app.resolve(first.id, semel.DidNotHappen())
        await app.retry(first.id, args={"cents": 5})
        await eventually(lambda: len(target.calls) == 2)
        await reaches(app, "pay", "k", state)
        old = {"token": first.token}

        denial = await report(api, old, "did-not-happen")
        assert denial.status_code == 200
        assert (denial.json()["state"], denial.json()["conflict"]) == (state, False)

        answers = [await report(api, old, "happened", result="late") for _ in range(2)]
        assert [answer.status_code for answer in answers] == [200, 200]
        command = await app.command(first.id)
    assert (command.state, command.conflict, len(target.calls)) == ("succeeded", True, 2)
    assert command.result == ("receipt-1" if state == "succeeded" else "late")
    assert "token from before a correction" in str(command.history)
