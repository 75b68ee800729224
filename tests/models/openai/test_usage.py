"""Tokens and cost are the server's, or labelled as estimates, or unknown."""

import pytest

from playground.models import prices
from playground.models.remote.endpoints import PRESETS
from playground.models.remote.model import RemoteModel
from storage.records import Message, ToolCall, Usage
from tests.loopback import says
from tests.models.openai.support import ask, isolated, request  # noqa: F401

COUNTS = {"prompt_tokens": 100, "completion_tokens": 30}
LONG = request(Message("user", "The harbour of Arden was dredged twice in that decade. " * 400))


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        (COUNTS, Usage(100, 30)),
        (COUNTS | {"prompt_tokens_details": None, "total_tokens": 130}, Usage(100, 30)),
        (COUNTS | {"prompt_tokens_details": {"cached_tokens": 64}}, Usage(100, 30, cached_tokens=64)),
        (COUNTS | {"completion_tokens_details": {"reasoning_tokens": 9}}, Usage(100, 30, reasoning_tokens=9)),
        (COUNTS | {"total_tokens": 200}, Usage(100, 100, reasoning_tokens=70)),
        (COUNTS | {"cost": 0.0042}, Usage(100, 30, cost=0.0042)),
        (
            COUNTS | {"prompt_tokens_details": {"cache_write_tokens": 80}},
            Usage(100, 30, cache_write_tokens=80),
        ),
        (COUNTS | {"prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 36}, Usage(100, 30, 64)),
        (COUNTS | {"cache_read_input_tokens": 50, "total_tokens": 180}, Usage(150, 30, 50)),
        (COUNTS | {"cache_creation_input_tokens": 900}, Usage(1000, 30, cache_write_tokens=900)),
        (COUNTS | {"completion_tokens_details": {"reasoning_tokens": 70}}, Usage(100, 100, None, 70)),
        ({"prompt_tokens": 100, "total_tokens": 130}, Usage(100, 30)),
    ],
)
def test_usage_in_a_last_chunk_with_no_choices_is_the_real_usage(reported, usage):
    assert ask(says("87", usage=reported))[0].reply.usage == usage


UPSTREAM = {"cost_details": {"upstream_inference_cost": 0.02}}


@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        (UPSTREAM | {"cost": 0}, 0.02),
        (UPSTREAM | {"cost": 0.001}, 0.021),
        (UPSTREAM | {"cost": 0.001, "is_byok": True}, 0.021),
        (UPSTREAM | {"cost": 0.02, "is_byok": False}, 0.02),
        (UPSTREAM | {"cost": 0.02}, 0.02),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": None}}, None),
        ({"cost": {"request_cost": 0.005, "total_cost": 0.006}}, 0.006),
        ({"cost_in_usd_ticks": 30_000_000}, 0.003),
    ],
)
def test_a_reported_cost_is_all_that_the_call_cost_and_no_part_of_it_twice(reported, cost):
    assert ask(says("87", usage=COUNTS | reported))[0].reply.usage.cost == pytest.approx(cost)


def test_tokens_written_to_a_cache_and_a_service_tier_have_their_own_prices():
    def cost(model, tier="", **cache):
        return prices.look_up(PRESETS["openai"].base_url, model, tier).cost(Usage(10_000, 0, **cache))

    assert cost("gpt-5.6-terra", cache_write_tokens=10_000) == pytest.approx(cost("gpt-5.6-terra") * 1.25)
    assert cost("gpt-4o-mini", cache_write_tokens=10_000) == cost("gpt-4o-mini")
    assert cost("gpt-5", "flex") == pytest.approx(cost("gpt-5") / 2)


@pytest.mark.parametrize(
    ("preset", "model", "limit"),
    [
        ("openai", "gpt-5", 272_000),
        ("openai", "gpt-5.4-mini", 272_000),
        ("openai", "gpt-5.4", 922_000),
        ("openrouter", "openai/gpt-5.2", 272_000),
        ("anthropic", "claude-haiku-4-5", 168_000),
    ],
)
def test_the_largest_prompt_is_the_input_limit_and_not_the_context_window(preset, model, limit):
    assert prices.look_up(PRESETS[preset].base_url, model).window == limit


@pytest.mark.parametrize("reported", [None, (0, 0), {"prompt_tokens": "many"}, {"prompt_tokens": -1}])
def test_missing_usage_is_a_labelled_estimate(reported):
    made, _ = ask(says("It is 87.", usage=reported), LONG)
    usage = made.reply.usage
    assert usage.estimated and 4000 < usage.input_tokens < 6000 and 0 < usage.output_tokens < 10
    assert (usage.cost, made.flags) == (None, [])


def test_far_fewer_prompt_tokens_than_were_sent_are_flagged_with_the_setting_to_change():
    made, _ = ask(says("87", usage=(2048, 1)), LONG, prefix="ollama")
    [(kind, message)] = made.flags
    assert kind == "prompt-cut" and "2,048" in message and "OLLAMA_CONTEXT_LENGTH" in message


@pytest.mark.parametrize(
    ("asked", "tokens"),
    [(LONG, 4400), (request(), 5), (request(Message("user", "Гавань углубляли дважды. " * 400)), 2800)],
    ids=["prose", "short", "a script that the estimate overrates"],
)
def test_a_prompt_that_was_read_whole_is_not_flagged(asked, tokens):
    assert ask(says("87", usage=(tokens, 1)), asked)[0].flags == []


def test_a_hosted_model_has_its_price_with_cached_tokens_cheaper_and_room_for_a_reply():
    listing = prices.look_up(PRESETS["openai"].base_url, "gpt-4o-mini")
    assert listing.cost(Usage(100_000, 10_000)) == pytest.approx(0.015 + 0.006)
    assert listing.cost(Usage(100_000, 0, cached_tokens=100_000)) == pytest.approx(0.0075)
    assert 64_000 < listing.window < 128_000


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_an_example_model_is_priced_exactly_where_it_is_hosted(preset):
    cost = prices.look_up(preset.base_url, preset.example_model).cost(Usage(1000, 1000))
    assert bool(cost) == bool(preset.key_env)


@pytest.mark.parametrize(
    ("address", "model"),
    [
        ("http://127.0.0.1:8000/v1", "gpt-4o-mini"),
        ("https://models.example/v1", "gpt-4o-mini"),
        ("https://api.openai.com.example/v1", "gpt-4o-mini"),
        (PRESETS["openai"].base_url, "no-such-model"),
    ],
)
def test_an_unknown_address_or_model_has_no_price_and_no_window(address, model):
    listing = prices.look_up(address, model)
    assert (listing.window, listing.cost(Usage(1000, 1000))) == (None, None)


def test_a_known_price_is_applied_unless_the_server_gives_its_own(monkeypatch):
    price = prices.Price(input=1_000_000, output=0)
    monkeypatch.setattr(prices, "look_up", lambda *_: prices.Listing(price=lambda _: price))
    assert ask(says("87", usage=COUNTS))[0].reply.usage.cost == 100
    assert ask(says("87", usage=COUNTS | {"cost": 0}))[0].reply.usage.cost == 0


def test_reasoning_counts_against_the_budget_only_where_the_server_reads_it_again():
    count, calls = RemoteModel("ollama", "tiny", None, None).count, (ToolCall("search", "{}", "a"),)
    bare = count(Message("assistant", calls=calls))
    assert count(Message("assistant", calls=calls, reasoning="Let me see")) == bare
    echo = '{"reasoning_field": "reasoning"}'
    assert count(Message("assistant", calls=calls, reasoning="Let me see", echo=echo)) == bare + 3
