"""Reads a call's token counts and cost from the server's usage, or estimates them and says so."""

from functools import partial

from playground.models import token_counts
from playground.parsing.loose_json import Record, amount, count
from playground.runtime.model import Request
from storage.records import Message, Usage

CUT_SHARE = 0.65
CUT_TOKENS = 200
XAI_TICKS_PER_DOLLAR = 10**10


def read_usage(reported: Record, request: Request, reply: Message) -> Usage:
    """Reads usage under the field names of both APIs, and of the servers that add their own."""

    first = partial(count, reported)
    prompt, output = first("prompt_tokens", "input_tokens"), first("completion_tokens", "output_tokens")
    cached = first(
        *("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens"),
        *("prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens"),
    )
    stored = first(
        *("prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens"),
        "cache_creation_input_tokens",
    )
    reasoning = first(
        *("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens"),
        "reasoning_tokens",
    )
    cost, total = reported_cost(reported), first("total_tokens")
    if prompt and output is None and total and total > prompt:
        output = total - prompt
    # No prompt is empty, so a server that reports zero did not count.
    if not prompt or output is None:
        written = token_counts.message_tokens(reply) - token_counts.MESSAGE_FRAME
        written += token_counts.text_tokens(reply.reasoning)
        return Usage(prompt or prompt_tokens(request), output or written, cost=cost, estimated=True)
    # Most servers count the cache within the prompt. Some pass on Anthropic's way, which is beside it.
    cache = (cached or 0) + (stored or 0)
    beside = cache if "cache_creation_input_tokens" in reported else max(cached or 0, stored or 0)
    if beside > prompt or (cache and total == prompt + cache + output and cache != reasoning):
        prompt += cache
    # Gemini and xAI bill reasoning as output, but leave it out of the completion tokens.
    if (unlisted := (total or 0) - prompt - output) > 0:
        output, reasoning = output + unlisted, reasoning or unlisted
    elif reasoning and reasoning > output and total is None:
        output += reasoning
    return Usage(prompt, output, cached, reasoning, cost, cache_write_tokens=stored)


def reported_cost(reported: Record) -> float | None:
    """Returns the cost in US dollars that a server reports for a call, or None."""
    if (ticks := amount(reported, "cost_in_usd_ticks")) is not None:
        return ticks / XAI_TICKS_PER_DOLLAR
    cost = amount(reported, "cost.total_cost", "cost")
    upstream = amount(reported, "cost_details.upstream_inference_cost")
    # With the user's own provider key, OpenRouter's `cost` is only its fee, and the provider bills the
    # rest. Without one, the upstream cost is given too, but is part of `cost`.
    own_key = reported.get("is_byok", upstream is not None and (cost or 0) < upstream / 2)
    if own_key is True:
        return None if upstream is None else (cost or 0) + upstream
    return cost


def prompt_tokens(request: Request) -> int:
    return sum(map(token_counts.message_tokens, request.messages)) + token_counts.tool_tokens(request.tools)


def probably_cut(usage: Usage, request: Request) -> bool:
    """Whether the server read far less than was sent.

    The estimate can run high for some scripts, so the lower of two measures is used.
    """
    characters = sum(
        len(message.text) + sum(len(call.arguments) for call in message.calls) for message in request.messages
    )

    def far_above(tokens: int) -> bool:
        return usage.input_tokens < min(tokens * CUT_SHARE, tokens - CUT_TOKENS)

    return not usage.estimated and far_above(characters // 4) and far_above(prompt_tokens(request))
