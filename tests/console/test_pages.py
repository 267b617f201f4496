import re

import semel
from tests.console.scene import MAINTENANCE, SALE, Shop
from tests.console.visiting import buttons, operating, text_of, visitor
from tests.support.waiting import eventually, reaches


async def test_every_page_tells_of_the_trouble_and_keeps_secrets(url):
    shop = Shop(url)
    async with operating(shop.app) as operator:
        paths = await shop.stage_everything()
        await shop.add_peer("standby-1", operator.server.url)
        paths["secret"] = f"commands/{(await shop.app.get('send_receipt', 'order-88300')).id}"
        pages = {name: await operator.page(path) for name, path in paths.items()}
        doubt = await shop.app.get("payout", "invoice-20417")
        expected = {
            "needs": [
                "2 In doubt 1 Conflicts 1 Approvals 1 Dead letters 1 Paused runs"
                " 1 Paused actions 1 Blocked lanes 1 Failed reverts",
                *(doubt.token, "no answer within 15 s", "seller/A-2291 2 waiting behind"),
                "In doubt payout invoice-20417 account A-2291 cents 182450 TimeoutError: POST",
                *("No customer has", "price list is locked", "has an outage", "423 Locked"),
            ],
            "overview": ["In doubt 2", "Backlog 14", "2 queued in lanes"],
            "command": ["Attempt 1 did nothing", "Attempt 2 ended with no answer", doubt.token],
            "workflow": [
                "Steps",
                "book_courier courier",
                "fulfil/order-88213/courier",
                "Pass 1 began",
            ],
            "secret": ["api_key **********", "Its action is paused."],
            "plan": ["Can be undone", "Notifies Cannot be undone"],
            "run": ["Orphaned", "In force", "emails 1,250 of 2,000", "Phase switch began."],
            "ended-run": ["Reverted", "Its teardown is stuck.", "Revert failed", "Revert again"],
            "editor": ["Passes", "Home page Basket Checkout"],
            "workers": ["Active", "Serves this console", "Drain"],
            "inbox": ["billing Stripe POST /inbox/billing", "Up to date standby-1"],
        }
        for name, phrases in expected.items():
            assert [p for p in phrases if p not in text_of(pages[name])] == [], name
        for page in pages.values():
            assert "a-secret-of-the-shop" not in page and "a-signing-secret" not in page
            assert not re.search(r'(src|href)="(?![/#])|style=|<script(?![^>]* src=)', page)

        async def census():
            return "Lanes held up by a doubt" in await operator.page("doctor")

        await eventually(census)
        async with visitor(operator.server.url, operator.server.tokens["viewer"]) as viewer:
            for path in paths.values():
                assert "data-ask" not in await viewer.page(path)
            pressed = re.findall(r'data-ask="([\w-]+)"', "".join(pages.values()))
            assert len(set(pressed)) > 15
            for ask in set(pressed):
                assert f'id="ask-{ask}"' in pages["needs"]
                button = buttons("".join(pages.values()), ask)[0]
                assert (await viewer.press(button, "by-a-viewer")).status_code == 403
            assert not await shop.app.list(action="semel.control")


async def test_an_empty_ledger_says_what_to_do_next(app):
    async with operating(app, work=False) as operator:
        for path, advice in {
            "": "Nothing needs you",
            "overview": "semel call",
            "commands": "No commands yet",
            "plans": "Open the editor",
            "resources": "ctx.track",
            "editor": "add a step",
            "workers": "semel worker APP",
            "inbox": "@app.inbox",
        }.items():
            assert advice in text_of(await operator.page(path))


async def test_a_bad_address_gets_a_page_that_names_the_cause(app):
    async with operating(app, work=False) as operator:
        for path, status, cause in [
            ("nowhere", 404, "no such page"),
            ("commands/x%00", 404, "no command with the id"),
            ("runs/x%00", 404, "no run with the id"),
            ("plans/x", 404, "no published plan"),
            ("editor?plan=x", 404, "no published plan"),
            ("?kind=x", 404, "no kind"),
            ("overview?window=1y", 404, "no window"),
            ("commands?state=x", 400, "must be one of"),
            ("commands?key=%00", 400, "NUL"),
            ("commands?cursor=" + "9" * 30, 400, "whole number"),
            ("commands?kept=1.x", 400, "whole numbers"),
            ("resources?state=x", 400, "no state of a resource"),
        ]:
            assert cause in text_of(await operator.page(path, status)), path


async def test_each_control_acts_once_and_refuses_a_stale_page(url):
    shop = Shop(url)
    async with operating(shop.app) as operator:

        async def press(path, ask, *, then=(409,)):
            """Twice under one actionId, and then as somebody else with the same old page."""
            (button,) = [
                b for b in buttons(await operator.page(path), ask) if "deploys" not in str(b)
            ][:1]
            first = await operator.press(button, f"{ask}-1")
            again = await operator.press(button, f"{ask}-1")
            assert (first.status_code, first.content) == (200, again.content), first.text
            assert again.headers["Idempotent-Replayed"] == "true"
            if then:
                assert (await operator.press(button, f"{ask}-2")).status_code in then
            return first.json()

        await press("overview?action=payout", "pause")
        waiting = await shop.payout.once("k").submit("A", 1)
        assert "Its action is paused" in await operator.page(f"commands/{waiting.id}")
        await press("", "resume")
        await reaches(shop.app, "payout", "k", "succeeded")

        await shop.app.plans.publish(SALE)
        await press("plans/friday-sale", "hold")
        await press("plans/friday-sale", "release")
        started = await press("plans/friday-sale", "start", then=())
        assert [run["id"] for run in await shop.app.plans.runs()] == [started["run"]]
        (start,) = buttons(await operator.page("plans/friday-sale"), "start")
        await shop.app.plans.publish(SALE.replace("3200", "3300"))
        assert (await operator.press(start, "late")).json()["type"].endswith(":stale")

        await shop.stuck_run()
        shop.stuck_pages.clear()
        await press("", "revert")
        await eventually(lambda: "Checkout is closed" not in shop.banners.values())

        await shop.conflict("twice")
        await press("", "acknowledge")
        await shop.app.drain()
        assert "Nothing needs you" in await operator.page("")
        await press("workers", "drain")
        await eventually(lambda: not operator.server.engine.worker.accepting)


async def test_a_dismissed_letter_stays_failed_and_comes_back_if_a_retry_fails(url):
    shop = Shop(url)
    async with operating(shop.app) as operator:
        letter = await shop.message("evt_1", "no such customer")
        (dismiss,) = buttons(await operator.page(""), "dismiss")
        assert (await operator.press(dismiss, "a")).json()["state"] == "failed"
        assert "Nothing needs you" in await operator.page("")

        shop.faults["evt_1"] = [semel.Refused("still none")]
        (retry,) = buttons(await operator.page(f"commands/{letter.id}"), "retry")
        await operator.press(retry, "b")
        await reaches(shop.app, "inbox:billing", "evt_1", "failed")
        assert "still none" in await operator.page("")

        doubt = await shop.doubt("k")
        refused = await operator.press(dismiss, "c", command=doubt.id, stateVersion=None)
        assert refused.status_code == 409


async def test_only_what_asks_for_attention_is_listed_and_all_of_it_can_be_reached(app):
    @app.action(doubt="ignore")
    async def cheap(ctx) -> None:
        raise TimeoutError

    @app.action(approval=True)
    async def refund(ctx) -> None: ...

    @app.workflow
    async def order(ctx) -> None:
        await refund.once(ctx.child_key("refund")).run()

    async with operating(app) as operator:
        await cheap.once("ignored").submit()
        await reaches(app, "cheap", "ignored", "in_doubt")
        assert "Nothing needs you" in await operator.page("")
        for key in "ab":
            await order.once(key, lane="customer-1").submit()

        async def lane_is_listed():
            return "customer-1 1 waiting behind" in text_of(await operator.page("?kind=lanes"))

        await eventually(lane_is_listed)
        for number in range(101):
            await refund.once(f"r{number}").submit()
        assert "Show more of the 102" in await operator.page("")
        first = await operator.page("?kind=approvals")
        onward = re.search(r"/console/(\?kind=approvals)&amp;(after=\d+)", first)
        pages = first + await operator.page("&".join(onward.groups()))
        assert len({body["command"] for _, body in buttons(pages, "approve")}) == 102


async def test_publishing_never_overwrites_a_version_that_its_author_did_not_see(url):
    shop = Shop(url)
    async with operating(shop.app, work=False) as operator:

        async def publish(action_id, source, version, target="maintenance"):
            body = {"action": "publish", "target": target, "source": source}
            return await operator.press(("controls", body), action_id, stateVersion=version)

        assert (await publish("a", MAINTENANCE, 0)).json()["stateVersion"] == 1
        edited = MAINTENANCE.replace("six", "seven")
        assert (await publish("b", edited, 0)).status_code == 409
        assert (await publish("c", edited, 1, "another")).status_code == 400
        assert (await publish("d", edited, 1)).json()["stateVersion"] == 2
        del shop.pages["checkout"]  # it would not pass now, but it was answered
        assert (await publish("d", edited, 1)).json()["stateVersion"] == 2
        assert "no option" in (await publish("e", edited, 2)).json()["detail"]
