from types import SimpleNamespace

from tests.support.waiting import reaches


async def play(page):
    calls = []

    async def reserve(order): ...

    async def charge(order, reference):
        return f"ch_{order}"

    async def refund(charge, reference):
        calls.append(f"refund {charge}")
        raise TimeoutError

    async def find(reference):
        return "re_1"

    async def release(order):
        calls.append(f"release {order}")

    page.give(cards=SimpleNamespace(charge=charge, refund=refund, find=find))
    page.give(stock=SimpleNamespace(reserve=reserve, release=release))
    await page.run("@charge.undo", "@refund.check")
    app = page.app
    async with app:
        await page.run("except semel.Failed")
        assert page.undoing.result == 2 and calls == ["refund ch_7", "release 7"]
        await page.charge.once("alone").submit("8")
        page.give(command=await reaches(app, page.charge, "alone", "succeeded"))
        await page.run("ordered by mistake")
        assert (await app.wait(page.undoing.id)).result == 1
    assert calls[2:] == ["refund ch_8"]
