from types import SimpleNamespace

from semel.testing import crash_test
from tests.docs.stand_ins import Bank


async def play(page):
    bank, charges = Bank(), {}

    async def charge(card, cents, idempotency_key):
        return charges.setdefault(idempotency_key, f"ch_{len(charges)}")

    page.give(bank=bank, gateway=SimpleNamespace(charge=charge))
    await page.run()
    for action, to, done in ((page.charge, "card", charges), (page.payout, "account", bank.paid)):
        report = await crash_test(action, {to: "A-7", "cents": 5}, effects=done.__len__)
        assert report.points and not report.in_doubt
