"""Workflows, schedules, limits, approvals, statements and agents, over plain HTTP."""

import io
import json
import re

import xlsxwriter

from semel.access import tokens
from semel.agents import recent
from semel.operations import trees
from semel.web.console import agents, uploads
from tests.console.scene import MAINTENANCE, SALE, SoldOut
from tests.console.visiting import buttons, operating, text_of, visitor
from tests.console.work import BusyShop
from tests.statements import banks
from tests.support.waiting import eventually, reaches


async def upload(someone, files, **options):
    listed = [{"name": name, "size": len(content)} for name, content in files.items()]
    body = b"".join([json.dumps({**options, "files": listed}).encode(), b"\n", *files.values()])
    headers = {"X-CSRF-Token": someone.csrf}
    return await someone.http.post("/console/statements", content=body, headers=headers)


async def test_each_page_tells_how_its_work_stands_and_keeps_secrets(url):
    shop = BusyShop(url)
    await shop.miss_ticks()
    async with operating(shop.app) as operator:
        paths = await shop.stage_work() | {"needs": "", "overview": "overview", "all": "commands"}
        await shop.checkout.signal("order-88240", "early", {"card": "a-secret-card"}, id="evt_1")
        own = await shop.write_off.once("own", actor="operator").submit("A", 1)
        paths["own"] = f"commands/{own.id}"
        pages = {name: await operator.page(path) for name, path in paths.items()}
        expected = {
            "waiting": ["reserve", "Signal paid", "Times out", "Not received early evt_1"],
            "undone": [
                "It did not finish. Undoing has ended, and did not succeed.",
                *("Undo of reserve", "Undo of charge", "402: the card has expired", "Remember pin"),
                *("print_label label", "Received paid evt_7Hq2 cents 12900 card ********** psp"),
            ],
            "approval": [
                "1 of 2",
                "finance approved The seller is insolvent",
                "1 more person must approve Any operator but on-call, finance",
            ],
            "own": ["You cannot: it was requested or corrected by operator"],
            "schedules": ["Active pay_staff Starts pay_staff 3 ticks started nothing"],
            "schedule": ["and the 2 before it", "Run it now", "team warehouse"],
            "limits": [
                *(
                    "cents Too little left 500,000 each month",
                    "texts Spent for some",
                    "1 command waits for room",
                ),
                *("A-2291 3 of 3 A-1187 1 of 3", "Started in the last 1 h 2 of 30"),
            ],
            "agents": ["chat-4471 close_account, give_credit 1 to approve 1 in doubt 1 succeeded"],
            "conversation": [
                *("Calls 3 1 took effect Replays 2", "Replayed 2 times 4,500 cents"),
                *("Credited 4500 cents to C-18", "cents 6,500 of 20,000"),
            ],
            "needs": ["room in a budget: cents", "started nothing: pay_staff", "its conversation"],
            "overview": ["semel.tool:give_credit", "semel.undo:charge"],
            "all": ["chat-4471/", "402: the card has expired"],
        }
        for name, phrases in expected.items():
            assert [p for p in phrases if p not in text_of(pages[name])] == [], name
        everything = "".join(pages.values())
        assert "a-secret-card" not in everything and "a-remembered-pin" not in everything
        assert not re.search(r'(src|href)="(?![/#])|style=', everything)
        for ask in set(re.findall(r'data-ask="([\w-]+)"', everything)):
            assert f'id="ask-{ask}"' in pages["needs"]
        assert not buttons(pages["undone"], "undo") + buttons(pages["conversation"], "correct")
        async with visitor(operator.server.url, operator.server.tokens["viewer"]) as viewer:
            for path in ("statements", "schedules", paths["waiting"], paths["conversation"]):
                assert not re.search('data-ask|id="upload"', await viewer.page(path))
            assert (await upload(viewer, {"a.csv": b"x"}, action="payout")).status_code == 403
            # A preview would tell whether a guess at a secret changes anything.
            preview = {"ask": "correct", "subjects": []}
            assert (await viewer.post("/console/review", preview)).status_code == 403
            dismissal = {"action": "payout", "digest": "0"}
            assert (await viewer.post("/console/statements/dismiss", dismissal)).status_code == 403

        (route, signal), value = buttons(pages["waiting"], "answer")[0], {"cents": 1, "card": "x"}
        for is_second in (False, True):  # two people answer the wait that both have seen
            sent = await operator.post(f"/api/{route}", {**signal, "value": value})
            assert sent.json()["replayed"] == is_second

        (late,) = buttons(pages["schedule"], "run-late")
        await operator.press(late, "run-it")
        await shop.app.wait(late[1]["command"])
        assert shop.done.count("pay warehouse") == 1
        assert "Run later: Succeeded" in text_of(await operator.page(paths["schedule"]))
        assert "started nothing" not in text_of(await operator.page(""))


async def test_an_answer_goes_to_no_later_wait_and_progress_makes_no_stop_stale(app):
    released = []

    @app.workflow
    async def instalments(ctx) -> None:
        released[:] = []
        while True:
            released.append(await ctx.receive("release", int))

    async with operating(app) as operator:
        workflow = await instalments.once("k").submit()

        async def waiting_page():
            page = await operator.page(f"commands/{workflow.id}")
            return page if buttons(page, "answer") else None

        first = await eventually(waiting_page)
        await instalments.signal("k", "release", 1, id="from-the-bank")
        await eventually(lambda: released)
        second = await eventually(waiting_page)
        for page, status in ((first, 409), (second, 200)):
            ((route, signal),) = buttons(page, "answer")
            sent = await operator.post(f"/api/{route}", {**signal, "value": status})
            assert sent.status_code == status, sent.text
        await eventually(lambda: released == [1, 200])
        unknown = await operator.post(f"/api/{route}", {**signal, "key": "another"})
        assert unknown.status_code == 404

        assert (await operator.press(*buttons(first, "stop"), "stop-it")).status_code == 200
        await reaches(app, "instalments", "k", "cancelled")


async def test_a_report_is_applied_only_as_it_was_seen(url, monkeypatch):
    shop = BusyShop(url)
    async with operating(shop.app) as operator:
        table, options, silent, lost = await shop.statement()
        files = {"june.csv": table}
        for wrong, cause in [
            ({"reference": "Purpose"}, "Purpose"),
            ({"timezone": "Berlin"}, "write it as Europe/Berlin"),
            ({"last": None}, "both the first and the last day"),
            ({"action": "checkout", "columns": ""}, "is a workflow"),
            ({"direction": "credit"}, "leave out --direction"),
        ]:
            refusal = await upload(operator, files, **options | wrong)
            assert refusal.status_code == 400 and cause in text_of(refusal.text)

        seen = (await upload(operator, files, **options)).json()["seen"]
        later = await shop.doubt("invoice-30112")  # which that report did not rule out
        stale = (await upload(operator, files, **options, seen=seen, retry=True)).json()
        assert "Nothing was applied" in stale["html"] and later.key in stale["html"]
        assert len(await shop.app.list(action="payout", state="in_doubt")) == 3
        applied = await upload(operator, files, **options, seen=stale["seen"])
        assert "What was applied" in applied.text
        assert (await shop.app.command(silent.id)).result == "tr_2"
        assert (await shop.app.command(lost.id)).state == "failed" and not shop.effects[lost.key]

        digest = (await shop.app.findings())[0].digest
        page = await operator.page(f"statements?action=payout&digest={digest}")
        assert "june.csv" in page and "<b>Rent" not in page and "<b>Rent" not in stale["html"]
        route, body = buttons(page, "close-finding")[0]
        assert (await operator.post(route, body)).json() == {"dismissed": 2}
        assert [finding.kind for finding in await shop.app.findings()] == ["differs"]

        with xlsxwriter.Workbook(workbook := io.BytesIO()) as book:
            book.add_worksheet().write_column(0, 0, ["reference", silent.token])
        bank = banks.camt(banks.statement(banks.entry("4.90", banks.transfer("Fee"))))
        both = {"a.xlsx": workbook.getvalue(), "b.xml": bank.encode()}
        report = text_of((await upload(operator, both, action="payout")).json()["html"])
        assert "a.xlsx, b.xml , 2 lines" in report and "1 agreed" in report
        monkeypatch.setattr(uploads, "MOST_BYTES", 100)
        assert (await upload(operator, files, **options)).status_code == 413


async def test_large_trees_and_many_conversations_are_shown_in_part(app, monkeypatch):
    monkeypatch.setattr(trees, "MOST_OF_ONE", 3)
    monkeypatch.setattr(agents, "PAGE_ROWS", 2)
    monkeypatch.setattr(recent, "_CALLS_SEARCHED", 3)
    guard = app.tools()

    @app.action
    async def step(ctx, number: int) -> None:
        if number == 0:
            raise TimeoutError

    @app.workflow
    async def wide(ctx) -> None:
        await app.submit_many(step, {f"step-{n}": {"number": n} for n in range(6)})
        await ctx.receive("never", timeout="0.01s")
        await ctx.sleep("a/long one", "1d")

    async def ping(number: int) -> None: ...

    async def pong(number: int) -> None: ...

    async with operating(app) as operator:
        workflow = await wide.once("w").submit()
        await reaches(app, "step", "step-0", "in_doubt")

        async def asleep():
            page = text_of(await operator.page(f"commands/{workflow.id}"))
            return (
                page
                if " Sleeping " in page.partition("Steps")[2].partition("Timeline")[0]
                else None
            )

        page = await eventually(asleep)
        assert "step-0" in page and len(set(re.findall(r"step-\d", page))) == 3
        assert "Not all of its steps" in page and "Timed out" in page and "Sleep a/long one" in page

        for number, conversation in enumerate("abacccccdea"):
            tool = pong if conversation == "b" else ping
            await guard.call(tool, {"number": number}, conversation=conversation, history=[])
        listed, path = [], "agents"
        while path:
            page = await operator.page(path)
            listed += re.findall(r'id="conversation-(\w)"', page)
            path = next(iter(re.findall(r'/console/(agents\?cursor=\d+)"', page)), None)
        assert listed == list("aedcb")
        assert "No conversation with" in await operator.page("agents?conversation=x", 404)


async def test_a_plans_schedule_and_one_without_a_worker_and_an_erased_workflow(sqlite_url):
    shop = BusyShop(sqlite_url)
    nightly = f"{MAINTENANCE}schedule: {{cron: '0 {shop.hour} * * *'}}"
    async with operating(shop.app) as operator:
        await shop.run(SALE, "sale", lambda run: "sold_out" in (run["reason"] or ""))
        await shop.app.emit("sold_out", SoldOut(item="lamp"), key="1")
        await shop.run(SALE, "sale", lambda run: run["endedAt"])
        for own in await shop.app.list(action="semel.plan"):  # whose waits are not a user's
            assert "Steps" in await operator.page(f"commands/{own.id}")
        await shop.app.plans.publish(nightly)
        assert "Starts the plan maintenance" in text_of(await operator.page("schedules"))
        shop.set_back("plan:maintenance", "active")
        await shop.app.plans.publish(nightly.replace("'0 ", "'5 "))
        page = await operator.page("schedules?name=plan:maintenance")
        assert not buttons(page, "remove")
        (late,) = buttons(page, "run-late")
        assert (await operator.press(late, "late")).status_code == 200
        await eventually(lambda: shop.app.plans.runs(plan="maintenance"))

        workflow = await shop.checkout.once("k", subject="ann").submit("1")
        await shop.checkout.signal("k", "paid", {"cents": 12_345, "card": "x"})
        await shop.app.wait(workflow.id)
        await shop.app.erase("ann")
        page = await operator.page(f"commands/{workflow.id}")
        assert (
            "They were erased" in page
            and "cents" not in text_of(page)
            and "Not received" not in page
        )
        assert not buttons(page, "undo")
        for name in tokens.ROLES:  # the next server makes its own
            await tokens.revoke(operator.server.engine, name)
    async with operating(shop.app, work=False) as operator:
        ((route, _),) = buttons(await operator.page("schedules"), "remove")
        await operator.http.delete(f"/api/{route}", headers={"X-CSRF-Token": operator.csrf})
        assert "pay_staff" not in await operator.page("schedules")
