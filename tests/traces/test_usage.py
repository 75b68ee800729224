"""One call as each source counts it: 1,000 in (600 read, 100 written) and 250 out (200 of them thought)."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.models.usage import Counts, normalise_usage, parse_usage
from tests.support import steps_of
from tests.traces.files import REPLY, USER, observation, smith, traces
from tests.traces.otlp.support import flat, read

CACHED, THOUGHT, BOTH = (1000, 250, 600, 100, 0), (1000, 250, 600, 0, 200), (1000, 250, 600, 100, 200)
ANTHROPIC = {"input_tokens": 300, "output_tokens": 250}
ANTHROPIC |= {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 100}
GEMINI = {"promptTokenCount": 900, "toolUsePromptTokenCount": 100, "cachedContentTokenCount": 600}
GEMINI |= {"candidatesTokenCount": 50, "thoughtsTokenCount": 200}
GEMINI_SDK = {"prompt_token_count": 1000, "cached_content_token_count": 600, "total_token_count": 1250}
GEMINI_SDK |= {"candidates_token_count": 50, "thoughts_token_count": 200}
BEDROCK = {"inputTokens": 300, "outputTokens": 250, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 100}
INSPECT = {"output_tokens": 250, "total_tokens": 1250, "reasoning_tokens": 200}
INSPECT |= {"input_tokens_cache_read": 600, "input_tokens_cache_write": 100}
OPENAI = {
    "prompt_tokens": 1000,
    "completion_tokens": 250,
    "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
    "completion_tokens_details": {"reasoning_tokens": 200},
}
LANGCHAIN = {
    "input_tokens": 1000,
    "output_tokens": 250,
    "input_token_details": {
        "cache_read": 600,
        "ephemeral_5m_input_tokens": 60,
        "ephemeral_1h_input_tokens": 40,
    },
    "output_token_details": {"reasoning": 200},
}
OBJECTS = {
    "OpenAI": (OPENAI, BOTH),
    "reasoning only in the total": (OPENAI | {"completion_tokens": 50, "total_tokens": 1250}, BOTH),
    "Anthropic": (ANTHROPIC, CACHED),
    "LiteLLM": (
        {"prompt_tokens": 1000} | {k: v for k, v in ANTHROPIC.items() if k != "input_tokens"},
        CACHED,
    ),
    "MLflow": (ANTHROPIC | {"input_tokens": 1000, "total_tokens": 1250}, CACHED),
    "Gemini": (GEMINI | {"totalTokenCount": 1250}, THOUGHT),
    "Gemini with no total": (GEMINI, THOUGHT),
    "Gemini's SDK": (GEMINI_SDK, THOUGHT),
    "Bedrock": (BEDROCK | {"totalTokens": 1250}, CACHED),
    "Bedrock with little cached": (
        BEDROCK | {"inputTokens": 990, "cacheReadInputTokens": 10, "cacheWriteInputTokens": 0},
        (1000, 250, 10, 0, 0),
    ),
    "Inspect": (INSPECT | {"input_tokens": 300}, BOTH),
    "Inspect's older logs": (INSPECT | {"input_tokens": 1000}, BOTH),
    "LangChain": (LANGCHAIN, BOTH),
    "ATIF": (
        {"prompt_tokens": 1000, "completion_tokens": 250, "cached_tokens": 600}
        | {"extra": {"cache_creation_input_tokens": 100, "reasoning_output_tokens": 200}},
        BOTH,
    ),
}


def genai(model="m", **counts):
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": model, **flat("gen_ai.usage", counts)}


def inference(**counts):
    return {"openinference.span.kind": "LLM", **flat("llm.token_count", counts)}


def vercel(provider, metadata=None, **counts):
    own = {"ai.operationId": "ai.streamText.doStream", "ai.model.provider": provider}
    return own | {"ai.response.providerMetadata": json.dumps(metadata or {})} | flat("ai.usage", counts)


SMALL = {"cache_read": {"input_tokens": 200}, "input_tokens": 800, "output_tokens": 250}
SPANS = {
    "GenAI": (genai("claude", **SMALL | {"input_tokens": 1000}), "", (1000, 250, 200, 0, 0)),
    "Strands, cache apart": (genai(**SMALL, total_tokens=1250), "", (1000, 250, 200, 0, 0)),
    "Strands, cache only in the total": (
        genai("us.anthropic.claude", input_tokens=300, output_tokens=250, total_tokens=1250),
        "",
        (1000, 250, 0, 0, 0),
    ),
    "OpenLLMetry on Bedrock": (
        genai(**SMALL, total_tokens=1050),
        "opentelemetry.instrumentation.bedrock",
        (1000, 250, 200, 0, 0),
    ),
    "OpenLLMetry on Gemini": (
        genai(input_tokens=1000, output_tokens=50, total_tokens=1250, cache_read_input_tokens=600),
        "",
        THOUGHT,
    ),
    "OpenInference": (
        inference(prompt=1000, completion=250, prompt_details={"cache_read": 600, "cache_write": 100}),
        "",
        CACHED,
    ),
    "OpenInference, cache only in the response": (
        inference(prompt=300, completion=250) | {"output.value": json.dumps({"usage": ANTHROPIC})},
        "",
        CACHED,
    ),
    "OpenInference, Gemini's tool input": (
        inference(prompt=900, completion=50, total=1250)
        | {"output.value": json.dumps({"usageMetadata": GEMINI})},
        "",
        THOUGHT,
    ),
    "ADK, thinking only in the response": (
        genai(input_tokens=1000, output_tokens=50)
        | {"gcp.vertex.agent.llm_request": '{"model": "m"}'}
        | {"gcp.vertex.agent.llm_response": json.dumps({"usage_metadata": GEMINI_SDK})},
        "",
        THOUGHT,
    ),
    "Vercel 5 on Anthropic": (
        vercel(
            "anthropic.messages",
            {"anthropic": {"cacheCreationInputTokens": 100}},
            **{"inputTokens": 700, "outputTokens": 250, "totalTokens": 950, "cachedInputTokens": 200},
        ),
        "",
        (1000, 250, 200, 100, 0),
    ),
    "Vercel 5 on Gemini": (
        vercel("google", inputTokens=1000, outputTokens=50, totalTokens=1250, reasoningTokens=200),
        "",
        (1000, 250, 0, 0, 200),
    ),
    "Vercel 6 on Anthropic": (
        vercel("anthropic", {"anthropic": {"usage": ANTHROPIC}}, inputTokens=1000, outputTokens=250)
        | {"ai.usage.cachedInputTokens": 600},
        "",
        CACHED,
    ),
    "Vercel 6 on Bedrock": (
        vercel("amazon-bedrock", inputTokens=1000, outputTokens=250, cachedInputTokens=600)
        | flat("ai.usage.inputTokenDetails", {"cacheReadTokens": 600, "cacheWriteTokens": 100}),
        "",
        CACHED,
    ),
    "MLflow, decoded": (
        {"mlflow.spanType": "LLM", "mlflow.chat.tokenUsage": {"input_tokens": 1000, "output_tokens": 250}}
        | {"mlflow.spanOutputs": {"usage": OPENAI}},
        "",
        BOTH,
    ),
}
LANGFUSE = {
    "kinds that do not overlap": (
        {"input": 300, "input_cached_tokens": 600, "input_cache_creation": 100, "output": 50}
        | {"output_reasoning_tokens": 200, "total": 1250},
        BOTH,
    ),
    "kinds that do": (
        {"input": 1000, "input_cached_tokens": 600, "output": 250, "total": 1250},
        (1000, 250, 600, 0, 0),
    ),
    "passed on from OpenTelemetry": (
        {"input": 1000, "output": 250, "prompt_details.cache_read": 600, "completion_details.reasoning": 200}
        | {"total": 2050},
        THOUGHT,
    ),
    "Gemini": ({"input": 1000, "output": 50, "cached_content_token_count": 600, "total": 1250}, THOUGHT),
    "OpenAI": (OPENAI, BOTH),
}


def figures(usage):
    details = (usage.cached_tokens, usage.cache_write_tokens, usage.reasoning_tokens)
    return usage.input_tokens, usage.output_tokens, *(count or 0 for count in details)


def only_call(playground, document):
    (call,) = steps_of(traces(playground.store, document)[0], "model")
    return call


@pytest.mark.parametrize("source", OBJECTS)
def test_a_usage_object_is_read_by_its_providers_rule(source):
    reported, wanted = OBJECTS[source]
    assert figures(parse_usage(reported)) == wanted


@pytest.mark.parametrize("source", SPANS)
def test_a_span_is_read_by_its_conventions_rule(source):
    attributes, scope, wanted = SPANS[source]
    assert figures(read(attributes, scope=scope).usage) == wanted


@pytest.mark.parametrize("source", LANGFUSE)
def test_langfuse_counts_no_kind_twice(playground, source):
    details, wanted = LANGFUSE[source]
    generation = observation("a", "GENERATION", 1, [USER], REPLY, None, usageDetails=details)
    assert figures(only_call(playground, [generation]).usage) == wanted


def test_langsmith_takes_the_details_that_its_totals_lack(playground):
    totals = {"prompt_tokens": 1000, "completion_tokens": 250, "total_cost": "0.5"}
    run = smith("a", "llm", 1, {"messages": [USER]}, REPLY | {"usage_metadata": LANGCHAIN}, None, **totals)
    usage = only_call(playground, [run]).usage
    assert (figures(usage), usage.cost) == (BOTH, 0.5)


@pytest.mark.parametrize(
    ("response", "wanted", "cause"),
    [
        (
            {
                "candidates": [
                    {"content": {"role": "model", "parts": [{"text": "Fi"}]}, "finishReason": "MAX_TOKENS"}
                ]
            }
            | {"usageMetadata": GEMINI},
            THOUGHT,
            "limit on reply tokens",
        ),
        (
            {"output": {"message": {"role": "assistant", "content": [{"text": "Fi"}]}}}
            | {"stopReason": "guardrail_intervened", "usage": BEDROCK},
            CACHED,
            "content filter",
        ),
    ],
)
def test_a_saved_response_gives_its_tokens_and_why_it_ended_early(playground, response, wanted, cause):
    call = only_call(playground, {"messages": [USER], "response": response})
    assert figures(call.usage) == wanted and cause in call.flags[0].message


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        (
            genai() | {"gen_ai.response.finish_reasons": ["FinishReason.MAX_TOKENS"]},
            "FinishReason.MAX_TOKENS",
        ),
        (genai() | {"gen_ai.response.finish_reasons": '["end_turn"]'}, ""),
        (inference() | {"output.value": '{"stopReason": "max_tokens"}'}, "max_tokens"),
        (inference() | {"output.value": '{"candidates": [{"finish_reason": "SAFETY"}]}'}, "SAFETY"),
        (inference() | {"output.value": '{"message": "length", "choices": ["error"]}'}, ""),
        (vercel("google") | {"ai.response.finishReason": "content-filter"}, "content-filter"),
    ],
)
def test_each_providers_word_for_an_early_end_is_known(attributes, reason):
    assert read(attributes).early_end == reason


COUNT = st.none() | st.integers(0, 50)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.builds(Counts, *[COUNT] * 6), st.sampled_from(["", "bedrock"]), st.booleans())
def test_the_parts_lie_inside_the_counts_and_no_reported_token_is_lost(counts, provider, apart):
    if usage := normalise_usage(counts, provider, apart):
        sent, written, read_, stored, thought = figures(usage)
        assert read_ + stored <= sent and thought <= written and sent + written >= (counts.total or 0)
