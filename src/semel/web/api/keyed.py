"""Renders the answers to requests that are applied once, and then replayed."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from starlette.responses import Response

from semel.core.errors import Error
from semel.operations.keyed import Answer, KeyedControl
from semel.web.api.failures import problem_of, problem_response
from semel.web.api.models import ResponseBody
from semel.web.api.wire import fields_of, json_response, replay_header

T = TypeVar("T")


def success(body: ResponseBody) -> Answer:
    """The body must hold no other model."""
    return Answer(200, fields_of(body))


def keyed_control(
    actor: str,
    action_id: str,
    request: dict[str, Any],
    render: Callable[[T], ResponseBody],
    *,
    secret: Collection[str] = (),
) -> KeyedControl[T]:
    """`secret` names the fields of the request that must not be stored."""

    def refusal(error: Error) -> Answer:
        problem = problem_of(error, actionId=action_id)
        return Answer(problem["status"], problem)

    shown = {name: value for name, value in request.items() if name not in secret}
    return KeyedControl(action_id, actor, request, shown, lambda t: success(render(t)), refusal)


def response_of(answer: Answer) -> Response:
    headers = replay_header(answer.replayed)
    if answer.status >= 400:
        return problem_response(answer.body, headers)
    return json_response(answer.body, answer.status, headers)
