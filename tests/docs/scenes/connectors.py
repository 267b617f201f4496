from email.message import EmailMessage

from aiohttp import web
from mcp.server import MCPServer
from pydantic import BaseModel

import semel
from semel.connectors import Mcp, Proxy, Smtp, Telegram
from semel.testing import context, sandbox
from tests.docs.stand_ins import mail_server, raises, uvicorn_serving, web_server


class Order(BaseModel):
    account: str
    cents: int


class Receipt(BaseModel):
    number: str


async def play(page):
    seen = []

    async def answer(request):
        seen.append(request.path)
        if request.path.endswith("/sendMessage"):
            return web.json_response({"ok": True, "result": {"message_id": 9}})
        if request.path == "/transfers" and (await request.json())["to"] == "unlucky":
            return web.Response(status=500)
        if request.path == "/done":
            return web.Response(status=303)
        if request.path == "/closed":
            return web.Response(status=503)
        return web.json_response({"id": "tr_1", "ok": False, "error": "no funds"})

    page.give(Telegram=Telegram, Smtp=Smtp, Mcp=Mcp, Proxy=Proxy, Order=Order, Receipt=Receipt)
    page.give(send_over_the_serial_line=lambda request: f"OK {len(request)}")
    async with web_server(answer) as url:
        page.swap("https://bank.example/v1", url)
        page.swap("Telegram(token)", f"Telegram(token, base_url={url!r})")
        await page.run("semel.App(", "@payout.check", "def sort", "Proxy(")
        async with sandbox(page.app):
            assert await page.payout.once("lucky").run("A-7", 5) == "tr_1"
            assert await page.payout.once("checked").run("unlucky", 5) == "tr_1"
            assert seen[-1].startswith("/transfers/by-key/")
            order = Order(account="A-7", cents=5)
            assert await page.pay.once("old").run(order) == Receipt(number="9")

        async with page.Http(url, sort=page.sort) as http:
            assert (await http.post(context(page.payout), "/done")).status == 303
            with raises(semel.Refused):
                await http.post(context(page.payout), "/other")
            with raises(semel.Retry):
                await http.post(context(page.payout), "/closed")

        page.give(ctx=context(page.payout), token="123:stand-in", chat_id=7)
        await page.run("Telegram(")
        assert page.message_id == 9
    await mail(page)
    await tool(page)


async def mail(page):
    message = EmailMessage()
    message["From"], message["To"] = "shop@example.com", "buyer@example.com"
    page.give(ctx=context(page.payout), message=message, password="stand-in")
    async with mail_server() as (port, letters):
        page.swap('"mail.example.com", 587', f'"127.0.0.1", {port}, encryption="none"')
        await page.run("Smtp(")
    assert len(letters) == 1 and not page.delivery.refused


async def tool(page):
    server = MCPServer("desk", log_level="CRITICAL")

    @server.tool()
    def create_ticket(title: str) -> str:
        return f"opened {title}"

    page.give(ctx=context(page.payout), key="stand-in", title="Lamp")
    async with uvicorn_serving(server.streamable_http_app()) as url:
        page.swap("https://tools.example", url)
        await page.run("Mcp(")
    assert page.result.content[0].text == "opened Lamp"
