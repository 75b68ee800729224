"""Messages in the dialects of providers and frameworks, told apart by their shape."""

from playground.exchange.messages.blocks import text_of
from playground.exchange.messages.tools import tools_of
from playground.exchange.messages.turns import Turn, final_text, is_message, messages_of, reply_of, turns_of

__all__ = ["Turn", "final_text", "is_message", "messages_of", "reply_of", "text_of", "tools_of", "turns_of"]
