import contextlib
import json

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client


@contextlib.asynccontextmanager
async def agent_at(url, token, **options):
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False, verify=False) as http,
        mcp.Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


async def call(client, tool_name, /, *, is_error=False, **arguments):
    """The structured answer, or the words of a refusal."""
    result = await client.call_tool(tool_name, arguments)
    (content,) = result.content
    assert result.is_error == is_error, content.text
    if result.structured_content is None:
        return content.text
    assert json.loads(content.text) == result.structured_content
    return result.structured_content


async def status(client, tool, key, **more):
    return await call(client, "semel_status", tool=tool, key=key, **more)
