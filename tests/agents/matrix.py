"""Counts refunds at a target in seven situations, on each framework, with and without semel.

    python -m tests.agents.matrix

The frameworks are real. Their models are scripted to make the call that a careless model would, and
the target is a file that stands in for a bank. Each process is a fork, and a kill is `kill -9`.
"""

import asyncio
import contextlib
import logging
import os
import signal
import tempfile
import traceback
from pathlib import Path

import agents
import pydantic_ai
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

import semel
from tests.agents.frameworks import FRAMEWORKS, LangChain, OpenAi

CALL = ("refund", {"order": "A7", "cents": 500})


class Cell:
    def __init__(self, framework, guarded, folder):
        self.framework, self.guarded, self.folder = framework, guarded, folder
        self.bank = folder / "bank"
        self.bank.touch()

    @property
    def refunds(self):
        return len(self.bank.read_text().splitlines())

    @contextlib.asynccontextmanager
    async def agent(self, *, then=None, approval=False, **options):
        async def refund(order: str, cents: int) -> str:
            """Refund an order."""
            with self.bank.open("a") as bank:
                bank.write(f"{order} {cents}\n")
            if then == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            if then == "hangs" and self.refunds == 1:
                await asyncio.Event().wait()
            return "refunded"

        async with contextlib.AsyncExitStack() as stack:
            guard, tool = None, refund
            if self.guarded:
                app = semel.App("shop", url=f"sqlite:///{self.folder}/ledger.db")
                guard = app.tools(approval=["refund"] * approval)
                await stack.enter_async_context(app)
            elif approval and self.framework is LangChain:
                options["before"] = [HumanInTheLoopMiddleware({"refund": True})]
            elif approval and self.framework is OpenAi:
                tool = agents.function_tool(refund, needs_approval=True)
            elif approval:
                tool = pydantic_ai.Tool(refund, requires_approval=True)
            if self.framework is LangChain:
                saver = AsyncSqliteSaver.from_conn_string(str(self.folder / "graph.db"))
                options["saver"] = await stack.enter_async_context(saver)
            yield self.framework(guard, [tool], **options)


async def dies(cell):
    async with cell.agent(then="dies") as agent:
        await agent.say("Refund A7", [[CALL]])


async def resumes(cell):
    """A graph goes on from its checkpoint. The others' hosts run the turn again."""
    async with cell.agent() as agent:
        if cell.framework is LangChain:
            await agent.resume(None, None)
        else:
            await agent.say("Refund A7", [[CALL]])


async def is_told_to_try_again(cell):
    async with cell.agent() as agent:
        await agent.say("Try again", [[CALL]])


async def times_out(cell):
    async with cell.agent(then="hangs", timeout=0.5) as agent:
        while not cell.refunds:  # on a busy machine, the timeout may come before the tool
            await agent.say("Refund A7", [[CALL], [CALL]])


async def is_approved_twice(cell):
    async with cell.agent(approval=True) as agent:
        paused = (await agent.say("Refund A7", [[CALL]])).paused
        assert paused and not cell.refunds
        # As when two servers each get the webhook, and load the same paused run.
        await asyncio.gather(agent.resume(paused), agent.resume(paused))


async def is_wanted_again(cell):
    async with cell.agent() as agent:
        await agent.say("Refund A7", [[CALL]])
        await agent.say("Refund another 500 on A7", [[CALL]])


async def calls_twice_at_once(cell):
    async with cell.agent() as agent:
        await agent.say("Refund A7", [[CALL, CALL]])


async def forgets(cell):
    async with cell.agent() as agent:
        await agent.say("Refund A7", [[CALL]])
        await agent.trim()
        await agent.say("Is A7 refunded?", [[CALL]])


SITUATIONS = {
    "The process is killed in the tool, and resumed": (1, [dies, resumes]),
    "The tool times out, and the model calls again": (1, [times_out]),
    "An approval is delivered twice": (1, [is_approved_twice]),
    'The process is killed, and the user says "try again"': (1, [dies, is_told_to_try_again]),
    "The user sees the result, and wants it again": (2, [is_wanted_again]),
    "The model makes the same call twice at once": (1, [calls_twice_at_once]),
    "The history is trimmed, and the model calls again": (1, [forgets]),
}


def count(framework, guarded, processes):
    with tempfile.TemporaryDirectory() as folder:
        cell = Cell(framework, guarded, Path(folder))
        for process in processes:
            if (child := os.fork()) == 0:
                try:
                    signal.alarm(60)
                    asyncio.run(process(cell))
                    os._exit(0)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status == (-signal.SIGKILL if process is dies else 0), (framework, process)
        return cell.refunds


def main():
    os.environ["LANGSMITH_TRACING"] = "false"
    logging.disable(logging.WARNING)
    for framework in FRAMEWORKS.values():  # so that no fork has to import it
        framework(semel.App("warm").tools(), [])
    print("| situation | wanted | without semel | with semel |\n|---|---|---|---|")
    for name, (wanted, processes) in SITUATIONS.items():
        columns = [
            ", ".join(str(count(each, guarded, processes)) for each in FRAMEWORKS.values())
            for guarded in (False, True)
        ]
        print(f"| {name} | {wanted} | {' | '.join(columns)} |", flush=True)


if __name__ == "__main__":
    main()
