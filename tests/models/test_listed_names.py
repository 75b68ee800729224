import pytest

from playground.models.listed_names import listed_model
from playground.models.prices import PriceList
from playground.models.usage import parse_usage
from storage.records import Usage

NAMES = {
    "gpt-4o-mini-2024-07-18": "openai gpt-4o-mini",
    "gpt-4o-2024-05-13": "openai gpt-4o-2024-05-13",
    "openai/gpt-4o": "openai gpt-4o",
    "openai:gpt-4o": "openai gpt-4o",
    "litellm_proxy/openai/gpt-5-codex": "openai gpt-5",
    "openhands/gpt-5-codex": "openai gpt-5",
    "Azure/gpt-4.1-mini": "azure gpt-4.1-mini",
    "o3-mini-2025-01-31": "openai o3-mini",
    "claude-sonnet-4-20250514": "anthropic claude-sonnet-4-0",
    "claude-opus-4-6[1m]": "anthropic claude-opus-4-6",
    "anthropic/claude-3-5-sonnet-latest": "anthropic claude-3-5-sonnet",
    "vertex_ai/claude-sonnet-4-5@20250929": "google claude-sonnet-4-5",
    "us.anthropic.claude-sonnet-4-5-20250929-v1:0": "aws regional.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "models/gemini-2.0-flash-001": "google gemini-2.0-flash",
    "gemini/gemini-3.1-pro-preview-customtools": "google gemini-3.1-pro-preview",
    "mistral/mistral-small-latest": "mistral mistral-small-latest",
    "openrouter/anthropic/claude-sonnet-4.5": "openrouter anthropic/claude-sonnet-4.5",
}


@pytest.mark.parametrize(("name", "listed"), NAMES.items())
def test_a_dated_or_prefixed_name_finds_its_model(name, listed):
    provider, info = listed_model(name)
    assert f"{provider.id} {info.id}" == listed


@pytest.mark.parametrize(
    "name",
    [
        *("", "haiku", "claude-opus-4-10", "claude-sonnet-4-5-distilled", "gpt-5-nano-ours", "my-gpt-4o"),
        *("ollama/gpt-4o", "hosted_vllm/deepseek-chat", "gpt-oss-20b", "deepseek-r1", "mistral:7b"),
    ],
)
def test_a_name_that_is_only_similar_or_could_be_self_hosted_has_no_price(name):
    assert listed_model(name) is None


def test_reads_writes_and_writes_for_an_hour_each_have_their_rate():
    reported = {
        "input_tokens": 100,
        "cache_read_input_tokens": 10_000,
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000},
        "output_tokens": 50,
    }
    usage = PriceList({}).priced("claude-sonnet-4-5", parse_usage(reported))
    assert usage.cost == pytest.approx((100 * 3 + 10_000 * 0.3 + 1000 * 3.75 + 2000 * 6 + 50 * 15) / 1e6)


def test_the_rate_is_that_of_the_prompts_size_and_the_calls_date():
    listed = PriceList({})
    assert [listed.price("claude-sonnet-4-5", Usage(size, 1)).input for size in (200_000, 200_001)] == [3, 6]
    may_2025, july_2025 = 1_746_100_000, 1_751_400_000
    assert [listed.price("o3", Usage(1, 1), time).input for time in (may_2025, july_2025)] == [10, 2]
