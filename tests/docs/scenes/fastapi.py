import httpx

from tests.docs.stand_ins import Bank, uvicorn_serving


async def play(page):
    bank = Bank()
    page.give(bank=bank)
    await page.run()
    async with uvicorn_serving(page.api) as url, httpx.AsyncClient(base_url=url, timeout=60) as web:

        async def pay(number, cents=5000):
            payment = {"account": "A-7", "cents": cents}
            while True:  # on a slow machine, as the answer asks
                answer = await web.post(f"/invoices/{number}/payout", json=payment)
                if answer.status_code != 503 and "under way" not in answer.text:
                    return answer

        assert (await pay(1)).json() == (await pay(1)).json() == {"receipt": "tr_1"}
        assert (await pay(1, cents=1)).status_code == 422
        bank.loses_replies = True
        for answer in (await pay(2), await pay(2)):
            assert answer.status_code == 202 and "may have been paid" in answer.text
        assert "Log in" in (await web.get("/semel/console/", follow_redirects=True)).text
    assert len(bank.paid) == 2
