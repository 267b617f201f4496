"""Answers pass through their models and sse-starlette, and neither may change them."""

import json

import pytest
from pydantic import ValidationError
from sse_starlette.sse import AppStatus

from semel.web.api import models, plan_models
from semel.web.api.wire import json_response
from tests.server.test_events import PAYOUT, listening


def test_values_are_written_as_they_were_given():
    budget = plan_models.RunBudget(used=5, cap=7.5)
    assert json_response(budget).body == b'{"used":5,"cap":7.5}'
    option = plan_models.Option(value=True, label="Yes")
    assert json_response(option).body == b'{"value":true,"label":"Yes"}'
    line = {"at": "2030-01-02T03:04:05.000006+00:00", "text": "half a pair: \ud800"}
    assert json.loads(json_response(plan_models.LogLine(**line)).body) == line


def test_a_field_that_the_model_lacks_is_an_error_but_clients_are_told_to_expect_more():
    with pytest.raises(ValidationError):
        models.CommandPage(commands=[], next_cursor=None, total=0)
    assert "additionalProperties" not in models.CommandPage.model_json_schema()


async def test_a_signal_to_another_server_in_the_process_ends_no_stream(api, monkeypatch):
    monkeypatch.setattr(AppStatus, "should_exit", True)  # as uvicorn's signal handler leaves it
    async with listening(api) as listener:
        await api.settled("payout", "k", PAYOUT)
        assert await listener.until("k", "succeeded")
