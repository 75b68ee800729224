"""Reading the Messages API's replies, and sending their thinking back."""

import gzip
import json

import pytest
import yaml

from playground.models import prices
from playground.models.anthropic.api import settings_for
from playground.models.anthropic.requests import build
from playground.models.remote.endpoints import PRESETS
from storage.records import Message, Usage, decode, encode
from tests.loopback import plain, stream
from tests.models.anthropic.support import says, text, thought, use
from tests.models.openai.support import TOOLS, ask, isolated, request, results  # noqa: F401

BLOCKS = [
    thought("First é."),
    {"type": "redacted_thinking", "data": "ZW5jcnlwdGVk"},
    text("Looking."),
    use("search", {"query": "x"}),
    thought("", "b21pdHRlZA=="),
    text("And adding."),
    use("calculator", {}, "toolu_2"),
]


def reply_to(response):
    return ask(response, request(tools=TOOLS), prefix="anthropic")[0].reply


def sent_back(message):
    stored = decode(encode(message), Message)
    return build(settings_for("tiny", ""), request(*results(stored), tools=TOOLS)).body["messages"][1][
        "content"
    ]


@pytest.mark.parametrize(
    "response", [says(*BLOCKS), plain({"type": "message", "content": BLOCKS, "stop_reason": "tool_use"})]
)
def test_signed_and_redacted_thinking_goes_back_intact_and_in_its_place(response):
    message = reply_to(response).message
    assert (message.content, message.reasoning) == ("Looking.\n\nAnd adding.", "First é.")
    assert sent_back(message) == BLOCKS


def test_thinking_that_was_cut_off_before_its_signature_is_shown_and_not_sent_back():
    reply = reply_to(says(thought("Half", ""), finish="max_tokens"))
    assert (reply.message.reasoning, reply.message.echo, reply.cut_off) == ("Half", "", True)


def test_a_call_cut_off_before_its_arguments_is_not_taken_for_one_with_none():
    assert reply_to(says(use("search", {}), finish="max_tokens")).calls[0].arguments == ""


def test_cache_reads_and_writes_are_counted_within_the_input_and_priced_apart():
    counts = {"input_tokens": 1000, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 200}
    usage = reply_to(says("87", usage=counts | {"output_tokens_details": {"thinking_tokens": 4}})).usage
    assert usage == Usage(1500, 9, 300, 4, cache_write_tokens=200)
    cost = prices.look_up(PRESETS["anthropic"].base_url, "claude-haiku-4-5").cost(usage)
    assert cost == pytest.approx((1000 + 300 * 0.1 + 200 * 1.25 + 9 * 5) / 1e6)


def body_of(part):
    if "parsed_body" in part:
        return json.dumps(part["parsed_body"]).encode()
    body = part["body"]["string"] if isinstance(part["body"], dict) else part["body"]
    data = body.encode() if isinstance(body, str) else body
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def test_real_exchanges_give_their_figures_and_thinking_goes_back_as_the_real_clients_sent_it(public_data):
    expected = json.loads((public_data / "logs/expected.json").read_text())
    files, compared = sorted(public_data.glob("logs/cassettes/anthropic_*.yaml")), 0
    for file in files:
        calls = [
            c for c in yaml.safe_load(file.read_text())["interactions"] if "/messages" in c["request"]["uri"]
        ]
        replies = [reply_to(stream(body_of(call["response"]))) for call in calls]
        figures = expected[f"cassettes/{file.name}"]
        for ours, theirs in (
            ("input_tokens",) * 2,
            ("output_tokens",) * 2,
            ("cached_tokens", "cached_read_tokens"),
        ):
            assert sum(getattr(reply.usage, ours) for reply in replies) == figures[theirs], file.name
        assert figures["last_assistant"].strip() in replies[-1].text
        if replies[0].message.echo and replies[0].calls:
            assert (
                sent_back(replies[0].message)
                == json.loads(body_of(calls[1]["request"]))["messages"][1]["content"]
            )
            compared += 1
    assert (len(files), compared) == (6, 2)
