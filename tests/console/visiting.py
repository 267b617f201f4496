"""The console over plain HTTP, as its own scripts would call it."""

import contextlib
import html
import json
import re

import httpx

from tests.console.scene import served


class Visitor:
    def __init__(self, http):
        self.http, self.csrf = http, ""

    async def log_in(self, secret):
        response = await self.http.post("/console/login", json={"secret": secret})
        if response.is_success:
            self.csrf = re.search(r'data-csrf="(\w+)"', await self.page("workers"))[1]
        return response

    async def page(self, path, status=200):
        response = await self.http.get(f"/console/{path}", follow_redirects="further" in path)
        assert response.status_code == status, response.text
        return response.text

    async def post(self, path, body, **headers):
        return await self.http.post(path, json=body, headers={"X-CSRF-Token": self.csrf, **headers})

    async def press(self, button, action_id, **more):
        route, body = button
        return await self.post(f"/api/{route}", {**body, "actionId": action_id, **more})


def buttons(page, ask):
    """The route and body of each button that opens this dialog."""
    found = re.findall(rf'data-ask="{ask}"[^>]*data-route="([^"]+)" data-body="([^"]+)"', page)
    return [(route, json.loads(html.unescape(body))) for route, body in found]


def text_of(page):
    main = page.partition("<main")[2].partition("</main>")[0] or page
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", main)).split())


@contextlib.asynccontextmanager
async def visitor(url, secret=None):
    async with httpx.AsyncClient(base_url=url, timeout=90, trust_env=False, verify=False) as http:
        someone = Visitor(http)
        if secret is not None:
            assert (await someone.log_in(secret)).status_code == 204
        yield someone


@contextlib.asynccontextmanager
async def operating(app, **options):
    """An operator who is logged in, with the server as `server`."""
    async with (
        served(app, **options) as server,
        visitor(server.url, server.tokens["operator"]) as operator,
    ):
        operator.server = server
        yield operator
