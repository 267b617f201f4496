"""Approval by several people, of exact arguments."""

import pytest
from pydantic import BaseModel, SecretStr

import semel
from tests.support.waiting import eventually, reaches
from tests.undo.shop import on_sqlite

LARGE = semel.Approval(when=lambda cents: cents > 5_000, people=2)


class Bank:
    """A stand-in, which refuses the account "closed"."""

    def __init__(self, app, **options):
        self.paid = []

        @app.action(**options)
        async def pay(ctx, account: str, cents: int) -> None:
            if account == "closed":
                raise semel.Refused("closed")
            self.paid.append(cents)

        self.pay = pay


async def test_it_takes_that_many_different_people_and_not_the_requester(app):
    bank = Bank(app, approval=LARGE)
    async with app:
        await bank.pay.once("small").run("A", 5_000)
        assert (await app.get(bank.pay, "small")).approvals is None
        held = await bank.pay.once("large", actor="ann").submit("A", 5_001)
        assert (held.state, held.approvals) == ("held", ((), 2))
        assert (await app.approve(held.id, actor="bob")).approvals == (("bob",), 1)
        for actor, cause in (
            (None, "named people"),
            (" ", "named people"),
            ("cli:Ann", "requested or corrected by"),
            ("BOB ", "already"),
        ):
            with pytest.raises(semel.Error, match=cause):
                await app.approve(held.id, actor=actor)
        await app.drain()
        assert bank.paid == [5_000]
        await app.approve(held.id, actor="cy")
        assert (await app.wait(held.id)).approvals == (("bob", "cy"), 0)
    assert bank.paid == [5_000, 5_001]


@on_sqlite
async def test_each_of_many_commands_is_judged_by_its_own_arguments(app):
    bank = Bank(app, approval=LARGE)
    async with app:
        items = {str(cents): {"account": "A", "cents": cents} for cents in (1, 9_000, 2)}
        states = [command.state for command in await app.submit_many(bank.pay, items)]
        await app.drain()
    assert states == ["pending", "held", "pending"] and sorted(bank.paid) == [1, 2]


@on_sqlite
async def test_a_correction_drops_the_approvals_and_fires_held_again(app):
    bank, heard = Bank(app, approval=LARGE), []

    @bank.pay.on("held")
    async def ask(ctx, command) -> None:
        heard.append(command.version)

    async with app:
        held = await bank.pay.once("k", actor="ann").submit("A", 6_000)
        await app.approve(held.id, actor="bob")
        corrected = await app.retry(held.id, args={"cents": 7_000}, actor="cy")
        assert (corrected.state, corrected.approvals) == ("held", ((), 2))
        assert ("corrected", "cy", "cents from 6000 to 7000") in [
            (line.event, line.actor, line.text) for line in corrected.history
        ]
        with pytest.raises(semel.Error, match="corrected by cy"):
            await app.approve(held.id, actor="cy")
        await app.drain()
        assert sorted(heard) == [held.version, corrected.version]
        await app.retry(held.id, args={"cents": 70})
        await app.wait(held.id)
    assert bank.paid == [70]


@on_sqlite
async def test_a_correction_without_the_code_cannot_slip_under_when(app, url, cli):
    bank = Bank(app, approval=LARGE)
    async with app:
        failed = await app.wait((await bank.pay.once("k").submit("closed", 1)).id)
        said = await cli("retry", failed.id, "--set", "account=A", "--set", "cents=9000", url=url)
        assert "2 people other than its requester must approve" in said.output
        said = await cli("approve", failed.id, "--actor", "bob", url=url)
        assert "Approved by bob; 1 more person must" in said.output
        (shown,) = (await cli("show", failed.id, "--json", url=url)).lines
        await app.drain()
    assert shown["approvals"] == {"by": ["bob"], "missing": 1} and not bank.paid


@pytest.mark.parametrize(
    ("approval", "cents", "people"), [(True, 1, 1), (LARGE, 1, 2), (LARGE, 9_000, 2)]
)
async def test_a_corrected_step_does_not_pay_past_its_workflows_approval(
    app, url, cli, approval, cents, people
):
    bank = Bank(app)

    @app.workflow
    async def inner(ctx, cents: int) -> None:
        await bank.pay.once("step").run("closed", cents)

    @app.workflow(approval=approval)
    async def payroll(ctx, cents: int) -> None:
        await inner.once("inner").run(cents)

    async with app:
        top = await payroll.once("k", actor="ann").submit(cents)
        for name in ("bob", "cy")[: top.approvals.missing if top.approvals else 0]:
            await app.approve(top.id, actor=name)
        await reaches(app, payroll, "k", "failed")
        step = await app.get(bank.pay, "step")
        await cli("retry", step.id, "--set", "account=A", "--set", "cents=25000000", url=url)
        await app.drain()
        assert (await app.command(step.id)).approvals == ((), people) and not bank.paid
        with pytest.raises(semel.Error, match=step.id):
            await app.approve(top.id, actor="bob")
        for name in ("bob", "cy")[:people]:
            await app.approve(step.id, actor=name)
        assert (await app.wait(top.id)).state == "succeeded"
    assert bank.paid == [25_000_000]


@on_sqlite
async def test_whoever_corrects_a_workflow_cannot_approve_its_steps(app):
    bank = Bank(app, approval=semel.Approval())

    @app.workflow
    async def order(ctx, cents: int) -> None:
        await bank.pay.once("step").run("A", cents)

    async with app:
        top = await order.once("k", actor="ann").submit(1)
        await reaches(app, order, "k", "pending")
        step = await reaches(app, bank.pay, "step", "held")
        await app.drain()
        await app.retry(top.id, args={"cents": 2}, actor="bob")

        async def is_corrected():
            return (await app.command(step.id)).args["cents"] == 2

        await eventually(is_corrected)
        for name in ("ann", "bob"):
            with pytest.raises(semel.Error, match="someone else"):
                await app.approve(step.id, actor=name)
        await app.approve(step.id, actor="cy")
        await app.wait(top.id)
    assert bank.paid == [2]


async def test_a_deploy_that_asks_for_more_binds_what_has_not_begun(url):
    old, new = semel.App("shop", url=url), semel.App("shop", url=url)
    before, after = Bank(old, approval=True), Bank(new, approval=LARGE)
    async with old.open(work=False):
        held = await before.pay.once("k", actor="ann").submit("A", 9_000)
        assert (await old.approve(held.id, actor="ann")).state == "pending"
    async with new:
        assert (await reaches(new, after.pay, "k", "held")).approvals == ((), 2)
    assert not after.paid


@on_sqlite
async def test_a_when_that_raises_holds_the_command(app):
    bank = Bank(app, approval=semel.Approval(when=lambda cents: 1 / cents))
    async with app:
        assert (await bank.pay.once("k").submit("A", 0)).state == "held"


class Card(BaseModel):
    number: SecretStr
    holder: str


@pytest.mark.parametrize("with_code", [True, False])
@on_sqlite
async def test_the_history_of_a_correction_masks_secrets_and_is_pruned(app, url, cli, with_code):
    @app.action
    async def charge(ctx, card: Card) -> None:
        raise semel.Refused("no")

    async with app, semel.App("shop", url=url).open(work=False) as tool:
        card = Card(number=SecretStr("4111"), holder="Ann")
        failed = await app.wait((await charge.once("k").submit(card)).id)
        change = {"card": {"number": "5500", "holder": "Bob"}}
        await (app if with_code else tool).retry(failed.id, args=change)
        (line,) = [e for e in (await app.wait(failed.id)).history if e.event == "corrected"]
        assert line.text == (
            'card.number from "**********" to "**********"; card.holder from "Ann" to "Bob"'
        )
        await cli("prune", "--older-than", "0", url=url)
        assert "Bob" not in str((await app.command(failed.id)).history)


@pytest.mark.parametrize(
    ("approval", "cause"),
    [
        (lambda: 2, r"write semel.Approval\(people=2\)"),
        (lambda: lambda cents: True, r"write semel.Approval\(when="),
        (lambda: "yes", "must be True, False or"),
        (lambda: semel.Approval, "must be True, False or"),
        (lambda: semel.Approval(people=0), "people must be a whole number"),
        (lambda: semel.Approval(people=True), "people must be a whole number"),
        (lambda: semel.Approval(when=True), "must be a plain function"),
        (lambda: semel.Approval(when=lambda cent: True), "did you mean 'cents'"),
    ],
)
def test_an_approval_of_the_wrong_kind_is_refused(approval, cause):
    with pytest.raises(semel.InvalidInput, match=cause):
        Bank(semel.App("shop"), approval=approval())
