"""An option of the wrong type is refused by name, in every declaration."""

import inspect
import ssl
import typing
from datetime import timedelta
from types import MappingProxyType

import pytest

import semel
import semel.connectors
import semel.inbox
import semel.link
import semel.testing
import semel.web
from semel.runtime import declaration
from semel.web.idempotency.options import Options

# Any value may be one of these.
FREE = {"deps", "payload", "input_type", "reply_type", "tx", "handler", "function"}


def handler(ctx, cents: int = 0) -> None: ...


def declarations():
    """Each with arguments that are right, and the TypedDict of its other options, if any."""
    app, module = semel.App("shop"), semel.Module("town")
    action = app.action(name="pay")(handler)
    source, connectors = semel.inbox.GitHub("secret"), semel.connectors
    return {
        "App": (semel.App, {"name": "shop"}, None),
        "open": (app.open, {}, None),
        "action": (lambda **o: app.action(**o)(handler), {}, declaration.ActionOptions),
        "workflow": (lambda **o: app.workflow(**o)(handler), {}, declaration.WorkflowOptions),
        "module.action": (lambda **o: module.action(**o)(handler), {}, declaration.ActionOptions),
        "inbox": (app.inbox, {"name": "in", "source": source}, declaration.CommonOptions),
        "revert": (action.revert, {}, declaration.RevertOptions),
        "undo": (lambda **o: action.undo(**o)(lambda ctx, c: 0), {}, declaration.ActionOptions),
        "check": (action.check, {}, None),
        "on": (lambda *, name=None: app.on("failed", name=name), {}, None),
        "once": (action.once, {"key": "k"}, None),
        "schedule": (app.schedule, {"action": action, "cron": "* * * * *"}, None),
        "limit": (app.limit, {"name": "bank", "rate": "1/s"}, None),
        "budget": (app.budget, {"name": "cents", "cap": 1}, None),
        "module.limit": (module.limit, {"name": "bank", "rate": "1/s"}, None),
        "module.budget": (module.budget, {"name": "cents", "cap": 1}, None),
        "event": (app.event, {"name": "dawn"}, None),
        "options": (app.options, {"name": "regions"}, None),
        "Options": (semel.Options, {"source": "regions"}, None),
        "Approval": (semel.Approval, {}, None),
        "Module": (semel.Module, {"name": "town"}, None),
        "Client": (semel.Client, {"url": "http://127.0.0.1", "token": "t"}, None),
        "Http": (connectors.Http, {"base_url": "http://127.0.0.1"}, None),
        "Mcp": (connectors.Mcp, {"server": "http://127.0.0.1"}, None),
        "Proxy": (connectors.Proxy, {"encode": str, "invoke": str, "decode": str}, None),
        "Smtp": (connectors.Smtp, {"host": "127.0.0.1", "username": "u", "password": "p"}, None),
        "Telegram": (connectors.Telegram, {"token": "1:a"}, None),
        "GitHub": (semel.inbox.GitHub, {"secret": "s"}, None),
        "JetStream": (
            semel.inbox.JetStream,
            {"servers": "s", "subject": "s", "durable": "d"},
            None,
        ),
        "TelegramPolling": (semel.inbox.TelegramPolling, {"token": "1:a"}, None),
        "Link": (semel.link.Link, {}, None),
        "middleware": (
            lambda **options: semel.web.IdempotencyMiddleware(handler, app, **options),
            {},
            Options,
        ),
        "create_api": (semel.web.create_api, {"app": app}, None),
        "sandbox": (semel.testing.sandbox, {"app": app}, None),
    }


@pytest.mark.parametrize("which", declarations())
def test_every_option_is_refused_by_name_if_it_has_the_wrong_type(which):
    declare, right, listed = declarations()[which]
    parameters = inspect.signature(declare).parameters.values()
    names = {p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}
    names |= set(typing.get_type_hints(listed)) if listed else set()
    assert names - FREE
    for name in names - FREE:
        with pytest.raises(semel.InvalidInput, match=name):
            declare(**{**right, name: object()})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prepares": "no"}, "pay: prepares must be True or False, not 'no'"),
        ({"prepares": 2}, "pay: prepares must be True or False, not 2"),
        ({"doubt": True}, 'pay: doubt must be "hold", "ignore" or "resend", not True'),
        ({"concurrency": "4"}, "pay: concurrency must be a whole number, not '4'"),
        ({"retry_on": [OSError, 503]}, "pay: retry_on must be an exception class or a list"),
        ({"cost": {"cents": "5"}}, "pay: the cost in cents must be a number"),
        ({"cost": lambda cent: {}}, "pay: cost: there is no argument 'cent'; did you mean"),
        ({"renamed_from": ["old"]}, "pay: renamed_from must be text"),
    ],
)
def test_the_message_says_what_is_wanted(shop, options, message):
    with pytest.raises(semel.InvalidInput) as refusal:
        shop.action(name="pay", **options)(handler)
    assert str(refusal.value).startswith(message)


def test_a_value_that_may_be_a_secret_is_not_repeated():
    with pytest.raises(semel.InvalidInput, match=r"Http: headers must be a dict, not this str$"):
        semel.connectors.Http("http://127.0.0.1", headers="Authorization: Bearer abc")


async def test_a_word_is_not_taken_for_true(shop):
    with pytest.raises(semel.InvalidInput, match="work must be True or False, not 'false'"):
        shop.open(work="false")
    with pytest.raises(semel.InvalidInput, match="force must be True or False, not 'no'"):
        await shop.retry("id", force="no")


def test_what_meant_what_it_seemed_to_is_still_taken(shop):
    options = {"prepares": 1, "approval": 0, "max_attempts": None, "cost": None, "name": ""}
    shop.action(**options, timeout=timedelta(minutes=1), retry_on={OSError})(handler)
    shop.open(work=None)
    headers = MappingProxyType({"X-Key": "k"})
    for tls in (True, ssl.create_default_context()):
        semel.connectors.Http("https://127.0.0.1", headers=headers, tls=tls)
    methods = (method for method in ["put"])
    semel.web.IdempotencyMiddleware(handler, shop, methods=methods, release_on=range(500, 600))
    semel.web.create_api(shop, console_hosts="ops.example.com")
