"""A tool call written as text is run or sent back, and is never the answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.parsing.tagged_calls import holds_call, possible_calls, recover
from storage.records import Message, ToolSchema
from tests.support import results, steps_of

ARGUMENTS = '{"expression": "9*4"}'
CALL = f'{{"name": "calculator", "arguments": {ARGUMENTS}}}'
XML = "<function=calculator><parameter=expression>9*4</parameter></function>"
READABLE = [
    XML,
    f"Let me work it out.\n{XML}\n</tool_call>",
    f"<tool_call>\n{XML}\n</tool_call>",
    f"```xml\n{XML}\n```",
    f"<function=calculator>{ARGUMENTS}</function>",
    '<function_calls><invoke name="calculator"><parameter name="expression">9*4</parameter></invoke>'
    "</function_calls>",
    '<minimax:tool_call><invoke name="calculator"><parameter name="expression">9*4</parameter></invoke>'
    "</minimax:tool_call>",
    '<｜DSML｜invoke name="calculator"><｜DSML｜parameter name="expression" string="true">9*4'
    "</｜DSML｜parameter></｜DSML｜invoke>",
    "<tool_call>calculator\n<arg_key>expression</arg_key>\n<arg_value>9*4</arg_value>\n</tool_call>",
    CALL,
    f"[{CALL}]",
    f"```json\n{CALL}\n```",
    f"```\n<tool_call>{CALL}</tool_call>\n```",
    f"<tools>{CALL}</tools>",
    f'<|python_tag|>{{"type": "function", "name": "calculator", "parameters": {ARGUMENTS}}}<|eom_id|>',
    json.dumps({"tool_calls": [{"id": "a", "function": {"name": "calculator", "arguments": ARGUMENTS}}]}),
    f'{{"tool": "calculator", "args": {ARGUMENTS}}}',
    f"[TOOL_CALLS] [{CALL}]",
    f"[TOOL_CALLS]calculator[ARGS]{ARGUMENTS}",
    f"[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]",
    f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>calculator\n```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜>",
    f"<|tool_call_begin|>functions.calculator:0<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|>",
    f"<|channel|>commentary to=functions.calculator <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
    '[calculator(expression="9*4")]',
    '<|tool_call_start|>[calculator(expression="9*4")]<|tool_call_end|>',
    '```python\ncalculator(expression="9*4")\n```',
]
UNCLEAR = [
    f"I will use the tool:\n```json\n{CALL}\n```",
    f"Calling it now: {CALL} One moment.",
    f"Like this:\n```\n{XML}\n```",
    f"I will add.[TOOL_CALLS]calculator{ARGUMENTS}",
    '{"name": "calculator", "arguments": {"expression": "9*',
    "{'name': 'calculator', 'arguments': {'expression': '9*4'}}",
    '{"action": "calculator", "action_input": "9*4"}',
    '{"tool": "calculator", "expression": "9*4"}',
    "name: calculator\narguments:\n  expression: 9*4",
    "calculator(9*4)",
    "I need a sum.\n\ncalculator(9*4)",
    "```tool_code\nprint(default_api.calculator(expression='9*4'))\n```",
    '<|tool_call>call:calculator{expression:<|"|>9*4<|"|>}<tool_call|>',
    "<calculator><expression>9*4</expression></calculator>",
    '<calculator expression="9*4"/>',
    "<tool_use><name>calculator</name><input>9*4</input></tool_use>",
    "[TOOL_CALLS]abacus[ARGS]{}",
    "Final Answer: calculator[9*4]",
]
ANSWERS = [
    "I ran calculator(9*4) and got 36.",
    "calculator(9*4) gives 36 (nine fours)",
    "The total is 36 (from the calculator).",
    '{"name": "Ada", "age": 36}',
    '{"name": "calculator", "price": 36}',
    "Hermes models put calls between `<tool_call>` tags.",
    "```python\ndef search(items, x):\n    return x in items\n\nprint(search([1], 1))\n```",
    "```python\nimport re\nre.search('a', text)\n```",
    "```html\n<search><form></form></search>\n<p>Find a hen</p>\n```",
    "Use binary search (it halves the list).",
    "[1, 2, 3]",
    "36",
]
STRATEGIES = pytest.mark.parametrize("strategy", ["function-calling", "react"])


@STRATEGIES
@pytest.mark.parametrize("text", READABLE)
def test_a_call_in_any_models_own_format_is_run(run, strategy, text):
    trace = run(lambda request: "".join(results(request)) or text, strategy=strategy)
    (call,) = steps_of(trace, "tool")
    assert (call.name, json.loads(call.detail.arguments)) == ("calculator", {"expression": "9*4"})
    assert trace.run.answer == "36"


@STRATEGIES
@pytest.mark.parametrize("text", UNCLEAR)
def test_a_call_that_is_unreadable_or_may_be_quoted_is_sent_back_and_not_run(run, strategy, text):
    trace = run(lambda request: "36" if len(request.messages) > 2 else text, strategy=strategy)
    assert (trace.run.answer, trace.run.tool_calls, trace.steps[0].flags[0].kind) == ("36", 0, "unreadable")


@STRATEGIES
@pytest.mark.parametrize("text", ANSWERS)
def test_an_answer_that_only_resembles_a_call_stands(run, strategy, text):
    trace = run(lambda _: text, strategy=strategy)
    assert (trace.run.answer, trace.run.model_calls) == (text, 1)


@pytest.mark.parametrize("strategy", ["chain-of-thought", "self-refine"])
def test_call_markup_is_no_answer_where_no_tool_is_offered(run, strategy):
    ended = run(lambda _: XML, strategy=strategy).run
    assert (ended.status, ended.answer) == ("failed", None) and "tool call" in ended.error


def test_an_answer_written_after_a_call_waits_for_its_result(run):
    trace = run(lambda request: "".join(results(request)) or f"{XML}\nFinal Answer: 35")
    assert trace.run.answer == "36"


FIELDS = {"text": {"type": "string"}, "sizes": {"type": "array"}, "limit": {"anyOf": [{"type": "integer"}]}}
TOOLS = (ToolSchema("write", "", {"properties": FIELDS}),)


def calls_in(text):
    return [(call.name, call.arguments) for call in recover(Message("assistant", text), 0, TOOLS).calls]


def test_tagged_parameters_take_the_types_of_the_schema():
    values = {"text": "[007]", "sizes": "[1, 2]", "limit": "3"}
    body = "".join(f"<parameter={name}>\n{value}\n</parameter>" for name, value in values.items())
    ((_, arguments),) = calls_in(f"<function=write>{body}</function>")
    assert json.loads(arguments) == {"text": "[007]", "sizes": [1, 2], "limit": 3}


@pytest.mark.parametrize("rest", ["", "<parameter=text>Half of", "<parameter=text>Half of</function>"])
def test_a_tagged_call_that_is_cut_short_gets_no_valid_arguments(rest):
    ((_, arguments),) = calls_in(f"<function=write>{rest}")
    with pytest.raises(json.JSONDecodeError):
        json.loads(arguments)


@given(st.text().filter(lambda text: "</" not in text))
def test_a_tagged_value_arrives_intact(text):
    ((_, arguments),) = calls_in(f"<function=write><parameter=text>\n{text}\n</parameter></function>")
    assert json.loads(arguments) == {"text": text}


PIECES = [
    "<function=write>",
    "</function>",
    "<parameter=text>",
    "</parameter>",
    "<tool_call>",
    "</tool_call>",
]
PIECES += ["write", '"name"', '"arguments"', "[TOOL_CALLS]", "```", *'`{}[]():,="\n1\0']


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_is_left_whole_or_gives_calls_with_distinct_ids(text):
    message = recover(Message("assistant", text), 0, TOOLS)
    assert len({call.id for call in message.calls}) == len(message.calls)
    assert message.calls or (message.content == text and holds_call(text, ["write"]) in (True, False))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('{"thought": "Pay.", "tool": "refund", "id": 12}', "refund"),
        ('Sure.\n```json\n{"name": "refund", "arguments": {"id": 12}}\n```', "refund"),
        ('<tool_call>{"name": "refund", "arguments": {}}</tool_call>', "refund"),
        ("Action: get_order[12]\n**Action 2:** refund[12]", "get_order refund"),
        ("<tool>refund</tool><id>12</id>", "refund"),
        ("TOOL: refund 12", "refund"),
        ("CALL refund 12", "refund"),
        ("I will pay.\nrefund(order=12)", "refund"),
        ("```bash\nrm -r orders\n```", "bash"),
        ("### Action:\nrefund", "refund"),
        ('{"action": "Final Answer", "action_input": "Done."}', ""),
        ('{"name": "Ann", "city": "Oslo"}', ""),
        ("Call us if the refund (12 dollars) is late. We took this action: none.", ""),
    ],
)
def test_the_tools_that_a_text_may_ask_for_are_found_without_their_names(text, names):
    assert possible_calls(text) == names.split()
