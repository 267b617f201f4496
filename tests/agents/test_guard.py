"""The rule itself, through the plain call, on both stores."""

import asyncio
import functools
from decimal import Decimal

import pydantic
import pytest

import semel
from semel.agents import calling
from semel.agents.arguments import Arguments
from semel.app import binding_of
from semel.operations.pruning import prune


@pytest.fixture
async def app(url):
    async with semel.App("shop", url=url) as app:
        yield app


class Chat:
    """A hand-written loop, whose model makes the calls that the test tells it to."""

    def __init__(self, guard, id="chat-1"):
        self.guard, self.id, self.history = guard, id, []
        self.paid, self.error = [], None

    async def refund(self, order: str, cents: Decimal = Decimal(500), note: str = "") -> dict:
        self.paid.append((order, cents, note))
        if self.error:
            raise self.error
        return {"number": len(self.paid)}

    async def calls(self, order="A7", **more):
        arguments = {"order": order, **more}
        told = await self.guard.call(
            self.refund, arguments, conversation=self.id, history=self.history
        )
        self.history.append({"role": "tool", "content": told})
        return told

    def user_speaks(self):
        self.history.append({"role": "user", "content": "Again, please."})


async def test_work_is_done_again_only_after_its_receipt_and_a_word_from_the_user(app):
    chat = Chat(app.tools())
    await chat.calls()
    chat.history.append({"role": "user", "content": [{"type": "tool_result", "content": "x"}]})
    assert "already done" in await chat.calls(cents="500.00")
    chat.user_speaks()
    assert (await chat.calls()).startswith('{"number": 2}')
    assert "already done" in await chat.calls()
    chat.history[:] = [{"role": "tool", "content": "Receipt r-000000000000."}]
    chat.user_speaks()
    assert (await chat.calls()).startswith('{"number": 2}')  # the latest, which it has not seen
    assert [command.key.split("/")[::2] for command in await app.list()] == [
        ["chat-1", n] for n in "12"
    ]


async def test_conversations_are_apart_even_if_one_id_begins_with_the_other(app):
    guard = app.tools()
    inner, outer = Chat(guard, "a/b"), Chat(guard, "a")
    inner.error = TimeoutError()
    await inner.calls("A8")
    assert "Done." in await outer.calls()


async def test_a_check_settles_a_doubt(app):
    chat, at_the_bank = Chat(guard := app.tools()), set()

    @guard.check("refund", trust_absence_after=0)
    def find(ctx, order):
        return semel.Happened({"number": 9}) if order in at_the_bank else semel.DidNotHappen()

    chat.error, _ = TimeoutError(), at_the_bank.add("A7")
    assert (await chat.calls()).startswith('{"number": 9}')
    assert "did not happen" in await chat.calls("A8")
    chat.error = None
    assert "Done." in await chat.calls("A8")
    assert [order for order, *_ in chat.paid] == ["A7", "A8", "A8"]


async def test_other_words_are_held_when_the_check_that_they_waited_for_says_yes(app, monkeypatch):
    chat, is_awaited = Chat(guard := app.tools()), asyncio.Event()

    @guard.check("refund")
    async def find(ctx):
        await is_awaited.wait()
        return semel.Happened({})

    chat.error = TimeoutError()
    with monkeypatch.context() as patch:
        patch.setattr(calling, "_CHECK_SECONDS", 0)
        assert "may have happened" in await chat.calls()
    changes = calling._changes
    monkeypatch.setattr(calling, "_changes", lambda *args: is_awaited.set() or changes(*args))
    assert "waits for a person" in await chat.calls("A-7")
    assert [command.state for command in await app.list()] == ["succeeded", "held"]


async def test_a_receipt_for_a_failure_does_not_vouch_for_the_success_that_follows(app):
    chat = Chat(app.tools(refuse_on=KeyError))
    chat.error = KeyError("no such order")
    assert "did not happen" in await chat.calls()
    chat.user_speaks()
    chat.error = None
    assert "Done." in await chat.calls()
    assert "already done" in await chat.calls()


async def test_a_persons_decisions_about_a_doubt(app):
    chat = Chat(app.tools())
    chat.error = TimeoutError()
    await chat.calls()
    chat.user_speaks()
    assert "waits for a person" in await chat.calls(note="reworded")
    doubt, held = await app.list()
    chat.error = None
    await app.resolve(doubt.id, semel.DidNotHappen(), retry=True)
    await app.drain()
    assert len(chat.paid) == 1
    assert "Done." in await chat.calls()
    assert "waits for a person" in await chat.calls(note="reworded")
    await app.cancel(held.id)
    assert "did not happen" in await chat.calls(note="reworded")
    assert len(chat.paid) == 2


async def test_a_failure_is_not_tried_again_behind_a_doubt(app):
    chat = Chat(app.tools())
    chat.error = semel.Refused("closed")
    await chat.calls()
    chat.error = TimeoutError()
    await chat.calls("A-7")
    assert "waits for a person" in await chat.calls()
    with pytest.raises(semel.InvalidInput, match="cannot be corrected"):
        await app.retry((await app.list())[0].id, args={"order": "A9"})


async def test_an_approval_is_of_the_arguments_that_run(app):
    chat = Chat(app.tools(approval=["refund"], same={"refund": ["order"]}))
    await chat.calls(cents=5)
    (held,) = await app.list()
    await app.approve(held.id)
    assert "waits for a person" in await chat.calls(cents=5_000_000)
    assert (await app.command(held.id)).args["cents"] == "5000000"
    await app.approve(held.id)
    assert "Done." in await chat.calls(cents=5_000_000)
    assert "already done" in await chat.calls(cents=7)
    assert len(chat.paid) == 1


async def test_an_approval_by_two_people_above_an_amount_and_of_a_repeat(app):
    large = semel.Approval(when=lambda cents: Decimal(cents) > 1000, people=2)
    chat = Chat(app.tools(approval={"refund": large}, repeat="approve"))
    assert "Done." in await chat.calls()
    chat.user_speaks()
    assert "a second time needs" in await chat.calls()
    await chat.calls(cents=2000)
    _, again, held = await app.list()
    await app.approve(again.id)
    await app.approve(held.id, actor="ann")
    assert "1 more person must" in await chat.calls(cents=2000)
    await app.approve(held.id, actor="ben")
    assert "Done." in await chat.calls(cents=2000) and "Done." in await chat.calls()


async def test_a_budget_binds_each_conversation_and_parallel_calls(app):
    guard = app.tools(cost={"refund": lambda cents: {"cents": cents}}, budgets={"cents": 1200})
    chat = Chat(guard)
    told = await asyncio.gather(*(chat.calls(f"A{n}") for n in range(5)))
    assert (len(chat.paid), sum("Over budget" in text for text in told)) == (2, 3)
    assert "zero or more" in await chat.calls(cents=-500)
    assert "Done." in await chat.calls(cents=200) and "Over budget" in await chat.calls(cents=1)
    assert "Done." in await Chat(guard, "chat-2").calls()


async def test_what_a_conversation_has_spent_is_forgotten_with_its_last_call(app):
    guard = app.tools(cost={"refund": {"cents": 5}}, budgets={"cents": 5}, approval=["other"])
    ended, going_on, engine = Chat(guard), Chat(guard, "chat-2"), await binding_of(app).ready()
    await ended.calls(), await going_on.calls()
    await guard.call(lambda: None, {}, conversation="chat-2", history=[], name="other")
    await prune(engine, -1)
    assert "Over budget" in await ended.calls("A8")
    await prune(engine, -1, forget_keys=True)
    assert "Done." in await ended.calls("A8") and "Over budget" in await going_on.calls("A8")


async def test_a_paused_tool_waits_and_pruning_and_erasing_bring_no_repeat(app):
    chat = Chat(app.tools())
    await chat.calls()
    await app.pause("semel.tool:refund")
    assert "cannot start now" in await chat.calls("A8")
    await app.resume("semel.tool:refund")
    assert "Done." in await chat.calls("A8")
    assert (await app.erase("chat-1")).erased == 2
    assert "already done" in (told := await chat.calls()) and "not available" in told
    assert len(chat.paid) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"cents": true}', "cents: "),
        ('{"cents": 5, "shares": [1, true]}', "shares.1: "),
        ("{cents: 5}", "not valid JSON: Expecting property name"),
    ],
)
def test_a_model_is_told_what_is_wrong_with_its_arguments(sqlite_url, arguments, cause):
    paid = []

    def pay(cents: int, shares: list[float] | None = None, urgent: bool = False) -> None:
        paid.append((cents, urgent))

    guard = semel.App("shop", url=sqlite_url).tools()
    call = functools.partial(guard.call_sync, pay, conversation="7", history=[])
    told = call(arguments)
    assert "Nothing was done" in told and cause in told
    call('{"cents": 1, "urgent": true}')
    assert paid == [(1, True)]


def test_a_sync_loop_in_an_app_that_was_never_opened(sqlite_url, caplog):
    sent = []

    def send(server: str, password: pydantic.SecretStr) -> str:
        sent.append(password.get_secret_value())
        raise OSError(f"{sent[-1]} was not taken")

    app = semel.App("mail", url=sqlite_url)
    call = functools.partial(app.tools().call_sync, functools.partial(send, server="x"), history=[])
    told = [call('{"password": "hunter2"}', conversation=id) for id in (7, "7")]
    assert "not valid" in call({"password": "p", "server": "other"}, conversation="7")
    assert "waits for a person" in call({"password": "another"}, conversation="7")
    assert sent == ["hunter2"] and "may have happened" in told[1]
    assert "hunter2" not in f"{told}{caplog.text}{app.sync.list()[0].args}"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"reads": "search"}, "reads must be a list"),
        ({"approval": {"pay": 2}}, "approval for pay must be"),
        ({"repeat": "never"}, "repeat must be"),
        ({"same": {"pay": "to"}}, "same for pay must be a list"),
        ({"budgets": {"cents": 5}}, "bind nothing"),
        ({"cost": {"pay": {"cents": -1}}}, "zero or more"),
        ({"reads": ["p*"], "approval": ["pay"]}, "among the reads"),
    ],
)
def test_an_option_that_makes_no_sense_is_refused(options, complaint):
    with pytest.raises(semel.InvalidInput, match=complaint):
        semel.App("shop").tools(**options)


async def test_a_misspelt_argument_in_same_is_refused(app):
    with pytest.raises(semel.InvalidInput, match="no argument 'ordr'; did you mean 'order'"):
        await Chat(app.tools(same={"refund": ["ordr"]})).calls()


_FIELDS = {"flag": {"default": 1}, "patch": {"type": "object"}, "limit": {"default": 9}, "tags": {}}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"flag": True}, {}),
        ({"patch": {"iban": None}}, {"patch": {}}),
        ({"limit": None}, {}),
        ({"tags": []}, {}),
        ({"tags": [1, 2]}, {"tags": [2, 1]}),
        ({"tags": "1"}, {"tags": 1}),
    ],
)
def test_calls_that_may_mean_different_things_are_different_work(one, other):
    hashes = {Arguments(x, x, {"properties": _FIELDS}).hash("tool") for x in (one, other)}
    assert len(hashes) == 2


async def test_a_tool_that_returns_before_its_work_is_not_done_yet(app):
    guard, sent = app.tools(), []

    async def send(to: str, database: "OnlyForTypeCheckers") -> str:  # noqa: F821
        sent.append((to, semel.agents.context().key[0]))
        return "sent"

    @functools.wraps(send)
    def logged(*args, **kwargs):
        return send(*args, **kwargs)

    def in_parts(to: str):
        yield "begun"
        raise TimeoutError

    async def streaming(to: str):
        yield "begun"

    tool, chat = functools.partial(logged, database=None), {"conversation": "c", "history": []}
    assert (await guard.call(tool, {"to": "a"}, **chat)).startswith("sent")
    assert (await asyncio.to_thread(guard.call_sync, tool, {"to": "b"}, **chat)).startswith("sent")
    assert sent == [("a", "c"), ("b", "c")]
    assert "not valid" in await guard.call(tool, {"to": ["a"]}, **chat)
    assert "may have happened" in await guard.call(in_parts, {"to": "a"}, **chat)
    with pytest.raises(semel.InvalidInput, match="streaming is an async generator"):
        await guard.call(streaming, {"to": "a"}, **chat)
