import asyncio
import contextlib
from datetime import datetime

import pytest
from pydantic import SecretStr

import semel
from semel import Line
from semel.operations import doctor, restoring
from semel.statements import applying, references
from tests.statements.conftest import DAY, HOUR, Payouts
from tests.support.waiting import reaches


def keys(report):
    lists = {name: getattr(report, name) for name, count in report.counts.items() if count}
    return {name: [item.key or item.reference for item in items] for name, items in lists.items()}


async def everything(app):
    return [(c.id, c.version) for c in await app.list()], await app.findings()


async def test_each_row_of_the_table(payouts):
    async with payouts.open() as p:
        await p.pay(
            "ok", "gone", "double", "other", "silent", "silent2", "lost", "closed", "closed2"
        )
        ok, _, double, other, silent, silent2 = p.paid
        other.fields["cents"] = silent2.fields["cents"] = 999
        ruled_out = Line((await p.get("closed")).token, "late")
        lines = [ok, double, double, other, silent, silent2, ruled_out, Line("Rent")]
        await p.clock.advance("2d")
        await p.pay("lost2")
        before = await everything(p.app)

        report = await p.settle(lines, after=HOUR)
        assert keys(report) == (expected := {
            "happened": ["silent"], "did_not_happen": ["lost"], "undecided": ["lost2"],
            "agreed": ["ok"], "missing": ["gone"], "contradicted": ["closed"],
            "twice": ["double"], "differs": ["other", "silent2"], "unknown": ["Rent"],
        })  # fmt: skip
        assert report.differs[0].reason == "cents is 999 on the statement, and 100 in the ledger."
        assert report.twice[0].places == "line 2, line 3"
        assert (report.applied, await everything(p.app)) == (False, before)

        options = {"covers": (p.start, p.clock.now), "apply": True, "name": "june", "actor": "ann"}
        report = await p.settle(lines, after=HOUR, **options)
        assert (keys(report), report.applied) == (expected, True)
        assert await p.payout.once("silent").run("silent", 100) == "tr_silent"
        states = {key: (await p.get(key)).state for key in ("lost", "lost2", "silent2", "closed")}
        assert list(states.values()) == ["failed", "in_doubt", "in_doubt", "succeeded"]
        assert (await p.get("closed")).conflict
        for key in ("silent", "lost", "closed"):
            told = [
                line for line in (await p.get(key)).history if report.digest in (line.text or "")
            ]
            assert told[0].actor == "ann" and "june" in told[0].text
        assert sorted((f.kind, f.key or "") for f in await p.app.findings()) == [
            ("differs", "other"), ("differs", "silent2"), ("missing", "gone"),
            ("twice", "double"), ("unknown", ""),
        ]  # fmt: skip

        dismissed = await p.app.dismiss((await p.app.findings(kind="missing"))[0].id, actor="bo")
        await p.app.resolve((await p.get("closed")).id, semel.Happened())
        after = await everything(p.app)
        await p.settle(lines, **options)
        assert (await everything(p.app), dismissed.dismissed_by, len(after[1])) == (after, "bo", 4)
        assert len(p.paid) == 6


async def test_a_retry_pays_once_however_often_the_statement_is_applied(payouts):
    async with payouts.open() as p:
        await p.pay("ok", "lost")
        await p.clock.advance("2d")
        lines, options = list(p.paid), {"covers": (p.start, p.clock.now), "apply": True}
        for _ in range(3):
            await p.settle(lines, retry=True, **options)
        assert ((await p.get("lost")).state, len(p.paid)) == ("succeeded", 2)
        assert await p.app.findings() == []

        # The bank had booked the first attempt after all.
        report = await p.settle(p.paid, **options)
        assert keys(report) == {"agreed": ["ok"], "twice": ["lost"]}


async def test_absence_counts_only_where_the_whole_window_is_covered(payouts):
    async with payouts.open() as p:
        began = p.clock.now
        await p.pay("lost")
        await p.clock.advance("3d")
        for covers, lag, kind in [
            (None, "1d", "undecided"),
            ((began + HOUR, began + 3 * DAY), "1d", "undecided"),
            ((began, began + 23 * HOUR), "1d", "undecided"),
            ((began, began + 23 * HOUR), "2h", "did_not_happen"),
            ((began, began + DAY), "1d", "did_not_happen"),
        ]:
            assert keys(await p.payout.settle([], covers=covers, lag=lag)) == {kind: ["lost"]}


async def test_a_statement_tells_nothing_of_the_time_after_it_was_first_applied(payouts):
    async with payouts.open() as p:
        await p.pay("lost")
        covers = (p.start, p.start + 3 * DAY)
        for wait in (HOUR, 9 * DAY):
            report = await p.settle([], after=wait, covers=covers, apply=True, retry=True)
            assert "can tell nothing of the time after" in report.undecided[0].reason
        assert p.paid == []


async def test_a_part_of_a_statement_confirms_but_rules_nothing_out(payouts):
    async with payouts.open() as p:
        await p.pay("ok", "silent", "ok2", "ok3", "silent2")
        assert keys(await p.settle(p.paid[:2], apply=True, retry=True)) == {
            "happened": ["silent"], "undecided": ["silent2"],
            "agreed": ["ok"], "missing": ["ok2", "ok3"],
        }  # fmt: skip
        await p.app.drain()
        assert len(p.paid) == 5


async def test_the_wrong_file_settles_nothing(payouts):
    async with payouts.open() as p:
        await p.pay("ok", "silent")
        before = await everything(p.app)
        for lines in ([], [Line("f" * 32)], p.paid[1:]):
            report = await p.settle(lines, apply=True, retry=True)
            assert "looks like the wrong file" in report.warning
            assert (report.applied, keys(report)["undecided"]) == (False, ["silent"])
        assert await everything(p.app) == before


@pytest.mark.parametrize(
    "changed",
    [
        lambda token: token.upper(),
        lambda token: f"REF{token}Dec 2026",
        lambda token: f"EREF+{token[:22]}\r\n{token[22:]} SVWZ+Payout",
        lambda token: "-".join(token[n : n + 4] for n in range(0, 32, 4)),
    ],
)
def test_a_token_is_found_however_the_bank_writes_it(changed):
    token = "0123456789abcdef" + "fedcba9876543210"
    assert token in references.candidates(changed(token))


async def test_a_damaged_token_keeps_its_doubt_from_being_ruled_out(payouts):
    async with payouts.open() as p:
        await p.pay("ok", "silent")
        cut = Line(p.paid[1].reference[:27])
        report = await p.settle([p.paid[0], cut], apply=True, retry=True)
        assert keys(report) == {
            "undecided": ["silent"],
            "agreed": ["ok"],
            "unknown": [cut.reference],
        }
        await p.app.drain()
        assert len(p.paid) == 2


async def test_a_token_from_before_a_correction(payouts):
    async with payouts.open() as p:
        refused = await p.pay("closed")
        await p.app.retry(refused.id, args={"cents": 5})
        await p.app.drain()
        old = Line(refused.token, cents=100)
        assert keys(await p.settle([old, *p.paid])) == {"twice": ["closed"]}
        covers = (p.start, p.clock.now)
        assert keys(await p.settle([old], covers=covers, apply=True)) == {
            "contradicted": ["closed"]
        }
        assert (await p.get("closed")).conflict
        await p.app.resolve(refused.id, semel.Happened())
        await p.settle([old], covers=covers, apply=True)
        assert not (await p.get("closed")).conflict
        assert [c.key for c in await p.app.list(token=refused.token.upper())] == ["closed"]


async def test_a_command_that_waits_does_not_run_once_the_statement_has_it(payouts):
    async with payouts.open() as p:
        same, other = [await p.payout.once(k, delay="9d").submit("a", 100) for k in "ab"]
        lines = [Line(same.token, cents=100), Line(other.token, cents=1)]
        assert keys(await p.settle(lines, apply=True)) == {"contradicted": ["a"], "differs": ["b"]}
        await p.clock.advance("9d")
        assert (p.paid, [(await p.get(key)).conflict for key in "ab"]) == ([], [True, True])


async def test_a_workflow_goes_on_from_its_settled_steps(payouts):
    @payouts.app.workflow
    async def order(ctx, account: str) -> str:
        return await payouts.payout.once(account).run(account, 100)

    async with payouts.open() as p:
        for account in ("silent", "lost"):
            await order.once(account).submit(account)
        await p.app.drain()
        await p.settle([Line(p.paid[0].reference)], apply=True, retry=True)
        await p.app.drain()
        assert await order.once("lost").run("lost") == "tr_lost"
        assert (await p.app.get(order, "silent")).state == "pending"  # it has no result yet
        await p.settle(apply=True)
        assert await order.once("silent").run("silent") == "tr_silent"
        assert len(p.paid) == 2
        with pytest.raises(semel.InvalidInput, match="is a workflow"):
            await order.settle([])


async def test_a_cancelled_doubt_is_settled_but_not_retried(payouts):
    async with payouts.open() as p:
        await p.app.cancel((await p.pay("lost2", "lost")).id)
        report = await p.settle(apply=True, retry=True)
        await p.app.drain()
        assert [item.reason and item.reason[:18] for item in report.did_not_happen] == [
            None,
            "It was not retried",
        ]
        assert ((await p.get("lost")).state, len(p.paid)) == ("cancelled", 1)


async def test_what_changes_after_the_report_is_judged_again(payouts, monkeypatch):
    run = applying.Application.run

    async def after_a_forced_retry(application):
        doubt = await payouts.get("lost")
        await payouts.app.retry(doubt.id, force=True, version=doubt.version)
        await payouts.app.drain()
        await run(application)

    monkeypatch.setattr(applying.Application, "run", after_a_forced_retry)
    async with payouts.open() as p:
        await p.pay("lost")
        assert keys(await p.settle([], apply=True, retry=True)) == {}
        await p.app.drain()
        assert ((await p.get("lost")).state, len(p.paid)) == ("succeeded", 1)


async def test_after_a_restore_a_later_token_is_found(payouts):
    from semel.core.identity import token

    async with payouts.open() as p:
        await p.payout.once("a", delay="9d").submit("a", 100)
        await restoring.mark_restored(p.app._binding.current(), "ann")
        later = token("shop", "payout", "a", 2)
        assert keys(await p.settle([Line(later, "tr")], apply=True)) == {"happened": ["a"]}
        assert ((await p.get("a")).token, (await p.get("a")).conflict) == (later, False)


async def test_a_renamed_action_is_settled_under_its_old_tokens(url):
    async with Payouts(url).open() as p:
        await p.pay("silent")
    app = semel.App("shop", url=url)

    @app.action(renamed_from="payout")
    async def transfer(ctx, account: str, cents: int) -> str: ...

    async with app.open(work=False):
        await transfer.settle([*p.paid, Line("Rent")], apply=True)
        assert (await app.get(transfer, "silent")).result == "tr_silent"
        assert [finding.action for finding in await app.findings(action=transfer)] == ["transfer"]
        found = (await doctor.examine(app._binding.current())).findings
        assert any("shop/transfer unknown (1)" in finding.text for finding in found)


async def test_an_erased_command_is_still_missed(payouts):
    async with payouts.open() as p:
        await p.pay("a")
        await p.payout.once("b", subject="seller-7").run("b", 100)
        await p.app.erase("seller-7")
        assert keys(await p.settle(p.paid[:1])) == {"agreed": ["a"], "missing": ["b"]}


async def test_fields_are_compared_as_banks_write_them_and_secrets_are_not_shown(payouts):
    async with payouts.open() as p:
        await p.payout.once("k").run("zoë's de89 3704", 100, SecretStr("1234"))
        token = p.paid[0].reference
        same = Line(token, account="ZOE\u0308\u2019S DE893704", cents="100.00", pin="1234")
        assert keys(await p.settle([same])) == {"agreed": ["k"]}
        report = await p.settle([Line(token, pin=SecretStr("9876"), cents=None)], apply=True)
        assert report.differs[0].reason == "pin differs."
        assert "9876" not in repr(await p.app.findings())
        assert keys(await p.settle([Line(token, cents=True)])) == {"differs": ["k"]}


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ([Line("a"), Line("b", cent=1)], {}, "line 2: payout has no argument 'cent'; did you mean"),
        ([Line(5)], {}, "line 1: a reference is text, not int"),
        ([Line("a" * 10_001)], {}, "line 1: its reference is over 10,000 characters"),
        ([Line("a", cents=object())], {}, "line 1: cents is a object, which cannot be compared"),
        (["a"], {}, "line 1 is a str, not a semel.Line"),
        ("june.csv", {}, "to read a file, use `semel settle`"),
        ([], {"covers": (datetime(2026, 1, 1), datetime(2026, 1, 2))}, "that have a time zone"),
        ([], {"retry": True}, "no effect without apply"),
        ([], {"apply": "no"}, "apply must be true or false"),
    ],
)
async def test_bad_input(sqlite_url, lines, options, message):
    async with Payouts(sqlite_url).open() as p:
        with pytest.raises(semel.InvalidInput, match=message):
            await p.payout.settle(lines, **options)


async def test_a_long_statement_from_an_async_source_beside_a_running_handler(app):
    tokens, release = [], asyncio.Event()

    @app.action
    async def pay(ctx, cents: int) -> None:
        tokens.append(ctx.token)
        if ctx.key == "slow":
            await release.wait()

    async def lines():
        for token in tokens:
            yield Line(token, cents=1)

    async with app:
        await app.submit_many(pay, [(str(n), {"cents": 1}) for n in range(600)])
        await app.drain()
        await pay.once("slow").submit(1)
        await reaches(app, pay, "slow", "running")
        while len(tokens) < 601:
            await asyncio.sleep(0)
        report = await pay.settle(lines(), apply=True)
        release.set()
        assert (len(report.agreed), keys(report)["undecided"]) == (600, ["slow"])
        assert (report.agreed[-1].key, [i.key for i in report.agreed[1:3]]) == ("599", ["1", "2"])


def test_from_plain_code(url):
    p = Payouts(url)
    with p.app.open(url=url):
        with contextlib.suppress(semel.InDoubt):
            p.payout.once("k").run_sync("silent", 1)
        assert keys(p.payout.settle_sync([*p.paid, Line("Rent")], apply=True))["happened"] == ["k"]
        assert p.app.sync.dismiss(p.app.sync.findings()[0].id).kind == "unknown"


async def test_commands_are_listed_by_time_and_token(payouts):
    async with payouts.open() as p:
        first = await p.pay("a")
        await p.clock.advance("1h")
        second = await p.pay("b")

        async def listed(**filters):
            return [command.key for command in await p.app.list(**filters)]

        assert await listed(since=second.created_at) == ["b"]
        assert await listed(since=first.created_at, until=second.created_at) == ["a"]
        assert await listed(token=first.token) == ["a"]
        assert await listed(token=first.token, state="failed") == await listed(token="0" * 32) == []
        with pytest.raises(semel.InvalidInput, match="32 hex digits"):
            await listed(token="abc")
        with pytest.raises(
            semel.InvalidInput, match="since must be a datetime that has a time zone"
        ):
            await listed(since=datetime(2026, 1, 1))
