from types import SimpleNamespace

import semel
from tests.support.waiting import reaches


async def play(page):
    app, calls = semel.App("shop"), []

    @app.action
    async def reserve(ctx, order: str) -> None: ...

    @app.action
    async def charge(ctx, order: str) -> str:
        return f"ch_{order}"

    @app.action
    async def ship(ctx, order: str) -> str:
        raise semel.Refused("no courier")

    async def refund(charge, reference):
        calls.append(f"refund {charge}")
        raise TimeoutError

    async def find(reference):
        return "re_1"

    async def release(order):
        calls.append(f"release {order}")

    page.give(semel=semel, app=app, reserve=reserve, charge=charge, ship=ship)
    page.give(psp=SimpleNamespace(refund=refund, find=find), stock=SimpleNamespace(release=release))
    await page.run("@charge.undo", "@refund.check")
    async with app:
        await page.run("except semel.Failed")
        assert page.undoing.result == 2 and calls == ["refund ch_7", "release 7"]
        await charge.once("alone").submit("8")
        page.give(command=await reaches(app, charge, "alone", "succeeded"))
        await page.run("ordered by mistake")
        assert (await app.wait(page.undoing.id)).result == 1
    assert calls[2:] == ["refund ch_8"]
