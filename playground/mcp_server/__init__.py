"""Serves the saved runs to MCP clients, such as coding agents, through tools that only read."""
