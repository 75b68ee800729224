"""Models behind an OpenAI-compatible server. Only `transport` imports the openai package."""
