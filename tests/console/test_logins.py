import re
import time

import pytest

import semel
import semel.web
from semel.access import logins, tokens
from tests.console.scene import Shop, served
from tests.console.visiting import buttons, operating, visitor
from tests.server.processes import Program
from tests.support.scripted import sql


async def test_a_login_lasts_until_it_is_ended_revoked_or_old(app, url):
    async with served(app, work=False) as server, visitor(server.url) as someone:

        async def is_logged_in():
            return (await someone.http.get("/console/")).status_code == 200

        sent_away = await someone.http.get("/console/commands?key=a")
        assert sent_away.headers["location"] == "/console/login?next=commands%3Fkey%3Da"
        assert (await someone.log_in("semel_wrong")).status_code == 401

        cookie = (await someone.log_in(f" {server.tokens['viewer']}\n")).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie
        assert server.tokens["viewer"] not in cookie
        kept = dict(someone.http.cookies)
        assert await is_logged_in() and not any(
            v in str(sql(url, "SELECT * FROM semel_logins")) for v in kept.values()
        )
        await someone.post("/console/logout", {})
        someone.http.cookies.update(kept)
        assert not await is_logged_in()
        someone.http.cookies.clear()

        await someone.log_in(server.tokens["viewer"])
        await tokens.revoke(server.engine, "viewer")
        assert not await is_logged_in()

        await someone.log_in(server.tokens["operator"])
        sql(url, f"UPDATE semel_logins SET expires_at = expires_at - {logins.LOGIN_SECONDS + 1}")
        assert not await is_logged_in()


async def test_a_cookie_counts_only_from_our_own_pages_at_our_own_names(sqlite_url):
    shop = Shop(sqlite_url)
    async with operating(shop.app, hosts=["Ops.Example.test"]) as operator:
        await shop.refund.once("k").submit("1", 100)
        ((route, body),) = buttons(await operator.page(""), "approve")
        path, body, http = f"/api/{route}", {**body, "actionId": "a"}, operator.http
        assert (await http.post(path, json=body)).status_code == 401
        for headers in (
            {"X-CSRF-Token": "0" * 64},
            {"Origin": "http://elsewhere.test"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
            {"Host": "elsewhere.test", "Origin": "http://elsewhere.test"},
        ):
            assert (await operator.post(path, body, **headers)).status_code == 403, headers
        assert (await shop.app.get("refund", "k")).state == "held"

        for host, status in {
            "elsewhere.test": 403,
            "localhost.elsewhere.test": 403,
            "ops.example.test:8443": 200,
            "localhost:1": 200,
            "[::1]:1": 200,
        }.items():
            for page in ("/console/", "/console/login"):
                answer = await http.get(page, headers={"Host": host})
                assert answer.status_code == status, host
                assert "default-src 'none'" in answer.headers["content-security-policy"]
        as_a_form = await http.post("/console/login", data={"secret": "x"})
        too_long = await http.post("/console/login", json={"secret": "x" * 5_000})
        assert (as_a_form.status_code, too_long.status_code) == (415, 413)
        proxied = {"Origin": "https://ops.example.test", "Sec-Fetch-Site": "same-origin"}
        assert (await operator.post(path, body, **proxied)).status_code == 200
        secret = {"secret": operator.server.tokens["viewer"]}
        assert (
            "Secure"
            in (await operator.post("/console/login", secret, **proxied)).headers["set-cookie"]
        )
        for onward in ("//elsewhere.test", "../..//elsewhere.test"):
            assert 'data-onward="/console/"' in await operator.page(f"login?next={onward}")


def test_a_host_must_be_a_bare_name():
    with pytest.raises(semel.InvalidInput, match="bare name"):
        semel.web.create_api(semel.App("shop"), console_hosts=["https://ops.example.test"])


def test_an_old_link_is_refused(monkeypatch):
    links = logins.Links()
    code, later = links.issue("cli"), time.time() + logins.LINK_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert links.redeem(code) is None


async def test_serve_prints_a_link_that_logs_in_once(tmp_path, sqlite_url):
    with Program(tmp_path, sqlite_url, "serve", "--port", "0") as server:
        link = await server.until(
            lambda: re.search(r"(http\S+)/console/login#(\S+)\n", server.output)
        )
        async with visitor(link[1], link[2]) as first, visitor(link[1]) as second:
            assert buttons(await first.page("workers"), "drain")
            assert (await second.log_in(link[2])).status_code == 401
