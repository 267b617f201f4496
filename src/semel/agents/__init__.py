"""Guards for an agent's existing tools, in LangChain, pydantic-ai and the OpenAI Agents SDK."""

from typing import TYPE_CHECKING, Any

from semel import extras

if TYPE_CHECKING:
    from semel.agents.calling import context
    from semel.agents.for_langchain import langchain
    from semel.agents.for_openai import openai
    from semel.agents.for_pydantic_ai import pydantic_ai
    from semel.agents.guard import Guard

__all__ = ["Guard", "context", "langchain", "openai", "pydantic_ai"]

_HOMES = {
    "Guard": ("guard",),
    "context": ("calling",),
    "langchain": ("for_langchain", "langchain", "langchain"),
    "openai": ("for_openai", "openai-agents", "agents"),
    "pydantic_ai": ("for_pydantic_ai", "pydantic-ai", "pydantic_ai"),
}


def __getattr__(name: str) -> Any:
    return extras.load(__name__, name, _HOMES)
