import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.parsing.react import Act, Finish, Unreadable, find_observation, outline, parse
from playground.runtime.tool import Tool


def calculator(expression: str): ...
def translate(text: str, language: str): ...
def python(code: str): ...
def search(query: str, limit: int = 3): ...
def lookup(keyword: str): ...


TOOLS = {tool.__name__: Tool(tool) for tool in (calculator, translate, python, search, lookup)}


def call_in(reply):
    move = parse(reply, TOOLS)
    assert isinstance(move, Act), move
    return move.call.name, json.loads(move.call.arguments)


@pytest.mark.parametrize(
    "reply",
    [
        "Thought: Subtract.\nAction: calculator[9 - 2]",
        "Action: calculator\nAction Input: 9 - 2",
        'Action: calculator\nAction Input: {"expression": "9 - 2"}',
        'Action: calculator\nAction Input:\n```json\n{"expression": "9 - 2"}\n```',
        "Action: calculator\nAction Input: {'expression': '9 - 2'}",
        "Thought 3: Subtract.\nAction 3: calculator[9 - 2]",
        "thought: subtract\naction: calculator\naction input: 9 - 2",
        "**Thought:** Subtract.\n**Action:** `calculator`\n**Action Input**: 9 - 2",
        "Action: calculator\nInput: 9 - 2",
        'Action: Calculator["9 - 2"]',
        'Action: calculator(expression="9 - 2")',
        "Thought: I subtract. Action: calculator[9 - 2]",
        "Thought: Subtract.\r\nAction: calculator[9 - 2]\r\n",
        "```\nThought: Subtract.\nAction: calculator[9 - 2]\n```",
        "calculator[9 - 2]",
        '<tool_call>{"name": "calculator", "arguments": {"expression": "9 - 2"}}</tool_call>',
    ],
)
def test_every_spelling_gives_the_same_call(reply):
    assert call_in(reply) == ("calculator", {"expression": "9 - 2"})
    assert not parse(reply, TOOLS).ignored


@pytest.mark.parametrize(
    "reply",
    [
        "Final Answer: 7",
        "Action: Finish[7]",
        'Action: FinalAnswer["7"]',
        "Finish[7]",
        "**Final Answer:** 7",
        "7",
        "Action 2: finish[7]",
        "Action: None\nFinal Answer: 7",
        "<think>Action: search[x]</think>\n7",
    ],
)
def test_every_spelling_gives_the_same_answer(reply):
    assert parse(reply, TOOLS) == Finish("7")


def test_arguments_fill_in_order():
    assert call_in('Action: Translate["Hello", "French"]')[1] == {"text": "Hello", "language": "French"}
    assert call_in('Action: search["a, b", 5]')[1] == {"query": "a, b", "limit": 5}
    assert call_in("Action: search[Paris, France]")[1] == {"query": "Paris, France"}
    assert call_in("Action: calculator[1,000]")[1] == {"expression": "1,000"}


@pytest.mark.parametrize(
    "rest", ["Observation: 3\nFinal Answer: 3", "Thought: Next.\nAction: search[b]", "Action: search[b]"]
)
def test_only_the_first_action_counts(rest):
    move = parse(f"Thought: Go.\nAction: search[a]\n{rest}", TOOLS)
    assert (move.call.arguments, move.kept, move.ignored) == (
        '{"query": "a"}',
        "Thought: Go.\nAction: search[a]",
        rest,
    )


def test_an_answer_with_an_action_inside_a_code_fence_is_whole():
    answer = "Write this:\n```\nAction: search[x]\n```\nThat is all."
    assert parse(f"Thought: Done.\nFinal Answer: {answer}", TOOLS) == Finish(answer)


@pytest.mark.parametrize(
    "reply",
    [
        "Thought: It is 5.\nAction: None",
        "Thought: It is 5.\nAction: N/A",
        "Thought: It is 5.",
        "",
        "Action 4: ",
        'Action: search\nAction Input: {"query": "cut of',
        'Action: search[{"query": "cut of]',
        "Action: search[cut of",
        "Final Answer:",
        "<think>It never ends",
    ],
)
def test_a_reply_with_no_whole_action_or_answer_is_unreadable(reply):
    assert isinstance(parse(reply, TOOLS), Unreadable)


@pytest.mark.parametrize(
    "code",
    [
        'print([1, [2]][1], {"a": 1}["a"])',
        'print("]")',
        "```python\nx = [1]\nprint(x)\n```",
        '{"a": 1}["a"]',
        "x = 1",
        '"a" + "b"',
        '"a" "b"',
        "d = {\ninput: [1]}\nprint(d)",
    ],
)
def test_brackets_braces_and_fences_reach_the_tool_unchanged(code):
    assert call_in(f"Action: python[{code}]")[1] == {"code": code}


PIECES = [
    "Thought:",
    "Action:",
    "Action Input:",
    "Final Answer:",
    "Observation:",
    "search",
    "Finish",
    "python",
    "translate",
    "[",
    "]",
    "(",
    ")",
    "{",
    "}",
    '"',
    "'",
    "\n",
    " ",
    "```",
    "<think>",
    "</think>",
    "\\",
    ",",
    "<tool_call>",
    '"query"',
    ":",
    "=",
    "1",
    "\0",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_any_text_parses_to_something(reply):
    move = parse(reply, TOOLS)
    assert not isinstance(move, Finish) or move.answer
    assert not isinstance(move, Act) or move.kept in reply


@given(st.text(min_size=1), st.sampled_from(["Action: search[{}]", "Action: search\nAction Input: {}"]))
def test_an_argument_written_as_json_arrives_intact(query, form):
    assert call_in(form.format(json.dumps({"query": query}))) == ("search", {"query": query})


@pytest.mark.parametrize("log", ["hotpotqa.txt", "fever.txt"])
def test_real_logs_are_read_and_only_what_names_no_action_is_rejected(public_data, log):
    text = (public_data / "react" / log).read_text(encoding="utf-8")
    replies = re.findall(r"^Thought \d+:.*?(?=^Observation \d+:)", text, re.S | re.M)
    assert len(replies) > 1000
    for reply in replies:
        move, written = parse(reply, TOOLS), re.search(r"^Action \d+:\s*(\w+)\[(.+)\]", reply, re.M)
        if not written:
            assert isinstance(move, Unreadable), reply
            continue
        read = (
            move.answer if isinstance(move, Finish) else next(iter(json.loads(move.call.arguments).values()))
        )
        assert isinstance(move, Finish) == (written[1] == "Finish"), reply
        assert read.strip("\"' ") == written[2].strip("\"' "), reply


@pytest.mark.parametrize(
    ("reply", "thought", "tool", "answer"),
    [
        ("Thought: Look it up.\nAction: search[Arden]", "Look it up.", "search", None),
        ("**Thought 2:** Add.\n**Action 2:** calculator[1 +", "Add.", "calculator", None),
        ("Thought: Add. Action: calculator[1 + 1]\nFinal Answer: 2", "Add.", "calculator", None),
        ("Thought: Known.\nAction: None\nFinal Answer: 7", "Known.", None, "7"),
        ("Thought: Known.\nAction: Finish[7]", "Known.", None, "7"),
        ("```\nThought: Known.\nFinal Answer: 7\n```", "Known.", None, "7"),
        ('Action:\n```json\n{"action": "search"}\n```', None, "", None),
        ("Thought: Still writ", "Still writ", None, None),
        ("Next steps:\n- Action: call the vendor", None, None, None),
        ("The log says:\n```\nAction: retry\n```", None, None, None),
        ("", None, None, None),
    ],
)
def test_an_outline_gives_the_thought_and_the_first_move(reply, thought, tool, answer):
    found = outline(reply)
    assert (found.thought, found.tool, found.answer) == (thought, tool, answer)


def test_an_observation_is_found_at_its_place_but_not_in_a_list_of_prose():
    reply = "\nAction: search[Arden]\n**Observation:** 4,210 people\nFinal Answer: 4,210"
    assert find_observation(reply) == (reply.index("**"), "**Observation:** 4,210 people", "4,210 people")
    assert find_observation("My report:\n- Observation: sales rose") is None
