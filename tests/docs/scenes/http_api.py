import contextlib
import os

from fastapi import FastAPI

import semel.web
from tests.docs.stand_ins import raises, shop, uvicorn_serving


async def play(page):
    _, bank = shop(page)
    os.environ["SEMEL_TOKEN"] = "a-token-for-the-manual"
    page.give(contextlib=contextlib, FastAPI=FastAPI, token=os.environ["SEMEL_TOKEN"])
    await page.run("site.mount")
    async with uvicorn_serving(page.site) as url:
        bank.loses_replies = True
        with raises(semel.InDoubt):
            await page.payout.once("handed over").run("A-7", 5)
        bank.loses_replies = False
        page.swap("http://127.0.0.1:8000", f"{url}/semel")
        page.give(token_from_the_job=bank.paid[0])
        await page.run("semel.Client(")
        assert page.receipt == "tr_2"
        assert await page.payout.once("handed over").run("A-7", 5) == "tr_81"
