"""Classifies the finish reasons of providers and tracing conventions."""

import re
from functools import lru_cache
from typing import Literal

Finish = Literal["complete", "length", "filtered", "malformed", "aborted", "unknown"]
"""`malformed` is a tool call that the server could not parse; `aborted` is the server giving up."""

_WORDS: dict[Finish, str] = {
    "complete": "stop stop_sequence stop_word end_turn end eos eos_token complete completed finished normal "
    "tool_calls tool_call tool_use tool_execution function_call",
    "length": "length max_tokens max_output_tokens max_length token_limit model_length error_limit "
    "model_context_window_exceeded context_length_exceeded",
    "filtered": "content_filter content_filtered guardrail_intervened refusal safety sensitive recitation "
    "language blocklist prohibited_content spii image_safety image_prohibited_content error_toxic",
    "malformed": "malformed_function_call unexpected_tool_call malformed_tool_use malformed_model_output",
    "aborted": "abort aborted cancelled canceled user_cancel error failed timeout network_error "
    "insufficient_system_resource",
}
_MEANINGS = {word.replace("_", ""): finish for finish, words in _WORDS.items() for word in words.split()}


@lru_cache(maxsize=256)
def classify(reason: str) -> Finish:
    """Says what a finish reason means, in any spelling: `MAX_TOKENS`, `maxTokens`, `FinishReason.MAX_TOKENS`.

    Where a reason has parts, as Gemini's `function_call_filter: MALFORMED_FUNCTION_CALL` does, the last
    known one counts. A word that is not listed, or an empty one, is `unknown`.
    """
    parts = (re.sub(r"[^a-z]", "", part) for part in reversed(re.split(r"[.:]", reason.lower())))
    return next((_MEANINGS[part] for part in parts if part in _MEANINGS), "unknown")


def is_cut_off(reason: str) -> bool:
    """Whether the reason is one that is known to end a reply before the model had finished it."""
    return classify(reason) not in ("complete", "unknown")


def explain(reason: str) -> str:
    """Says why a reply is incomplete, in words that follow "The reply"."""
    causes: dict[Finish, str] = {
        "length": "was cut off at the limit on reply tokens",
        "filtered": "was ended by the provider's content filter",
        "malformed": "holds a tool call that the server could not parse",
    }
    return causes.get(classify(reason), f"was ended early by the server (finish reason {reason[:60]!r})")
