"""A shop's Friday sale, run by the plan in friday-sale.yaml.

The shop is a stand-in: a folder with a file for each banner, and a file of sent emails.

    semel plan publish examples/sale.py examples/friday-sale.yaml
    semel plan start friday-sale --key rehearsal
    semel worker examples/sale.py
    python examples/sale.py lamp     # the lamps sell out, and the sale closes
"""

import os
import sys
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel

import semel

SHOP = Path(os.environ.get("SHOP", "shop"))
app = semel.App("sale")


class SoldOut(BaseModel):
    item: str


app.budget("emails", default=1)
app.event("shop.sold_out", SoldOut)


@app.options("pages")
def pages() -> dict[str, str]:
    return {"home": "Home page", "basket": "Basket"}


@app.action(idempotent=True)
async def show_banner(
    ctx: semel.Context, text: str, page: Annotated[str, semel.Options("pages")] = "home"
) -> None:
    name = f"{page}-{ctx.token}.banner"
    await ctx.track(name, stamp=str(SHOP.resolve()))
    SHOP.mkdir(exist_ok=True)
    (SHOP / name).write_text(text)


@show_banner.revert
async def remove_banner(ctx: semel.Context, banner: semel.Resource) -> None:
    (SHOP / banner.ref).unlink(missing_ok=True)


@show_banner.reconcile
async def banners_gone(ctx: semel.Context, banners: list[semel.Resource]) -> list[semel.Resource]:
    return [b for b in banners if b.stamp and not (Path(b.stamp) / b.ref).exists()]


@app.action(risk="notify", cost={"emails": 1})
async def announce(ctx: semel.Context, text: str) -> None:
    SHOP.mkdir(exist_ok=True)
    with open(SHOP / "emails.txt", "a") as sent:
        print(text, file=sent)


if __name__ == "__main__":
    app.sync.emit("shop.sold_out", {"item": sys.argv[1]}, key=os.urandom(8).hex())
