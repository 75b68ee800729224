"""Converts each provider's and convention's token counts to a `Usage`.

In a `Usage`, tokens read from a cache or written to it are part of the input, and reasoning tokens are part
of the output. Anthropic, Bedrock and Inspect count the cache beside the input, and Gemini counts thinking
beside the output. Some instrumentations add those in and others pass them on, so a reported total decides
wherever there is one. docs/reference/imported-runs.md has the rule of each source.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

from playground.models.remote.usage import reported_cost
from playground.parsing.loose_json import count, first, number, record
from storage.records import Usage

_INPUT = (
    *("input_tokens", "prompt_tokens", "inputTokens", "promptTokens"),
    *("promptTokenCount", "prompt_token_count", "prompt_eval_count"),
)
_GEMINI_OUTPUT = ("candidatesTokenCount", "candidates_token_count")
_OUTPUT = ("output_tokens", "completion_tokens", "outputTokens", "completionTokens", "eval_count")
_TOTAL = ("total_tokens", "totalTokens", "totalTokenCount", "total_token_count")
_GEMINI_TOOL_INPUT = ("toolUsePromptTokenCount", "tool_use_prompt_token_count")
_GEMINI_THOUGHTS = ("thoughtsTokenCount", "thoughts_token_count")
_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens", "input_tokens_cache_read")
_WRITE_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens", "input_tokens_cache_write")
_READ = (
    *("cached_tokens", "cache_read", "cache_read_tokens", "cachedInputTokens", "cacheReadTokens"),
    *("cachedContentTokenCount", "cached_content_token_count", "prompt_cache_hit_tokens"),
)
_WRITE = ("cache_write_tokens", "cache_creation", "cache_write_input_tokens", "cacheWriteTokens")
_WRITE_BY_LIFETIME = ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
_REASONING = (
    *("reasoning_tokens", "reasoning", "reasoningTokens", "reasoning_output_tokens"),
    *("thinking_tokens", "thoughts_tokens", *_GEMINI_THOUGHTS),
)
_DETAILS = (
    *("prompt_tokens_details", "input_tokens_details", "input_token_details", "prompt_token_details"),
    *("completion_tokens_details", "output_tokens_details", "output_token_details"),
    *("completion_token_details", "inputTokenDetails", "outputTokenDetails", "extra"),
)
_HOLDERS = ("usage", "usage_metadata", "usageMetadata", "llm_output.token_usage")
_CACHE_APART = re.compile(r"anthropic|claude|bedrock|amazon\.", re.I)


@dataclass(frozen=True)
class Counts:
    """The figures of one call as its source gives them."""

    input: int | None
    output: int | None
    total: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    cost: float | None = None
    hour_cache: int | None = None


def counts_cache_apart(provider: str) -> bool:
    """Whether this provider or model leaves cached tokens out of the input count of its own API."""
    return bool(_CACHE_APART.search(provider))


def normalise_usage(counts: Counts, provider: str = "", cache_apart: bool = False) -> Usage | None:
    """Returns the call's usage, or None if its input is not counted or all of its counts are 0.

    `provider` names the provider, the model or both. `cache_apart` says that the source is known to leave the
    cache out of the input, whatever its total says.
    """
    sent, written, reasoning = counts.input, counts.output, counts.reasoning
    cache = (counts.cache_read or 0) + (counts.cache_write or 0)
    if sent is None and counts.total and written is not None:
        sent = max(counts.total - written, 0)
    if written is None and counts.total and sent is not None:
        written = max(counts.total - sent, 0)
    written = written or 0
    if sent is None or not (sent or written or cache):
        return None

    rest = max((counts.total or 0) - sent - written, 0)
    only_in_total = rest != reasoning and rest in (cache, cache + (reasoning or 0))
    if cache_apart or cache > sent or only_in_total:
        sent, rest = sent + cache, max(rest - cache, 0)
    if reasoning and (reasoning <= rest or reasoning > written):
        written, rest = written + reasoning, max(rest - reasoning, 0)
    # What is only in the total is thinking, unless that is accounted for. Then it is the cache of a provider
    # that counts it apart, or what Gemini's own tools fed to the model.
    if reasoning or counts_cache_apart(provider):
        sent += rest
    elif rest:
        written, reasoning = written + rest, rest
    return Usage(
        *(sent, written, counts.cache_read, reasoning, counts.cost),
        cache_write_tokens=counts.cache_write,
        hour_cache_tokens=counts.hour_cache,
    )


def parse_usage(reported: object, provider: str = "") -> Usage | None:
    """Reads a usage object in the names of any provider or framework."""
    if not (given := record(reported)):
        return None
    details = [record(given[name]) for name in _DETAILS if name in given]
    flat = {
        name: value
        for part in (*(record(one.get("raw")) for one in details), *details, given)
        for name, value in part.items()
        if value is not None
    }
    sent, total = count(given, *_INPUT), count(given, *_TOTAL) or None
    written = count(given, *_OUTPUT, *_GEMINI_OUTPUT)
    if sent is not None:
        sent += count(given, *_GEMINI_TOOL_INPUT) or 0
    # Gemini leaves out a count of 0, as when it spent the whole limit on thinking.
    if (thoughts := count(given, *_GEMINI_THOUGHTS)) and (total is None or written is None):
        written = (written or 0) + thoughts
    by_lifetime = sum(count(flat, name) or 0 for name in _WRITE_BY_LIFETIME)
    counts = Counts(
        sent,
        written,
        total,
        count(flat, *_READ_APART, *_READ),
        count(flat, *_WRITE_APART, *_WRITE) or by_lifetime or None,
        count(flat, *_REASONING),
        reported_cost(given) if "cost" in given else number(given, "cost_usd", "total_cost"),
        count(flat, "ephemeral_1h_input_tokens", "cache_creation.ephemeral_1h_input_tokens") or None,
    )
    # LiteLLM, MLflow and Inspect's older logs give Anthropic's names beside an input that includes them.
    apart = first(given, *_READ_APART, *_WRITE_APART) is not None
    return normalise_usage(counts, provider, apart and total is None and "prompt_tokens" not in given)


def response_usage(response: object, provider: str = "") -> Usage | None:
    """Reads the usage that a provider's response holds."""
    return parse_usage(first(response, *_HOLDERS), provider)


def merge_usage(*reports: Usage | None) -> Usage | None:
    """Joins several reports of one call. One that is smaller has left out the cache or the thinking."""
    if len(present := [report for report in reports if report]) < 2:
        return next(iter(present), None)
    # A report that names no reasoning beside a larger total has taken Gemini's tool input for thinking.
    if len({report.input_tokens + report.output_tokens for report in present}) == 1:
        present.sort(key=lambda report: -report.input_tokens)
        best = present[0]
        present = [
            report if report.input_tokens == best.input_tokens else replace(best, cost=report.cost)
            for report in present
        ]
    details: dict[str, Any] = {}
    for name in ("cached_tokens", "cache_write_tokens", "hour_cache_tokens", "reasoning_tokens", "cost"):
        values = [value for report in present if (value := getattr(report, name)) is not None]
        details[name] = next(filter(None, values), values[0] if values else None)
    return replace(
        present[0],
        input_tokens=max(report.input_tokens for report in present),
        output_tokens=max(report.output_tokens for report in present),
        **details,
    )
