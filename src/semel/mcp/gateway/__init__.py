"""`semel gateway`: guards the tools of MCP servers that the user cannot change."""
