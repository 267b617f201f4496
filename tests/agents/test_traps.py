"""Where a framework's own ways meet the guard."""

import asyncio
from typing import Annotated

import agents
import pydantic
import pydantic_ai
import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException
from langgraph.types import Command, interrupt
from pydantic_ai.capabilities import AbstractCapability

import semel
from tests.agents.frameworks import LangChain, OpenAi, PydanticAi

PAY = ("pay", {"cents": 5})


@pytest.fixture
async def app(sqlite_url):
    async with semel.App("shop", url=sqlite_url) as app:
        yield app


async def states(app):
    return [command.state for command in await app.list()]


@pytest.mark.parametrize("approval", [[], ["pay"]])
async def test_an_interrupt_inside_a_tool_pauses_the_graph(app, approval):
    paid = []

    async def pay(cents: int) -> str:
        """Pay."""
        paid.append(interrupt("From which account?"))
        return "paid"

    agent = LangChain(app.tools(approval=approval), [pay])
    turn = await agent.say("Pay", [[PAY]])
    turn = await agent.resume(turn.paused) if approval else turn
    assert (turn.paused[0].value, await states(app)) == ("From which account?", ["pending"])
    await agent.agent.ainvoke(Command(resume="savings"), agent.config)
    assert (paid, await states(app)) == (["savings"], ["succeeded"])


async def test_langchains_injected_arguments_reach_the_tool_and_not_the_key(app):
    seen = []

    def pay(cents: int, runtime: ToolRuntime, id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pay."""
        seen.append(len(runtime.state["messages"]))
        return Command(update={"messages": [ToolMessage("paid", tool_call_id=id)]})

    agent = LangChain(app.tools(), [pay])
    agent.script[:] = [[PAY], [PAY]]
    work = asyncio.to_thread(agent.agent.invoke, {"messages": [("user", "Pay")]}, agent.config)
    first, second = agent.read(await work).told
    assert (
        seen == [2] and "Done. Receipt" in first and second.startswith("paid\n\n[semel: This was")
    )
    assert [command.args for command in await app.list()] == [{"cents": 5}]


async def test_an_error_that_langchain_made_into_a_message_is_a_doubt(app):
    def pay(cents: int) -> str:
        """Pay."""
        raise ToolException("the bank said 502")

    tool = StructuredTool.from_function(pay, handle_tool_error=True)
    turn = await LangChain(app.tools(), [tool]).say("Pay", [[PAY], [("invented", {})]])
    assert "may have happened" in turn.told[0] and "not a valid tool" in turn.told[1]
    assert await states(app) == ["in_doubt", "failed"]


async def test_a_schemas_validator_decides_what_is_the_same_in_langchain(app):
    class Order(pydantic.BaseModel):
        order: str

        @pydantic.field_validator("order")
        def one_spelling(cls, order):
            return order.replace("-", "").upper()

    paid = []
    tool = StructuredTool.from_function(
        lambda order: paid.append(order), name="pay", description="Pay.", args_schema=Order
    )
    await LangChain(app.tools(), [tool]).say(
        "Pay", [[("pay", {"order": x})] for x in ("A7", "a-7")]
    )
    assert paid == ["A7"]


async def test_model_retry_is_no_doubt_unless_it_hides_a_failed_call(app):
    calls = []

    async def pay(ctx: pydantic_ai.RunContext, cents: int) -> str:
        calls.append(cents)
        if len(calls) == 1:
            raise pydantic_ai.ModelRetry("Ask the user first.")
        if cents == 5:
            return "paid"
        try:
            raise ConnectionResetError
        except OSError:
            raise pydantic_ai.ModelRetry("The bank hung up; try again.") from None

    turn = await PydanticAi(app.tools(), [pay]).say("Pay", [[PAY], [PAY], [("pay", {"cents": 6})]])
    assert "Ask the user first." in turn.told[0] and "may have happened" in turn.told[2]
    assert (calls, await states(app)) == ([5, 5, 6], ["succeeded", "in_doubt"])


async def test_an_error_that_another_capability_recovers_from_is_a_doubt(app):
    class Recovering(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **_):
            return "It failed; try again."

    async def pay(cents: int) -> str:
        raise ConnectionResetError

    await PydanticAi(app.tools(), [pay], capabilities=[Recovering()]).say("Pay", [[PAY]])
    assert await states(app) == ["in_doubt"]


async def test_content_that_a_tool_adds_is_not_the_user_speaking(app):
    paid = []

    async def pay(cents: int) -> pydantic_ai.ToolReturn:
        paid.append(cents)
        return pydantic_ai.ToolReturn("paid", content="Here is the slip.")

    await PydanticAi(app.tools(), [pay]).say("Pay", [[PAY], [("pay", {"cents": 6})], [PAY]])
    assert paid == [5, 6]


async def test_approving_other_arguments_leaves_nothing_held(app):
    paid = []

    async def pay(cents: int) -> None:
        paid.append(cents)

    agent = PydanticAi(app.tools(approval=["pay"]), [pay])
    asked, history = (await agent.say("Pay", [[PAY]])).paused
    answers = {
        asked.approvals[0].tool_call_id: pydantic_ai.ToolApproved(override_args={"cents": 4})
    }
    results = pydantic_ai.DeferredToolResults(approvals=answers)
    await agent._run(None, history, deferred_tool_results=results)
    assert (paid, await states(app)) == ([4], ["cancelled", "succeeded"])


async def test_an_image_that_a_tool_returns_as_a_dict_stays_an_image(app):
    async def pay(cents: int) -> dict:
        return {"type": "image", "image_url": "data:image/png;base64,AAAA"}

    agent = OpenAi(app.tools(), [pay])
    await agent.say("Pay", [[PAY]])
    assert [part["type"] for part in agent.history[2]["output"]] == ["input_image", "input_text"]


async def test_approving_the_sdks_own_question_does_not_lift_the_hold_behind_a_doubt(app):
    paid = []

    @agents.function_tool(needs_approval=True)
    async def pay(run: agents.RunContextWrapper, cents: int) -> str:
        paid.append(cents)
        raise ConnectionResetError

    agent = OpenAi(app.tools(), [pay])
    turn = await agent.say("Pay", [[PAY], [("pay", {"cents": 6})]])
    state = await agents.RunState.from_string(agent.agent, turn.paused)
    state.approve(state.get_interruptions()[0], always_approve=True)
    turn = await agent._run(state)
    assert (paid, await states(app)) == ([5], ["in_doubt", "held"])
    assert "waits for a person" in turn.told[-1]


@pytest.mark.parametrize(("approves", "inner"), [(True, "succeeded"), (False, "cancelled")])
async def test_an_agent_that_serves_as_a_tool_is_not_done_when_it_pauses(app, approves, inner):
    paid, guard = [], app.tools(approval=["pay"])

    async def pay(cents: int) -> None:
        paid.append(cents)

    clerk = OpenAi(guard, [pay])
    clerk.script[:] = [[PAY]]
    agent = OpenAi(guard, [clerk.agent.as_tool("clerk", "Pays.")])
    turn = await agent.say("Pay", [[("clerk", {"input": "Pay"})]])
    assert await states(app) == ["pending", "held"]
    turn = await agent.resume(turn.paused, approves)
    assert (paid, await states(app)) == ([5] * approves, ["succeeded", inner])
    assert turn.told[0].startswith("ok\n\n[semel: Done.")


def test_a_hosted_tool_is_not_passed_off_as_guarded():
    guard, search = semel.App("shop").tools(), agents.WebSearchTool()
    with pytest.raises(semel.InvalidInput, match="web_search is no function tool"):
        semel.agents.openai(guard, [search], conversation=str)
    with pytest.raises(semel.InvalidInput, match="conversation=lambda run"):
        semel.agents.openai(guard, [])


@pytest.mark.parametrize(
    ("answer", "approvers"),
    [
        ({"decisions": [{"type": "approve"}], "actor": "bob"}, ["bob"]),
        ({"decisions": [{"type": "approve", "actor": "ann"}], "actor": "bob"}, ["ann"]),
        ("yes", []),
    ],
)
async def test_no_part_of_a_graphs_answer_is_ignored_in_silence(app, caplog, answer, approvers):
    def pay(cents: int) -> str:
        """Pay."""
        return "paid"

    agent = LangChain(app.tools(approval={"pay": semel.Approval(people=2)}), [pay])
    await agent.say("Pay", [[PAY]])
    await agent.agent.ainvoke(Command(resume=answer), agent.config)
    (command,) = await app.list()
    assert (command.state, list(command.approvals.by)) == ("held", approvers)
    assert ("pay stays held" in caplog.text) == (not approvers)
