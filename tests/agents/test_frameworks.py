"""What each adapter must do alike. The frameworks are real, and their models are scripted."""

import asyncio
import contextvars
import uuid
from typing import Annotated

import pydantic
import pytest

import semel

REFUND = ("refund", {"order": "A7", "cents": 500})


@pytest.fixture
async def app(sqlite_url):
    async with semel.App("shop", url=sqlite_url) as app:
        yield app


class Bank:
    def __init__(self):
        self.paid, self.fails = [], False

        async def refund(
            order: str, cents: int, note: str = "none", cc: list[str] | None = None
        ) -> str:
            """Refund an order."""
            self.paid.append((order, cents))
            if self.fails:
                raise ConnectionResetError("the bank hung up")
            return f"refunded {len(self.paid)}"

        self.refund = refund


async def test_other_spellings_of_the_same_call_are_replays(app, framework):
    bank = Bank()
    agent = framework(app.tools(), [bank.refund])
    spellings = [{}, {"note": "none"}, {"cc": None}, {"cents": "500"}, {"cents": 500.0}]
    turn = await agent.say("Refund A7", [[("refund", REFUND[1] | more)] for more in spellings])
    assert (bank.paid, turn.errors) == ([("A7", 500)], 0)
    assert turn.told[0].startswith("refunded 1") and "Done. Receipt r-" in turn.told[0]
    for text in turn.told[1:]:
        assert (
            text.startswith("refunded 1") and "already done, at 2" in text and "Nothing new" in text
        )
    await agent.say("And A8", [[("refund", {"order": "A8", "cents": 500})]])
    assert len(bank.paid) == 2


async def test_a_default_that_is_made_afresh_does_not_make_new_work(app, framework):
    sent = []

    class Letter(pydantic.BaseModel):
        to: str
        id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)
        cc: list[str] = pydantic.Field(default_factory=list)

    def send(letter: Letter, at: Annotated[int, pydantic.Field(ge=0)] = 0) -> dict:
        """Send a letter."""
        sent.append(letter.to)
        return {"sent": True}

    letters = [{"to": "a"}, {"to": "a"}, {"to": "a", "cc": []}, {"to": "b"}]
    turn = await framework(app.tools(), [send]).say(
        "Go", [[("send", {"letter": x})] for x in letters]
    )
    assert sent == ["a", "b"] and "sent" in turn.told[1]


@pytest.mark.parametrize("is_async", [True, False])
async def test_the_tool_runs_in_place_with_the_callers_context(app, framework, is_async):
    user, seen = contextvars.ContextVar("user"), []

    def greet(name: str) -> str:
        """Greet."""
        seen.append((user.get(), semel.agents.context().token))
        return "hello"

    async def greet_async(name: str) -> str:
        """Greet."""
        return greet(name)

    tool = greet_async if is_async else greet
    user.set("ann")
    await framework(app.tools(), [tool]).say("Go", [[(tool.__name__, {"name": "x"})]])
    (command,) = await app.list(subject="chat-1")
    assert seen == [("ann", command.token)] and command.args == {"name": "x"}


async def test_an_exception_is_a_doubt_and_other_words_for_it_are_held(app, framework):
    bank = Bank()
    bank.fails = True
    agent = framework(app.tools(), [bank.refund], pause=False)
    turn = await agent.say(
        "Refund A7", [[REFUND], [REFUND], [("refund", {"order": "A-7", "cents": 500})]]
    )
    assert (len(bank.paid), turn.errors) == (1, 0)
    for text in turn.told[:2]:
        assert "may have happened" in text and "Do not try other arguments or other tools" in text
    assert "waits for a person" in turn.told[2]
    doubt, held = await app.list()
    assert (doubt.state, held.state) == ("in_doubt", "held") and doubt.id in held.reason

    agent.thread, bank.fails = "chat-2", False
    await agent.say("Refund A7", [[REFUND]])
    assert len(bank.paid) == 2


async def test_bad_arguments_are_no_doubt_and_no_command(app, framework):
    bank = Bank()
    agent = framework(app.tools(), [bank.refund])
    turn = await agent.say("Go", [[("refund", {"order": "A7", "cents": "many"})], [REFUND]])
    assert bank.paid == [("A7", 500)] and "cents" in turn.told[0]
    assert [command.state for command in await app.list()] == ["succeeded"]


async def test_a_validation_error_from_the_middle_of_a_tool_is_a_doubt(app, framework):
    async def pay(cents: int) -> int:
        """Pay."""
        return pydantic.TypeAdapter(int).validate_python("the bank's odd answer")

    await framework(app.tools(), [pay]).say("Go", [[("pay", {"cents": 1})]])
    assert [command.state for command in await app.list()] == ["in_doubt"]


async def test_a_read_is_not_guarded(app, framework, caplog):
    bank = Bank()
    turn = await framework(app.tools(reads=["ref*", "serch"]), [bank.refund]).say(
        "Go", [[REFUND]] * 2
    )
    assert (turn.told, await app.list()) == (["refunded 1", "refunded 2"], [])
    assert caplog.text.count("has no tool 'serch'") == 1


async def test_a_missing_conversation_is_an_error_that_says_how_to_give_one(app, framework):
    bank = Bank()
    options = {} if framework.__name__ == "PydanticAi" else {"conversation": lambda run: None}
    agent = framework(app.tools(), [bank.refund], **options)
    agent.thread = "thread" if options else None
    with pytest.raises(Exception, match=r"needs the id of its conversation.*conversation="):
        await agent.say("Go", [[REFUND]])
    assert bank.paid == []


@pytest.mark.parametrize("by", ["framework", "console"])
async def test_a_held_call_pauses_the_agent_and_either_side_can_approve(app, framework, by):
    bank = Bank()
    agent = framework(app.tools(approval=["ref*"]), [bank.refund])
    turn = await agent.say("Refund A7", [[REFUND]])
    (held,) = await app.list()
    assert turn.paused and (held.state, bank.paid) == ("held", [])
    if by == "console":
        await app.approve(held.id, actor="ann")
        await app.drain()
        assert bank.paid == []
    # Only a graph can be resumed with no answer to its question.
    is_answered = by == "framework" or framework.__name__ != "LangChain"
    turn = await agent.resume(turn.paused, is_answered or None)
    assert (bank.paid, turn.paused) == ([("A7", 500)], None) and "refunded 1" in turn.told[-1]


async def test_a_rejected_call_is_cancelled_and_the_user_may_think_again(app, framework):
    bank = Bank()
    agent = framework(app.tools(approval=["refund"]), [bank.refund])
    turn = await agent.resume((await agent.say("Refund A7", [[REFUND]])).paused, False)
    assert (bank.paid, turn.paused) == ([], None)
    assert [command.state for command in await app.list()] == ["cancelled"]
    await agent.resume((await agent.say("Do refund it after all", [[REFUND]])).paused)
    assert bank.paid == [("A7", 500)]


async def test_an_answer_without_a_name_is_not_one_of_two_people(app, framework):
    bank = Bank()
    agent = framework(app.tools(approval={"refund": semel.Approval(people=2)}), [bank.refund])
    turn = await agent.say("Refund A7", [[REFUND]])
    await app.approve((await app.list())[0].id, actor="ann")
    await agent.resume(turn.paused)
    assert (bank.paid, [command.state for command in await app.list()]) == ([], ["held"])


async def test_a_call_that_the_console_cancelled_does_not_run_when_the_agent_approves(
    app, framework
):
    bank = Bank()
    agent = framework(app.tools(approval=["refund"]), [bank.refund])
    turn = await agent.say("Refund A7", [[REFUND]])
    await app.cancel((await app.list())[0].id, actor="ann")
    turn = await agent.resume(turn.paused)
    assert bank.paid == [] and "did not happen" in turn.told[-1]


async def test_different_calls_run_side_by_side(app, framework):
    both = asyncio.Barrier(2)

    async def pay(order: str) -> str:
        """Pay."""
        await both.wait()
        return "paid"

    turn = await framework(app.tools(), [pay]).say("Go", [[("pay", {"order": x}) for x in "ab"]])
    assert [text[:4] for text in turn.told] == ["paid", "paid"]
