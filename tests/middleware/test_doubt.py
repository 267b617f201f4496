"""Whose word releases a key, and what operators' decisions mean for the next request."""

import http.client

import pytest
from click.testing import CliRunner

import semel
from semel.cli.commands import resolve, show
from semel.store import pruning
from tests.support.waiting import eventually_sync


def put_in_doubt(service, key="k"):
    working = service.respond
    service.raises(RuntimeError("after the charge"))
    reply = service.post(key)
    assert reply.problem == (500, "in-doubt") and "in doubt" in reply.json["detail"]
    service.respond = working
    return reply.json["command"]


def test_an_exception_holds_the_key_until_an_operator_says_that_nothing_happened(on_each_store):
    service = on_each_store
    command = put_in_doubt(service)
    assert service.post().problem == (500, "in-doubt")
    assert service.post(body=b"other").status == 422
    service.app.sync.resolve(command, semel.DidNotHappen())
    assert service.post(body=b"other").body == b"order 2"
    assert service.post(body=b"other").replayed
    assert service.post().status == 422
    assert service.effects == [b"{}", b"other"]


def test_every_other_way_of_not_knowing(serve):
    def broken_off(size):
        yield b"x" * size
        yield b"y"
        raise RuntimeError

    service = serve(max_response_bytes=10)
    for key, respond in {
        "500": lambda: (500, [], [b"Internal Server Error"]),
        "header": lambda: (504, [("Idempotency-Outcome", "unknown")], []),
        "midway": lambda: (200, [], broken_off(1)),
    }.items():
        service.respond = respond
        assert [service.post(key).problem for _ in range(2)] == [(500, "in-doubt")] * 2
    service.respond = lambda: (200, [("Content-Length", "99")], broken_off(20))
    with pytest.raises(http.client.IncompleteRead):
        service.post()
    assert service.post().problem == (500, "in-doubt") and len(service.effects) == 4


def test_the_handlers_word_releases_the_key_whatever_the_next_body(on_each_store):
    service = on_each_store
    for status in (401, 403, 429):
        service.answers(status, [], b"not you")
        assert service.post(body=b"%d" % status)[::2] == (status, b"not you")
    service.answers(400, [("Idempotency-Outcome", "nothing")])
    assert "Idempotency-Outcome" not in service.post(body=b"header").headers
    service.raises(semel.Refused("no such account", code="account"))
    refusal = service.post(body=b"refused")
    assert (refusal.problem, refusal.json["code"]) == ((400, "refused"), "account")
    service.raises(semel.Retry("busy", after="1m"))
    assert service.post(body=b"refused").headers["Retry-After"] == "60"
    assert service.command().state == "failed"
    service.answers(201)
    assert [service.post().replayed for _ in range(2)] == [False, True]
    assert len(service.effects) == 7


def test_release_on_replaces_the_statuses(serve):
    service = serve(release_on=[422])
    for status, replayed in [(422, False), (401, True)]:
        service.answers(status)
        service.post(str(status))
        assert service.post(str(status)).replayed is replayed


def test_a_repeat_gets_what_the_operator_says_happened(service):
    def resolved(key, result):
        service.app.sync.resolve(put_in_doubt(service, key), semel.Happened(result))
        reply = service.post(key)
        assert reply.replayed
        return reply

    assert resolved("none", None).problem == (410, "result-unavailable")
    value = resolved("value", {"id": "ch_1", "status": "paid"})
    assert (value.status, value.json) == (200, {"id": "ch_1", "status": "paid"})
    headers = {"Location": "/orders/7", "Split": "a\r\nX-More: b"}
    whole = resolved("whole", {"status": 201, "headers": headers, "body": {"id": 7}})
    assert (whole.status, whole.headers["Location"], whole.json) == (201, "/orders/7", {"id": 7})
    assert "Split" not in whole.headers and "X-More" not in whole.headers
    assert len(service.effects) == 3


def test_a_forced_retry_waits_for_the_same_request_and_no_worker_takes_it(serve_on, url):
    service = serve_on(url)
    command = put_in_doubt(service)
    service.app.sync.retry(command, force=True, version=service.command().version)
    with semel.App("shop", url=url) as with_worker:
        with_worker.sync.drain()
    assert service.command().state == "pending"
    assert service.post(body=b"other").status == 422
    assert service.post().body == b"order 2"
    assert service.post().replayed and len(service.effects) == 2


def test_a_cancel_is_final(service):
    command = put_in_doubt(service)
    service.app.sync.cancel(command)
    assert service.post().problem == (500, "in-doubt")
    service.app.sync.resolve(command, semel.DidNotHappen())
    assert service.post().problem == (403, "cancelled") and len(service.effects) == 1


def test_a_pause_turns_new_requests_away_and_still_replays(on_each_store):
    service = on_each_store
    service.post("before")
    service.app.sync.pause("semel.request")
    assert service.post().problem == (503, "unavailable")
    assert service.post("before").replayed
    service.app.sync.resume("semel.request")
    assert service.post().body == b"order 2"


def test_a_key_whose_payloads_were_pruned_still_holds(service):
    service.post()
    binding = service.app._binding
    binding.block_on(binding.engine.ledger.transact(lambda s: pruning.prune_batch(s.tx, s.now + 1)))
    assert service.post().problem == (410, "result-unavailable")
    assert service.post(body=b"other").status == 422 and len(service.effects) == 1


def test_a_doubt_fires_the_apps_hook(service, sqlite_url):
    heard, app = [], semel.App("shop", url=sqlite_url)

    @app.on("in_doubt")
    async def page(ctx, command):
        heard.append(command.id)

    with app:
        command = put_in_doubt(service)
        assert eventually_sync(lambda: heard) == [command]


def test_the_command_line_resolves_a_request_and_shows_no_response(service, sqlite_url):
    command, response = put_in_doubt(service), '{"status": 201, "body": "private"}'
    about = [command, "--url", sqlite_url]
    CliRunner().invoke(resolve.command, [*about, "--happened", "--result-json", response])
    assert service.post()[::2] == (201, b"private")
    shown = CliRunner().invoke(show.command, about).output
    assert "succeeded" in shown and "private" not in shown
