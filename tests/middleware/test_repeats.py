"""What counts as a repeat, and what a repeat gets."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import semel
from semel.core.command import as_json
from semel.web import IdempotencyMiddleware
from tests.support.waiting import eventually_sync


def test_a_repeat_gets_the_response_but_no_cookie_and_its_own_request_id(on_each_store):
    service = on_each_store
    headers = [("Link", "a"), ("Link", "caf\xe9"), ("Set-Cookie", "s=1"), ("X-Request-Id", "one")]
    service.answers(201, headers, b"\x00\xff", b"rest")
    first = service.post()
    again = service.post(headers={"X-Request-Id": "two", "Cookie": "s=1"})
    assert first.headers["Set-Cookie"] == "s=1" and not first.replayed
    for reply in (first, again):
        assert (reply.status, reply.body) == (201, b"\x00\xffrest")
        assert reply.headers.get_all("Link") == ["a", "caf\xe9"]
    assert again.replayed and "Set-Cookie" not in again.headers
    assert (first.headers["X-Request-Id"], again.headers["X-Request-Id"]) == ("one", "two")
    assert service.post().headers["X-Request-Id"] not in ("one", "two", "", None)
    assert service.effects == [b"{}"]


def test_errors_replay_too(service):
    for status in (400, 404, 503):
        service.answers(status, [], b"no")
        service.post(str(status))
        again = service.post(str(status))
        assert (again.status, again.body, again.replayed) == (status, b"no", True)
    assert len(service.effects) == 3


def test_keys_quoted_bare_and_long(service):
    long = "x" * 254
    for bare, quoted in [("a b", '"a b"'), ('a"\\', r'"a\"\\"'), ("p", '"p";v=1')]:
        assert not service.post(bare).replayed
        assert service.post(quoted).replayed
    assert [service.post(long + end).replayed for end in "aba"] == [False, False, True]
    for bad in ["", '""', '"open', r'"\n"', '"a","b"', "caf\xe9", "x" * 256]:
        assert service.post(bad).problem == (400, "key-invalid")
    assert len(service.effects) == 5


def test_another_request_under_the_key_is_refused(service):
    service.post()
    for other in [
        {"body": b"{ }"},
        {"path": "/refunds"},
        {"path": "/orders?a"},
        {"method": "PATCH"},
    ]:
        assert service.post(**other).problem == (422, "key-conflict")
    assert service.post().replayed and len(service.effects) == 1


def test_a_form_is_the_same_under_another_boundary_or_sent_in_chunks(service):
    def form(boundary, content):
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        parts = [f"--{boundary}\r\n\r\n{content}".encode(), f"\r\n--{boundary}--".encode()]
        return service.post(
            body=iter(parts) if boundary == "b" else b"".join(parts), headers=headers
        )

    assert form("a", "text").status == 201
    assert form("b", "text").replayed
    assert form("c", "other").status == 422
    assert service.effects == [b"--a\r\n\r\ntext\r\n--a--"]


def test_callers_do_not_share_keys(service):
    callers = [{"Authorization": "Bearer a"}, {"Authorization": "Bearer b"}, {"X-API-Key": "a"}, {}]
    for _ in range(2):
        bodies = [service.post(headers=caller).body for caller in callers]
        assert bodies == [b"order 1", b"order 2", b"order 3", b"order 4"]


def test_other_cookies_neither_run_it_again_nor_see_the_response(service):
    service.post(headers={"Cookie": "session=a; theme=dark"})
    assert service.post(headers={"Cookie": "new=1; theme=dark; session=a"}).replayed
    for cookies in ({"Cookie": "session=b; theme=dark"}, {}):
        assert service.post(headers=cookies).problem == (422, "key-conflict")
    assert len(service.effects) == 1


def test_scope_replaces_the_credentials(serve, kind):
    def tenant(request):
        return (request["path"] if kind == "asgi" else request["PATH_INFO"]).split("/")[1]

    service = serve(scope=tenant)
    service.post(path="/a/orders", headers={"Authorization": "old"})
    assert service.post(path="/a/orders", headers={"Authorization": "refreshed"}).replayed
    assert service.post(path="/b/orders").body == b"order 2"


def test_a_scope_with_no_stable_text_runs_nothing(serve):
    service = serve(scope=lambda request: object())
    assert service.post().status == 500 and not service.effects


def test_which_requests_are_guarded(serve):
    service = serve()
    for _ in range(2):
        service.post(None)
        service.post(method="PUT")
    assert len(service.effects) == 4 and service.app.sync.list() == []
    strict = serve(required=True, methods=["put"])
    assert strict.post(None, method="PUT").problem == (400, "key-missing")
    assert strict.post(None).status == 201
    assert [strict.post(method="PUT").replayed for _ in range(2)] == [False, True]


@pytest.mark.parametrize("status", [409, 425])
def test_a_repeat_in_flight_is_told_to_wait(serve, status):
    service = serve(busy_status=status)
    with service.hold() as first:
        busy = service.post()
        assert busy.problem == (status, "still-running") and busy.headers["Retry-After"] == "1"
        assert service.post(body=b"other").status == 422
        service.gate.set()
        assert first.getresponse().status == 201
    assert service.post().replayed and len(service.effects) == 1


def test_a_race_between_two_servers_runs_each_key_once(serve_on, url):
    services = [serve_on(url), serve_on(url)]
    calls = [(s, str(key)) for key in range(10) for s in services * 2]
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda call: call[0].post(call[1], call[1].encode()), calls))
    assert {reply.status for reply in replies} <= {201, 409}
    assert sorted(services[0].effects + services[1].effects) == [b"%d" % n for n in range(10)]


def test_a_response_too_large_to_keep_is_delivered_once_and_never_run_again(serve):
    service = serve(max_response_bytes=10)
    service.answers(200, [], b"12345", b"67890")
    service.post("fits")
    assert service.post("fits").body == b"1234567890"
    service.answers(200, [], b"12345", b"678901", b"23", b"4")
    assert service.post().body == b"12345678901234"
    again = service.post()
    assert again.problem == (410, "result-unavailable") and again.replayed
    assert service.command().state == "succeeded" and len(service.effects) == 2


def test_a_body_too_large_or_cut_short_reserves_nothing(serve):
    service = serve(max_request_bytes=4)
    assert service.post(body=b"12345").problem == (413, "too-large")
    head = b"POST /orders HTTP/1.1\r\nHost: x\r\nIdempotency-Key: k\r\n"
    with socket.create_connection(("127.0.0.1", service.port)) as client:
        client.sendall(head + b"Transfer-Encoding: chunked\r\n\r\n5\r\n12345\r\n0\r\n\r\n")
        assert b" 413 " in client.recv(100)
    with socket.create_connection(("127.0.0.1", service.port)) as client:
        client.sendall(head + b"Content-Length: 4\r\n\r\n12")
        client.shutdown(socket.SHUT_WR)
        client.recv(100)
    assert service.post(body=b"1234").status == 201 and service.effects == [b"1234"]


def test_no_secret_of_a_request_is_stored_and_no_response_is_shown(service, tmp_path):
    service.answers(201, [("Set-Cookie", "s=hush"), ("Location", "/private")], b"private")
    service.post(body=b"hush", path="/orders?q=hush", headers={"Authorization": "Bearer hush"})
    service.post("cookie", headers={"Cookie": "session=hush"})
    service.raises(ValueError("hush"))
    service.post("broken")
    shown = as_json(service.command())
    assert (shown["args"]["path"], shown["result"]) == ("/orders", "**********")
    assert "private" not in json.dumps(shown)
    stored = Path(tmp_path, "ledger.db-wal").read_bytes()
    assert b"/orders" in stored and b"hush" not in stored


def test_finished_keys_expire_and_doubts_do_not(serve_on, url):
    service = serve_on(url, keep=0.05)
    service.answers(500)
    service.post("doubt")
    with service.hold("slow"):
        other = serve_on(url, keep=0.05)
        other.post()
        eventually_sync(lambda: other.command() is None)
        assert (other.post().body, other.post("slow").status) == (b"order 2", 409)
        assert other.post("doubt").problem == (500, "in-doubt")


@pytest.mark.parametrize(
    "option",
    [
        {"ledger": "sqlite:///x.db"},
        {"methods": "POST"},
        {"keep": "soon"},
        {"keep": 0},
        {"busy_status": 200},
        {"release_on": ["401"]},
        {"scope": "user"},
        {"required": "no"},
        {"max_response_bytes": 2**30},
    ],
    ids=str,
)
def test_a_bad_option_is_named(option):
    with pytest.raises(semel.InvalidInput, match=next(iter(option))):
        IdempotencyMiddleware(None, **{"ledger": semel.App("shop"), **option})
