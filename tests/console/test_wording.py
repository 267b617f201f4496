"""What the pages and their refusals say must be true."""

import base64
import re
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr

import semel
from semel.web.console import wording
from semel.web.console.totals import totals_of
from tests.console.scene import SALE, Shop
from tests.console.visiting import buttons, operating, text_of


@pytest.mark.parametrize(
    ("seconds", "exact", "measured"),
    [
        (5_400, "1 h 30 min", "1 h 30 min"),
        (90_061.5, "1 d 1 h 1 min 1.5 s", "1 d 1 h"),
        (3_599.9, "59 min 59.9 s", "1 h"),
        (30.0, "30 s", "30 s"),
    ],
)
def test_a_length_of_time(seconds, exact, measured):
    assert (wording.duration(seconds), wording.span(seconds)) == (exact, measured)


def test_a_share_is_not_rounded_to_none_or_all():
    shown = [wording.percent(count / 10_000) for count in (0, 2, 125, 9_998, 10_000)]
    assert shown == ["0.0%", "under 0.1%", "1.2%", "over 99.9%", "100.0%"]


def test_an_amount_keeps_its_digits():
    assert wording.number(9_999_999.25) == "9,999,999.25"
    args = {"order": "7", "user_id": 3, "rush": True, "lines": [{"cents": 10**30}, {"cents": 0.1}]}
    (total,) = totals_of([("pay", {}, args)] * 3)
    assert (total.argument, total.sum) == ("lines.cents", f"{3 * 10**30:,}.3")


def test_a_total_leaves_no_amount_out_in_silence():
    amounts = [{"amount": 5}, {"amount": "9999999.00"}, {"amount": "all of it"}, {"amount": None}]
    (total,) = totals_of(("pay", {}, args) for args in amounts)
    assert (total.sum, total.largest, total.left_out) == ("10,000,004.00", "9,999,999.00", 1)

    class Wire(BaseModel):
        iban: str
        amount: Decimal

    class Voucher(BaseModel):
        code: str

    class Arguments(BaseModel):
        by: Wire | Voucher

    args = {"by": {"iban": "123", "amount": "0.10"}}
    (total,) = totals_of([("pay", Arguments.model_json_schema(), args)] * 2)
    assert (total.argument, total.sum) == ("by.amount", "0.20")


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("\u202e00.0001", r"\u202e00.0001"),  # a browser would draw it as 1000.00
        (["DE89\u200b", "\U000e0041"], r'["DE89\u200b", "\U000e0041"]'),
        ("DE89 ", '"DE89 "'),
        ("שלום\n<b>", "שלום\n<b>"),
    ],
)
def test_nothing_hides_in_a_value(value, shown):
    assert wording.as_text(value) == shown


async def test_a_dialog_shows_a_changed_secret_and_no_approval_that_it_cannot_read(sqlite_url):
    old, new = (base64.urlsafe_b64encode(bytes([n]) * 32).decode() for n in (1, 2))

    async def pay(ctx, cents: int, keys: list[SecretStr]) -> None: ...

    apps = [semel.App("shop", url=sqlite_url, encryption_keys=k) for k in ([old], [new, old])]
    own, theirs = (app.action(approval=True)(pay) for app in apps)
    async with operating(apps[0], work=False) as operator:

        async def review(ask, held, **more):
            seen = {"command": held.id, "version": held.version, **more}
            return await operator.post("/console/review", {"ask": ask, "subjects": [seen]})

        held = await own.once("a").submit(1, [SecretStr("first"), SecretStr("second")])
        answer = await review("correct", held, typed=[[["keys"], "**********\nthird\nfourth"]])
        changes = text_of(answer.json()["subjects"][0]["preview"])
        assert "keys.1 ********** (a new secret) keys.2 (none) (a new secret)" in changes
        assert not re.search("keys.0|first|second|third", changes)

        async with apps[1].open(work=False):  # which has been given a new key sooner
            held = await theirs.once("b").submit(9_999_999, [])
        answer = await review("approve", held)
        assert answer.status_code == 400 and "lacks the key" in answer.text


@pytest.mark.parametrize(
    ("cookie", "shown"),
    [("Asia/Tokyo|540", "09:00:00 JST"), ("No/Where|-90", "22:30:00 UTC-01:30"), ("..|", "00 UTC")],
)
def test_a_zone(cookie, shown):
    assert wording.stamp(0.0, wording.zone(cookie)).endswith(shown)


async def test_a_refusal_says_who_decided_what(sqlite_url):
    shop = Shop(sqlite_url)
    app = shop.app
    async with operating(app) as operator:

        async def refusal(button, **more):
            answer = await operator.press(
                button, f"a{len(await app.list(action='semel.control'))}", **more
            )
            assert answer.status_code == 409, answer.text
            return answer.json()["detail"]

        # A refusal to try again must leave the doubt as it was.
        await shop.checked(doubt := await shop.doubt("cancelled"))
        await app.cancel(doubt.id)
        (absent,) = buttons(await operator.page(f"commands/{doubt.id}"), "absent")
        assert "was cancelled, which is final" in await refusal(absent, retry=True)
        assert (await app.command(doubt.id)).state == "in_doubt"

        (pause,) = buttons(await operator.page("overview?action=refund"), "pause")
        await app.pause("refund", actor="bob")
        assert "it was paused by bob" in await refusal(pause)

        run = await shop.run(SALE, "k", lambda run: "sold_out" in (run["reason"] or ""))
        (cancel,) = buttons(await operator.page(f"runs/{run['id']}"), "cancel-run")
        await operator.press(
            ("runs/" + run["id"] + "/controls", {**cancel[1], "action": "pause"}), "p"
        )
        assert "The last decision: Paused by operator." in await refusal(cancel)
