from types import SimpleNamespace

from semel.testing import crash_test
from tests.docs.stand_ins import Bank


async def play(page):
    bank, charges = Bank(), {}

    async def charge(card, cents, idempotency_key):
        return charges.setdefault(idempotency_key, f"ch_{len(charges)}")

    async def send_message(chat, text):
        said.append(text)

    said = []
    page.give(bot=SimpleNamespace(send_message=send_message))
    page.give(bank=bank, gateway=SimpleNamespace(charge=charge))
    await page.run()
    for action, to, done in ((page.charge, "card", charges), (page.payout, "account", bank.paid)):
        report = await crash_test(action, {to: "A-7", "cents": 5}, effects=done.__len__)
        assert report.points and not report.in_doubt
    assert not (
        await crash_test(page.say, {"chat": 7, "text": "hi"}, effects=said.__len__)
    ).in_doubt
