"""Models behind an OpenAI-compatible server. Only `transport` imports openai, and only once it is needed."""
