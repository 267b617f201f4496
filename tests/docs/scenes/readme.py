import contextlib
import io
import subprocess
import sys

import semel
from tests.docs.stand_ins import raises


async def printed(page):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        await page.run("def payout")
    return output.getvalue().splitlines()


async def play(page):
    program = page.blocks[0]
    assert len([line for line in program.text.splitlines() if line]) == 10
    first, again = await printed(page), await printed(page)
    assert first == ["Paying 5000 to A-7", *again]
    assert again == [again[0]] * 3

    page.swap("invoice-1042", "invoice-1043")
    dying = page.blocks[0].text.replace("return ", "import os; os.kill(os.getpid(), 9); ")
    assert subprocess.run([sys.executable, "-c", dying]).returncode == -9
    with raises(semel.InDoubt):
        await page.run("def payout")

    app = semel.App("checkout")
    charge = app.action(name="charge")(lambda ctx, order: None)
    ship = app.action(name="ship")(lambda ctx, order: "shipped")
    page.give(app=app, charge=charge, ship=ship, model=None, tools=[])
    # The guide to agents runs the real framework.
    page.give(create_agent=lambda model, tools, middleware: middleware)
    await page.run("def checkout", "create_agent")
    async with app:
        await page.checkout.signal("7", "packed", None, id="1")
        assert await page.checkout.once("7").run("7") == "shipped"
