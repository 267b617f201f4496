from types import SimpleNamespace
from typing import Annotated

from pydantic import BaseModel

from semel.testing import sandbox
from tests.docs.stand_ins import shop

PLAN = """
name: sale
phases:
  - name: open
    steps:
      - {action: show_banner, args: {text: Half price, page: home}}
      - {action: announce, args: {to: [buyers], text: It is on}}
    until: {event: shop.sold_out, where: {item: lamp}}
"""


class SoldOut(BaseModel):
    item: str


async def play(page):
    app, _ = shop(page)
    banners = {}

    async def show(ref, page, text):
        banners[ref] = text

    async def remove(ref, page):
        del banners[ref]

    site = SimpleNamespace(boot_id="1", show=show, remove=remove)
    page.give(site=site, Annotated=Annotated, SoldOut=SoldOut)
    await page.run("app.budget(", "app.event(")
    async with sandbox(app) as clock:
        await app.plans.publish(PLAN)
        await app.plans.start("sale", key="first")
        await clock.advance(0)
        await app.reconcile()
        await clock.advance(0)
        assert list(banners.values()) == ["Half price"]
        await page.run("app.emit(")
        await clock.advance("1m")
    assert not banners
