"""One model call, one tool call and one agent, in every convention."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from playground.traces.otlp import native
from playground.traces.otlp.reader import SpanReader, split_spans
from playground.traces.reconstruct import reconstruct_run
from playground.traces.records import ImportedTrace
from storage.records import Message, Sampling, ToolCall, ToolSchema, Trace, Usage, decode, encode
from tests.traces.otlp.support import any_value, dumped, flat, original, read

ARGUMENTS = {"town": "Zoë"}
SCHEMA = {"type": "object", "properties": {"town": {"type": "string"}}}
TOOL = {"name": "count", "description": "Counts.", "parameters": SCHEMA}
PROMPT = (
    Message("system", "Be brief."),
    Message("user", "How many?"),
    Message("assistant", "", (ToolCall("count", '{"town": "Zoë"}', "c1"),)),
    Message("tool", "12", call_id="c1", tool="count"),
)
REPLY = Message("assistant", "Twelve.")
FUNCTION = {"name": "count", "arguments": json.dumps(ARGUMENTS, separators=(",", ":"))}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "How many?"},
    {"role": "assistant", "tool_calls": [{"id": "c1", "function": FUNCTION}]},
    {"role": "tool", "tool_call_id": "c1", "content": "12"},
]
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": "How many?"}]},
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "count", "arguments": ARGUMENTS}],
    },
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "12"}]},
]
SAID = [{"role": "assistant", "parts": [{"type": "text", "content": "Twelve."}], "finish_reason": "length"}]
GENAI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "m",
    "gen_ai.request.temperature": 0.5,
    "gen_ai.request.max_tokens": 9,
    "gen_ai.usage.input_tokens": 30,
    "gen_ai.usage.output_tokens": 9,
    "gen_ai.usage.cache_read.input_tokens": 20,
    "gen_ai.usage.reasoning.output_tokens": 4,
}
CONTENT = {
    "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
    "gen_ai.input.messages": PARTS,
    "gen_ai.output.messages": SAID,
    "gen_ai.tool.definitions": [TOOL],
}
AS_TEXT = {key: json.dumps(value) for key, value in CONTENT.items()}
DEFINED = GENAI | {"gen_ai.tool.definitions": json.dumps([TOOL])}


def inference_messages(name, chat):
    def one(message):
        calls = [{"tool_call": call} for call in message.get("tool_calls", ())]
        return {"message": message | {"tool_calls": calls}}

    return flat(f"llm.{name}_messages", list(map(one, chat)))


OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.model_name": "m",
    "llm.invocation_parameters": dumped(temperature=0.5, max_completion_tokens=9),
    "llm.tools.0.tool.json_schema": dumped(type="function", function=TOOL),
    **inference_messages("input", CHAT),
    **inference_messages("output", [{"role": "assistant", "content": "Twelve."}]),
    "output.value": dumped(choices=[{"finish_reason": "length"}]),
    **flat("llm.token_count", {"prompt": 30, "completion": 9, "prompt_details.cache_read": 20}),
    "llm.token_count.completion_details.reasoning": 4,
}
BEDROCK_CALL = [{"toolUse": {"toolUseId": "c1", "name": "count", "input": ARGUMENTS}}]
VERCEL_RESULT = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "12"}}
VERCEL_CALL = {"type": "tool-call", "toolCallId": "c1", "toolName": "count", "input": ARGUMENTS}
CALLS = {
    "OpenInference": original(OPENINFERENCE),
    "GenAI as JSON text": original(GENAI | AS_TEXT),
    "GenAI as structured values": original(GENAI | CONTENT),
    "GenAI in an event": original(GENAI, events=[("gen_ai.client.inference.operation.details", AS_TEXT)]),
    "GenAI in an event each": original(
        DEFINED,
        events=[
            ("gen_ai.system.message", {"content": "Be brief."}),
            ("gen_ai.user.message", {"gen_ai.event.content": dumped(content="How many?")}),
            ("gen_ai.assistant.message", {"content": json.dumps(BEDROCK_CALL)}),
            ("gen_ai.tool.message", {"content": "12", "id": "c1"}),
            ("gen_ai.choice", {"message": dumped(content="Twelve."), "finish_reason": "max_tokens"}),
        ],
    ),
    "GenAI in one value": original(
        DEFINED | {"gen_ai.response.finish_reasons": ["length"], "gen_ai.completion": "Twelve."},
        events=[("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps(CHAT)})],
    ),
    "OpenLLMetry": original(
        {
            "llm.request.type": "chat",
            **flat("gen_ai.request", {"model": "m", "temperature": "0.5", "max_tokens": "9"}),
            **flat("gen_ai.prompt", CHAT),
            **flat("gen_ai.completion", [{"content": "Twelve.", "finish_reason": "length"}]),
            **flat("llm.request.functions", [TOOL | {"parameters": json.dumps(SCHEMA)}]),
            **flat(
                "gen_ai.usage", {"prompt_tokens": 30, "completion_tokens": 9, "cache_read_input_tokens": 20}
            ),
            "llm.usage.reasoning_tokens": 4,
        }
    ),
    "Vercel": original(
        {
            "ai.operationId": "ai.streamText.doStream",
            "ai.model.id": "m",
            "ai.prompt.messages": json.dumps(
                [
                    *CHAT[:2],
                    {"role": "assistant", "content": [VERCEL_CALL]},
                    {"role": "tool", "content": [VERCEL_RESULT]},
                ]
            ),
            "ai.prompt.tools": [dumped(name="count", description="Counts.", inputSchema=SCHEMA)],
            **flat("ai.response", {"text": "Twelve.", "finishReason": "length"}),
            **flat("ai.settings", {"temperature": 0.5, "maxOutputTokens": 9}),
            **flat("ai.usage", {"inputTokens": 30, "outputTokens": 9}),
            **flat("ai.usage", {"cachedInputTokens": 20, "reasoningTokens": 4}),
        }
    ),
    "ADK": original(
        {key: value for key, value in GENAI.items() if "usage" in key or "model" in key}
        | {
            "gcp.vertex.agent.llm_request": dumped(
                config={
                    "system_instruction": "Be brief.",
                    "temperature": 0.5,
                    "max_output_tokens": 9,
                    "tools": [{"function_declarations": [TOOL]}],
                },
                contents=[
                    {"role": "user", "parts": [{"text": "How many?"}]},
                    {
                        "role": "model",
                        "parts": [{"function_call": {"id": "c1", "name": "count", "args": ARGUMENTS}}],
                    },
                    {"role": "user", "parts": [{"function_response": {"name": "count", "response": "12"}}]},
                ],
            ),
            "gcp.vertex.agent.llm_response": dumped(
                content={"role": "model", "parts": [{"text": "Twelve."}]}, finish_reason="MAX_TOKENS"
            ),
        }
    ),
}


@pytest.mark.parametrize("recorded", CALLS.values(), ids=CALLS)
def test_every_convention_gives_the_same_call(recorded):
    span = SpanReader().read(recorded)
    assert (span.kind, span.model, span.gap, span.error, bool(span.early_end)) == (
        "model",
        "m",
        "",
        None,
        True,
    )
    assert (span.prompt, span.reply) == (PROMPT, REPLY)
    assert (span.tools, span.sampling) == ((ToolSchema(**TOOL),), Sampling(0.5, 9))
    assert span.usage == Usage(30, 9, 20, 4)


def test_a_message_that_comes_again_is_the_same_object_in_whatever_convention():
    reader = SpanReader()
    prompts = [reader.read(recorded).prompt for recorded in [*CALLS.values()] * 2]
    assert len({id(message) for prompt in prompts for message in prompt}) == len(PROMPT)


def test_the_eleventh_message_follows_the_tenth_in_whatever_order_they_were_set():
    chat = [{"role": "user", "content": str(n)} for n in range(12)]
    span = read(dict(sorted(inference_messages("input", chat).items(), reverse=True)))
    assert [message.content for message in span.prompt] == list(map(str, range(12)))


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({}, None),
        ({"output_tokens": 3}, None),
        ({"input_tokens": -1, "output_tokens": 3}, None),
        ({"input_tokens": "5", "total_tokens": 8, "cost": 0.25}, Usage(5, 3, cost=0.25)),
        ({"input_tokens": 5, "output_tokens": 3, "cache_read_input_tokens": 100}, Usage(105, 3, 100)),
    ],
)
def test_usage_is_what_was_reported_and_unknown_where_it_was_not(counts, usage):
    assert read({"gen_ai.operation.name": "chat", **flat("gen_ai.usage", counts)}).usage == usage


def inference(kind, given=None, made=None, **more):
    values = {"openinference.span.kind": kind, "input.value": given, "output.value": made} | more
    return {key: value for key, value in values.items() if value is not None}


def inference_tool(given, made="12", **more):
    return inference(
        "TOOL", given, made, **{"tool.name": "count", "tool.parameters": json.dumps(SCHEMA)}, **more
    )


GIVEN = json.dumps(ARGUMENTS)
GENAI_TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "count"}
TOOL_MESSAGE = {"type": "tool", "data": {"content": "12", "tool_call_id": "c1", "status": "success"}}
TOOLS = {
    "OpenInference": original(inference_tool(GIVEN)),
    "one bare argument": original(inference_tool("Zoë")),
    "by position": original(inference_tool(dumped(args=["Zoë"], kwargs={}))),
    "as Python prints it": original(inference_tool(repr(ARGUMENTS), json.dumps(TOOL_MESSAGE))),
    "LlamaIndex": original(
        inference_tool(
            dumped(kwargs=ARGUMENTS), dumped(blocks=[{"text": "12"}], tool_name="count", raw_output=12)
        )
    ),
    "CrewAI": original(
        inference_tool(dumped(calling=f"tool_name='count' arguments={ARGUMENTS}")),
        scope="openinference.instrumentation.crewai",
    ),
    "GenAI": original(GENAI_TOOL | {"gen_ai.tool.call.arguments": ARGUMENTS, "gen_ai.tool.call.result": 12}),
    "GenAI in events": original(
        GENAI_TOOL,
        events=[
            ("gen_ai.tool.message", {"content": GIVEN}),
            ("gen_ai.choice", {"message": '[{"text": "12"}]'}),
        ],
    ),
    "OpenLLMetry": original(
        flat("traceloop", {"span.kind": "tool", "entity.name": "count"})
        | {
            "traceloop.entity.input": dumped(input_str="", inputs=ARGUMENTS, kwargs={}),
            "traceloop.entity.output": dumped(output=TOOL_MESSAGE, kwargs={}),
        }
    ),
    "Vercel": original(
        flat("ai.toolCall", {"name": "count", "args": GIVEN, "result": '"12"'}), "ai.toolCall"
    ),
    "ADK over MCP": original(
        GENAI_TOOL
        | {
            "gcp.vertex.agent.llm_request": "{}",
            "gcp.vertex.agent.tool_call_args": GIVEN,
            "gcp.vertex.agent.tool_response": dumped(content=[{"type": "text", "text": "12"}], isError=False),
        }
    ),
}


@pytest.mark.parametrize("recorded", TOOLS.values(), ids=TOOLS)
def test_every_convention_gives_the_same_use_of_a_tool(recorded):
    span = SpanReader().read(recorded)
    assert (span.kind, span.name, json.loads(span.input)) == ("tool", "count", ARGUMENTS)
    assert (span.output, span.error) == ("12", None)


@pytest.mark.parametrize("made", ['{"result":12,  "content":"x"}', "[1,2]", "", "Order(id=3)"])
def test_what_a_tool_itself_returned_is_left_as_it_is(made):
    assert read(inference_tool(GIVEN, made)).output == made


ASKED = {"messages": [["user", "How many?"]]}
ANSWERED = {"messages": [{"type": "human", "content": "How many?"}, {"type": "ai", "content": "Twelve."}]}
AGENTS = {
    "plain": inference("AGENT", "How many?", "Twelve.", **{"agent.name": "clerk"}),
    "named fields": inference("AGENT", dumped(task="How many?", stream=False), dumped(raw="Twelve.", usage=3))
    | {"graph.node.id": "clerk"},
    "a graph's state": inference("AGENT", json.dumps(ASKED), json.dumps(ANSWERED), **{"agent.name": "clerk"}),
    "GenAI": {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}
    | {"gen_ai.input.messages": PARTS[:1], "gen_ai.output.messages": SAID},
    "OpenLLMetry": flat("traceloop", {"span.kind": "agent", "entity.name": "clerk"})
    | flat(
        "traceloop.entity",
        {"input": dumped(args=["How many?"], kwargs={}), "output": dumped(outputs=ANSWERED)},
    ),
    "Vercel": {"ai.operationId": "ai.generateText", "ai.telemetry.functionId": "clerk"}
    | {"ai.prompt": dumped(system="Be brief.", prompt="How many?"), "ai.response.text": "Twelve."},
}


@pytest.mark.parametrize("attributes", AGENTS.values(), ids=AGENTS)
def test_an_agent_has_its_name_its_task_and_its_answer_as_plain_text(attributes):
    span = read(attributes)
    assert (span.kind, span.name, span.input, span.output) == ("agent", "clerk", "How many?", "Twelve.")


def test_a_node_that_ran_several_tools_gives_all_their_results():
    results = [{"type": "tool", "content": text, "tool_call_id": text} for text in ("12", "7")]
    assert (
        read(inference("CHAIN", None, dumped(messages=[*ANSWERED["messages"], *results]))).output == "12\n7"
    )


def in_node(kind, node, path=None):
    return inference(kind, metadata=dumped(langgraph_node=node, langgraph_checkpoint_ns=path or f"{node}:1"))


STEP = dumped(ev="AgentSetup(input=[], current_agent_name='clerk')")


@pytest.mark.parametrize(
    ("framework", "name", "attributes", "expected"),
    [
        ("", "POST", {"http.method": "POST", "gen_ai.conversation.id": "1"}, ("other", "POST", "")),
        ("", "embed", inference("EMBEDDING", **{"llm.token_count.prompt": 3}), ("other", "embed", "")),
        ("", "Invoke", {"gen_ai.request.model": "titan-embed-text"}, ("other", "Invoke", "")),
        ("", "e", {"ai.operationId": "ai.embed.doEmbed"}, ("other", "e", "")),
        ("", "find", inference("RETRIEVER"), ("part", "find", "")),
        ("", "a → b", {"traceloop.span.kind": "handoff"}, ("part", "a → b", "")),
        (
            "",
            "execute_tool (merged)",
            GENAI_TOOL | {"gcp.vertex.agent.tool_call_args": "N/A"},
            ("other", "count", ""),
        ),
        ("langchain", "RunnableSequence", inference("CHAIN"), ("other", "RunnableSequence", "")),
        ("langchain", "agent", in_node("AGENT", "agent"), ("part", "agent", "agent")),
        ("langchain", "route", in_node("CHAIN", "agent"), ("other", "route", "")),
        ("langchain", "Chat", in_node("LLM", "model", "clerk:1|model:2"), ("model", "Chat", "clerk")),
        (
            "llama_index",
            "AI._prepare_chat_with_tools",
            inference("LLM"),
            ("other", "AI._prepare_chat_with_tools", ""),
        ),
        ("llama_index", "AgentWorkflow.run_agent_step", inference("CHAIN", STEP), ("part", "clerk", "clerk")),
        ("llama_index", "Mine.draft", inference("CHAIN", STEP), ("part", "draft", "")),
        ("llama_index", "Splitter.split_text", inference("CHAIN"), ("other", "Splitter.split_text", "")),
        ("crewai", "Writer._execute_core", inference("AGENT"), ("agent", "Writer", "Writer")),
    ],
)
def test_the_agents_own_work_is_shown_and_a_frameworks_is_folded_away(framework, name, attributes, expected):
    span = read(attributes, name, f"openinference.instrumentation.{framework}")
    assert (span.kind, span.name, span.agent) == expected


def test_a_crew_is_given_its_first_task_filled_in_even_if_it_fails():
    crew = {"crew_tasks": json.dumps([{"description": "Count {town}."}]), "crew_inputs": GIVEN}
    span = read(
        inference("CHAIN", **crew), f"Crew_{'a' * 36}.kickoff", "openinference.instrumentation.crewai"
    )
    assert (span.name, span.input) == ("Crew", "Count Zoë.")


THROWN = [("exception", {"exception.type": "KeyError", "exception.message": "'Zoë'"})]


@pytest.mark.parametrize(
    ("made", "fields", "error"),
    [
        (None, {"status": {"code": 2, "message": "No such town."}, "events": THROWN}, "No such town."),
        (
            None,
            {"status": {"code": 2, "message": "x\nTraceback (most recent"}, "events": THROWN},
            "KeyError: 'Zoë'",
        ),
        (None, {"status": {"code": 2}}, "It failed, with no cause given."),
        (None, {"events": THROWN}, "KeyError: 'Zoë'"),
        ("12", {"events": THROWN}, None),
        (
            dumped(content="Bad town.", tool_call_id="c1", status="error"),
            {"status": {"code": 1}},
            "Bad town.",
        ),
    ],
)
def test_a_failure_has_its_cause_and_a_handled_exception_is_none(made, fields, error):
    assert read(inference_tool(GIVEN, made), **fields).error == error


LONG = [
    {"role": ("user", "assistant")[n % 2], "content": f"Message {n}, " + "and more " * 9} for n in range(81)
]


def through_the_sdk(attributes, **limits):
    provider = TracerProvider(span_limits=SpanLimits(**limits), shutdown_on_exit=False)
    with provider.get_tracer("test").start_as_current_span("chat") as span:
        span.set_attributes(attributes)
    ((_, _, recorded),) = split_spans(encode_spans([span]))
    return SpanReader().read(recorded)


@pytest.mark.parametrize(("kept", "left"), [(slice(-127, None), LONG[-63:]), (slice(127), LONG[:63])])
def test_a_span_that_lost_its_kind_and_messages_at_either_end_is_still_a_call(kept, left):
    attributes = dict(list(inference_messages("input", LONG).items())[kept])
    span = read(attributes, dropped_attributes_count=36)
    assert span.kind == "model" and "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in span.gap
    assert [message.content for message in span.prompt] == [message["content"] for message in left]


def test_a_capped_call_is_recovered_from_its_request_and_response():
    response = dumped(choices=[{"message": SAID[0]}], usage={"prompt_tokens": 30, "completion_tokens": 9})
    bodies = inference("LLM", dumped(messages=CHAT + LONG, tools=[TOOL]), response)
    spelt_out = inference_messages("input", CHAT + LONG)
    span = read(bodies | dict(list(spelt_out.items())[:100]), dropped_attributes_count=70)
    assert span.prompt == read(spelt_out).prompt and len(span.prompt) == 85
    assert (span.reply, span.tools, span.usage) == (REPLY, (ToolSchema(**TOOL),), Usage(30, 9))
    assert span.gap


def test_the_sdks_own_cap_is_noticed():
    span = through_the_sdk(inference_messages("input", LONG), max_span_attributes=128)
    assert "dropped 34 of this span's attributes" in span.gap and len(span.prompt) == 64


@pytest.mark.parametrize(
    "attributes",
    [
        GENAI | {"gen_ai.input.messages": json.dumps(LONG)},
        inference("LLM", dumped(messages=LONG)) | inference_messages("input", LONG[:2]),
    ],
)
def test_texts_cut_by_the_length_limit_are_read_as_far_as_they_go(attributes):
    span = through_the_sdk(attributes, max_span_attribute_length=70)
    assert span.prompt[0].content.startswith("Message 0, and more")
    assert "cut at 70 characters" in span.gap and "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT" in span.gap


HIDDEN = [{"role": "user", "content": "__REDACTED__"}]


@pytest.mark.parametrize(
    ("attributes", "setting"),
    [
        (GENAI, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        (GENAI | {"gen_ai.input.messages": [{"role": "user", "parts": []}]}, "CAPTURE_MESSAGE_CONTENT"),
        (inference("LLM", "__REDACTED__", "__REDACTED__"), "OPENINFERENCE_HIDE_INPUTS"),
        (inference("LLM") | inference_messages("input", HIDDEN), "OPENINFERENCE_HIDE_INPUTS"),
        ({"llm.request.type": "chat", "gen_ai.prompt.0.role": "user"}, "TRACELOOP_TRACE_CONTENT"),
        ({"ai.operationId": "ai.generateText.doGenerate"}, "recordInputs"),
        (GENAI | {"gcp.vertex.agent.llm_request": "{}"}, "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS"),
    ],
)
def test_a_call_without_text_names_its_own_instrumentations_switch(attributes, setting):
    span = read(attributes)
    assert (span.kind, span.prompt, span.reply) == ("model", (), None)
    assert setting in span.gap


def test_a_missing_reply_is_a_gap_only_if_the_call_did_not_fail():
    asked = GENAI | {"gen_ai.input.messages": PARTS}
    assert "reply" in read(asked).gap
    assert read(asked, status={"code": 2}).gap == ""
    assert "OTEL_SPAN_EVENT_COUNT_LIMIT" in read(asked, dropped_events_count=3).gap


WORDS = st.sampled_from(
    [
        *("role", "content", "parts", "type", "text", "messages", "tool_calls", "user", "assistant", "tool"),
        *("args", "kwargs", "input", "output", "data", "tool_call_id", "config", "contents", "properties"),
        *("name", "function", "choices", "calling", "input_str", "tools", "finish_reason", "stop", "message"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | WORDS | st.just("{'a"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
ODD = (
    VALUES
    | VALUES.map(json.dumps)
    | st.sampled_from([b"\xff", "[" * 3000, "[" * 150 + "]" * 150, '["\\ud83c"]'])
)
SCOPES = st.sampled_from(
    ["", *(f"x.instrumentation.{name}" for name in ("langchain", "llama_index", "crewai"))]
)
OURS = [{native.STEP: "model"} | OPENINFERENCE, {native.STATUS: "finished", "input.value": "x"}]
SAMPLES = [*CALLS.values(), *TOOLS.values(), *map(original, [*AGENTS.values(), *OURS])]


@pytest.mark.slow
@settings(max_examples=300)
@given(st.sampled_from(SAMPLES), SCOPES, st.lists(st.tuples(st.integers(0, 60), ODD), min_size=1, max_size=4))
def test_no_value_of_any_attribute_keeps_a_span_from_being_read(sample, scope, changes):
    resource = ResourceSpans.FromString(sample)
    resource.scope_spans[0].scope.name = scope
    source = resource.scope_spans[0].spans[0]
    pairs = [*source.attributes, *(pair for event in source.events for pair in event.attributes)]
    for place, value in changes:
        pairs[place % len(pairs)].value.CopyFrom(any_value(value))
    span = SpanReader().read(resource.SerializeToString())
    trace = reconstruct_run(ImportedTrace("ab", "OpenTelemetry", (span,)))
    assert decode(encode(trace), Trace).steps[0].id == span.id
