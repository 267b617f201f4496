"""Who may use the API, the console and `semel mcp`: bearer tokens, and browsers' logins."""
