"""The three frameworks behind one interface, each with a scripted stand-in for the model.

A turn is one user message and a script: a list of rounds, each a list of `(tool, arguments)` that
the model calls at once. After the last round the model says "ok".
"""

import itertools
import json
import uuid
from dataclasses import dataclass, field

import semel


@dataclass
class Turn:
    told: list = field(default_factory=list)  # the text of each tool's result
    errors: int = 0  # how many of those were marked as errors
    paused: object = None  # what `resume` needs


def _ids():
    return f"call_{uuid.uuid4().hex[:12]}"


class LangChain:
    def __init__(self, guard, functions, *, timeout=None, saver=None, before=(), **options):
        from langchain.agents import create_agent
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult
        from langgraph.checkpoint.memory import InMemorySaver

        self.script = script = []

        class Scripted(BaseChatModel):
            @property
            def _llm_type(self):
                return "scripted"

            def bind_tools(self, tools, **_):
                return self

            def _generate(self, *_, **__):
                calls = script.pop(0) if script else []
                calls = [{"name": name, "args": args, "id": _ids()} for name, args in calls]
                message = AIMessage("" if calls else "ok", tool_calls=calls)
                return ChatResult(generations=[ChatGeneration(message=message)])

        middleware = [_langchain_timeout(timeout)] if timeout else list(before)
        middleware += [semel.agents.langchain(guard, **options)] if guard else []
        self.agent = create_agent(
            Scripted(), functions, middleware=middleware, checkpointer=saver or InMemorySaver()
        )
        self.thread, self._seen = "chat-1", 0

    @property
    def config(self):
        return {"configurable": {"thread_id": self.thread}}

    def read(self, state):
        results = [m for m in state["messages"][self._seen :] if m.type == "tool"]
        self._seen = len(state["messages"])
        errors = sum(message.status == "error" for message in results)
        return Turn([m.text for m in results], errors, state.get("__interrupt__"))

    async def say(self, text, script):
        self.script[:] = script
        return self.read(
            await self.agent.ainvoke({"messages": [("user", text)]}, self.config, durability="sync")
        )

    async def resume(self, paused, approve=True):
        from langgraph.types import Command

        answer = {"decisions": [{"type": "approve" if approve else "reject"}]}
        order = None if approve is None else Command(resume=answer)
        return self.read(await self.agent.ainvoke(order, self.config))

    async def trim(self):
        from langchain_core.messages import RemoveMessage

        held = (await self.agent.aget_state(self.config)).values["messages"]
        await self.agent.aupdate_state(
            self.config, {"messages": [RemoveMessage(m.id) for m in held]}
        )
        self._seen = 0


def _langchain_timeout(seconds):
    """LangChain has no timeout for a tool, so this is what its users write."""
    import asyncio

    from langchain.agents.middleware import wrap_tool_call
    from langchain_core.messages import ToolMessage

    @wrap_tool_call
    async def timeout(request, handler):
        try:
            return await asyncio.wait_for(handler(request), seconds)
        except TimeoutError:
            return ToolMessage("Timed out.", tool_call_id=request.tool_call["id"], status="error")

    return timeout


class PydanticAi:
    def __init__(self, guard, functions, *, timeout=None, capabilities=(), **options):
        from pydantic_ai import Agent, DeferredToolRequests
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        self.script, self.history, self.thread = [], [], "chat-1"

        async def scripted(messages, info):
            calls = self.script.pop(0) if self.script else []
            parts = [ToolCallPart(name, args, _ids()) for name, args in calls]
            return ModelResponse(parts or [TextPart("ok")])

        self.agent = Agent(
            FunctionModel(scripted),
            tools=functions,
            tool_timeout=timeout,
            output_type=[str, DeferredToolRequests],
            capabilities=[
                *capabilities,
                *([semel.agents.pydantic_ai(guard, **options)] if guard else []),
            ],
        )

    async def _run(self, text, history, **more):
        done = await self.agent.run(
            text, message_history=history, conversation_id=self.thread, **more
        )
        self.history = done.all_messages()
        parts = [part for message in done.new_messages() for part in message.parts]
        results = [part for part in parts if part.part_kind in ("tool-return", "retry-prompt")]
        errors = sum(getattr(part, "outcome", None) != "success" for part in results)
        paused = None if isinstance(done.output, str) else (done.output, self.history)
        return Turn([str(part.content) for part in results], errors, paused)

    async def say(self, text, script):
        self.script[:] = script
        return await self._run(text, self.history)

    async def resume(self, paused, approve=True):
        from pydantic_ai import DeferredToolResults

        requests, history = paused
        approvals = {call.tool_call_id: approve is not False for call in requests.approvals}
        return await self._run(
            None, history, deferred_tool_results=DeferredToolResults(approvals=approvals)
        )

    async def trim(self):
        self.history = []


class OpenAi:
    def __init__(self, guard, functions, *, timeout=None, **options):
        import agents
        from agents.testing import assistant_message, function_call

        agents.set_tracing_disabled(True)
        self.script, self.history, self.thread = [], [], "chat-1"
        script, numbers = self.script, itertools.count()

        class Scripted(agents.Model):
            async def get_response(self, *args, **kwargs):
                calls = script.pop(0) if script else []
                output = [
                    function_call(name, json.dumps(args), call_id=_ids()) for name, args in calls
                ]
                output = output or [assistant_message("ok", item_id=f"said-{next(numbers)}")]
                return agents.ModelResponse(output, agents.Usage(), None)

            def stream_response(self, *args, **kwargs):
                raise NotImplementedError

        tools = [
            f
            if isinstance(f, agents.FunctionTool)
            else agents.function_tool(f, timeout=timeout, strict_mode=False)
            for f in functions
        ]
        if guard:
            options.setdefault("conversation", lambda run: self.thread)
            tools = semel.agents.openai(guard, tools, **options)
        self.agent = agents.Agent(name="shop", model=Scripted(), tools=tools)

    async def _run(self, given):
        import agents

        done = await agents.Runner.run(self.agent, given)
        self.history = done.to_input_list()
        told = [str(i.output) for i in done.new_items if i.type == "tool_call_output_item"]
        errors = sum(text.startswith("An error occurred") for text in told)
        return Turn(told, errors, done.to_state().to_string() if done.interruptions else None)

    async def say(self, text, script):
        self.script[:] = script
        return await self._run([*self.history, {"role": "user", "content": text}])

    async def resume(self, paused, approve=True):
        import agents

        state = await agents.RunState.from_string(self.agent, paused)
        for asked in state.get_interruptions() if approve is not None else ():
            (state.approve if approve else state.reject)(asked)
        return await self._run(state)

    async def trim(self):
        self.history = []


FRAMEWORKS = {"langchain": LangChain, "pydantic-ai": PydanticAi, "openai": OpenAi}
