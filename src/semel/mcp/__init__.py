"""Actions as MCP tools, for `semel mcp`."""
