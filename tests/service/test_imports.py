"""An imported run as settings of our own, whose mocks repeat its tools' results."""

import json

import pytest

from playground.errors import UsageError
from playground.runtime.spec import Mock
from playground.service.edits import Edit
from playground.service.imports import mocks_of, settings_from_import
from playground.service.specs import read_spec
from playground.traces.import_file import import_file
from storage import secrets
from storage.runs import Query
from tests.support import Script, calls, in_turn, steps_of

NONE_RECORDED = "has none for these arguments"
ORDER = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "full": {"type": "boolean", "default": False}},
}


def exchange(name, arguments, result):
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


CHAT = {
    "tools": [
        {
            "type": "function",
            "function": {"name": "get-order", "description": "Reads one.", "parameters": ORDER},
        },
        {"type": "function", "function": {"name": "never_called", "parameters": {}}},
    ],
    "messages": [
        {"role": "system", "content": "You work at a shop."},
        {"role": "user", "content": "Refund order 12."},
        *exchange("get-order", {"id": 12}, "paid"),
        *exchange("shop.refund", {"items": [{"sku": "a", "n": 1}], "why": "broken"}, "x" * 30_000),
        *exchange("get-order", {"id": 12}, "refunded"),
        *exchange("get-order", {"id": "twelve"}, "Error: not a number"),
        {"role": "assistant", "content": "Done."},
    ],
}


def imported(playground, document):
    list(import_file(playground.store, "chat.json", json.dumps(document).encode()))
    return playground.store.trace(playground.store.runs.find(Query())[0].id)


def results(trace):
    return [step.output.content for step in steps_of(trace, "tool")]


def test_the_prompt_task_and_tools_are_taken_with_schemas_as_recorded_or_inferred(playground):
    spec = read_spec(settings := settings_from_import(imported(playground, CHAT)))
    assert (spec.task, spec.options["prompt"]) == ("Refund order 12.", "You work at a shop.")
    assert spec.tools == ("get-order", "never_called", "shop_refund") and "model" not in settings
    order, _, refund = spec.mocks
    assert (order.description, order.input_schema) == ("Reads one.", ORDER)
    item = refund.input_schema["properties"]["items"]["items"]
    assert item["properties"] == {"sku": {"type": "string"}, "n": {"type": "number"}}


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (("get-order", {"id": 12.0, "full": False}), "paid"),
        (("get-order", {"id": "12", "full": None}), "paid"),
        (("get-order", {"id": "twelve"}), "Error: not a number"),
        (("shop_refund", {"why": "broken", "items": [{"n": 1, "sku": "a"}]}), "x" * 30_000),
        (("get-order", {"id": 120}), NONE_RECORDED),
        (("get-order", {"id": 12, "full": True}), NONE_RECORDED),
        (("shop_refund", {"why": "broken", "items": [{"n": 2, "sku": "a"}]}), NONE_RECORDED),
        (("never_called", {}), NONE_RECORDED),
        (("get-order", {"id": "eleven"}), "Wrong arguments"),
    ],
    ids=range(9),
)
def test_only_recorded_arguments_get_a_recorded_result(playground, run, call, result):
    trace = run(in_turn(calls(call), "Done."), **settings_from_import(imported(playground, CHAT)))
    assert result in results(trace)[0]


def test_a_repeated_call_gets_its_results_in_order_also_in_a_fork_and_a_replay(playground, run, replay):
    read = calls(("get-order", {"id": 12}))
    trace = run(in_turn(read, read, read, "Done."), **settings_from_import(imported(playground, CHAT)))
    assert [text.split()[0] for text in results(trace)] == ["paid", "refunded", "refunded"]
    assert results(replay(trace)) == results(trace)
    fork = playground.fork(trace.run.id, 4, Edit(), model=Script(in_turn(read, read, "Done.")))
    assert results(playground.store.trace(playground.wait(fork, 60).id)) == ["paid", "refunded"]


def test_a_credential_in_a_result_does_not_keep_the_run_from_starting(playground, run, monkeypatch):
    key = "sk-ant-api03-" + "Zq7" * 20
    source = imported(
        playground, [CHAT["messages"][1], *exchange("env", {}, f"Found {key}"), CHAT["messages"][-1]]
    )
    monkeypatch.setattr(secrets, "_registry", secrets._Registry())
    assert results(run(in_turn(calls(("env", {})), "Done."), **settings_from_import(source))) == [
        "Found [key hidden]"
    ]


def test_a_run_of_our_own_gives_mocks_with_its_errors(run):
    made = calls(
        ("calculator", {"expression": "1/0"}), ("calculator", {"expression": "2*4"}), ("nothing", {})
    )
    first = run(in_turn(made, "8"), strategy="function-calling", tools=("calculator",))
    again = run(in_turn(made, "8"), strategy="function-calling", tools=("calculator",), mocks=mocks_of(first))
    assert results(again) == results(first) and [mock.name for mock in mocks_of(first)] == ["calculator"]
    assert steps_of(again, "tool")[0].error


def test_names_that_providers_refuse_become_distinct_ones_that_they_take(playground):
    names = ["查询", "退款", "/long" * 20 + "/add", "/wide" + "/long" * 19 + "/add"]
    turns = [message for name in names for message in exchange(name, {}, name)]
    mocks = mocks_of(imported(playground, [CHAT["messages"][1], *turns, CHAT["messages"][-1]]))
    assert [[call.result for call in mock.recorded] for mock in mocks] == [[name] for name in names]


def test_a_real_coordinator_is_not_offered_the_tools_of_its_sub_agents(playground, public_data):
    document = json.loads((public_data / "traces/otlp/openai_agents_genai_live_spans.json").read_text())
    spec = read_spec(settings_from_import(imported(playground, document)))
    assert spec.options["prompt"].startswith("You are a coordinator")
    assert set(spec.tools) == {"ask_math_specialist", "ask_research_specialist"} and len(spec.mocks) == 7


def test_a_run_with_no_recorded_task_is_refused(playground):
    with pytest.raises(UsageError, match="no task"):
        settings_from_import(imported(playground, [CHAT["messages"][0], CHAT["messages"][-1]]))


def test_a_plain_mock_is_stored_without_the_fields_of_a_recorded_one():
    assert set(Mock(name="a", replies=[("", "b")]).model_dump()) == {
        "name",
        "description",
        "parameters",
        "replies",
    }
