"""The SQL of tokens and logins."""
