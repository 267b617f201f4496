"""Resources and prompts, which pass through the gateway as they are."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from mcp import MCPError, types

from semel.core.errors import Unavailable
from semel.mcp.gateway.upstream import Upstream, every_page


class PassThrough:
    def __init__(self, servers: Sequence[Upstream]) -> None:
        self._servers = servers
        self._owners: dict[str, Upstream] = {}  # of the resources that were last listed

    def handlers(self) -> dict[str, Any]:
        """For the SDK's `Server`, which announces what it has handlers for."""
        found: dict[str, Any] = {}
        if self._having("resources"):
            found["on_list_resources"] = self._resources
            found["on_list_resource_templates"] = self._templates
            found["on_read_resource"] = self._read
        if self._having("prompts"):
            found |= {"on_list_prompts": self._prompts, "on_get_prompt": self._prompt}
        return found

    def _having(self, capability: str) -> list[Upstream]:
        return [server for server in self._servers if getattr(server.capabilities, capability)]

    async def _listed(self, capability: str, member: str) -> list[tuple[Upstream, Any]]:
        found: list[tuple[Upstream, Any]] = []
        for server in self._having(capability):
            with contextlib.suppress(Unavailable, MCPError):  # the others still have theirs
                items = await server.ask(lambda s: every_page(getattr(s, f"list_{member}"), member))
                found += [(server, item) for item in items]
        return found

    async def _resources(self, ctx: object, params: object) -> types.ListResourcesResult:
        found = await self._listed("resources", "resources")
        self._owners = {str(resource.uri): server for server, resource in reversed(found)}
        return types.ListResourcesResult(resources=[resource for _, resource in found])

    async def _templates(self, ctx: object, params: object) -> types.ListResourceTemplatesResult:
        found = await self._listed("resources", "resource_templates")
        return types.ListResourceTemplatesResult(resource_templates=[each for _, each in found])

    async def _read(self, ctx: object, params: types.ReadResourceRequestParams) -> Any:
        owner = self._owners.get(str(params.uri))
        servers = [owner] if owner else self._having("resources")
        return await _first_answer(servers, lambda _, session: session.read_resource(params.uri))

    async def _prompts(self, ctx: object, params: object) -> types.ListPromptsResult:
        found = await self._listed("prompts", "prompts")
        named = [each.model_copy(update={"name": s.prefix + each.name}) for s, each in found]
        return types.ListPromptsResult(prompts=named)

    async def _prompt(self, ctx: object, params: types.GetPromptRequestParams) -> Any:
        return await _first_answer(
            [server for server in self._having("prompts") if params.name.startswith(server.prefix)],
            lambda s, session: session.get_prompt(params.name[len(s.prefix) :], params.arguments),
        )


async def _first_answer(servers: Sequence[Upstream], request: Any) -> Any:
    refusal = MCPError(types.INVALID_PARAMS, "no server has it")
    for server in servers:
        try:
            return await server.ask(lambda session, server=server: request(server, session))  # type: ignore[misc]
        except MCPError as error:
            refusal = error
        except Unavailable as error:
            refusal = MCPError(types.INTERNAL_ERROR, str(error))
    raise refusal
