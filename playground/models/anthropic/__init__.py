"""Models behind Anthropic's Messages API. Only `transport` needs the anthropic package at import."""
