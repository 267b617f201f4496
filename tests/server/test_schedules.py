import asyncio

import semel


async def test_the_client_lists_and_holds_a_schedule(api, shop):
    shop.app.schedule("payout", "0 0 1 1 *", name="pay/eu", args={"account": "a", "cents": 5})
    with semel.Client(api.url, token=api.tokens["operator"]) as client:
        assert await shop.app.schedules() == await client.schedules() != []
        held = await asyncio.to_thread(client.sync.hold_schedule, "pay/eu", note="audit")
        assert (held["state"], held["nextFireTime"]) == ("held", None)
        assert (await client.hold_schedule("pay/eu", False))["state"] == "active"
