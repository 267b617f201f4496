from types import SimpleNamespace

from tests.docs.stand_ins import Bank


async def play(page):
    bank, sent = Bank(), []

    async def render_report():
        return b"%PDF"

    async def send(to, pdf):
        sent.append((to, pdf))

    page.give(bank=bank, render_report=render_report, mail=SimpleNamespace(send=send))
    await page.run()
    await page.main()
    await page.main()
    assert len(bank.paid) == 1

    bank.loses_replies = True
    async with page.app:
        assert await page.payout.once("lost").run("A-7", 1) == "tr_2"
        await page.send_report.once("april").run("accounts")
    assert len(bank.paid) == 2 and sent == [("accounts", b"%PDF")]
