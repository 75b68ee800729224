"""The worked example that a local model is shown, and a large one does not need.

With none, the built-in model answers from memory or stops a look-up early. Every token here is read before
the first answer, so a prompt gets one example. Its facts are invented and appear in no bundled document.
After any change here, run benchmarks/accuracy.py on the tuning tasks.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from playground.models.local.requests import text_of
from playground.parsing.react import bind
from playground.runtime.context import Context
from playground.runtime.tool_calls import as_data
from storage.records import Message, ToolCall


@dataclass(frozen=True)
class Move:
    thought: str
    tool: str
    input: str
    result: str


@dataclass(frozen=True)
class FewShotExample:
    task: str
    moves: tuple[Move, ...]
    thought: str
    answer: str
    earlier: tuple["FewShotExample", ...] = ()
    """The turns that come before it, in an example of a conversation."""


_WHICH_SCHOOL = Move(
    "I need the school's name.", "search", "who runs the Echo Fair", "Juno School runs the Echo Fair."
)
_ITS_PUPILS = Move("I need its pupils.", "search", "Juno School pupils", "Juno School has 390 pupils.")
_QUESTIONS = (
    FewShotExample("Hi! What does delivery cost?", (), "The policy says it.", "It is free."),
    FewShotExample("Where is my order?", (), "No number was given, so I ask.", "What is your order number?"),
)
_WHERE_IT_IS = FewShotExample(
    "It is 9320.",
    (Move("I look it up.", "shop_get_order", "9320", "Order 9320: desk lamp. Status: not shipped yet."),),
    "I can reply.",
    "Your desk lamp has not shipped yet.",
    _QUESTIONS,
)
EXAMPLES = (
    FewShotExample(
        "Then please cancel my order.",
        (
            Move(
                "The customer gave its number earlier.",
                "shop_cancel_order",
                "9320",
                "Order 9320 is cancelled.",
            ),
        ),
        "I can reply.",
        "I have cancelled your order.",
        (*_QUESTIONS, _WHERE_IT_IS),
    ),
    _WHERE_IT_IS,
    FewShotExample(
        "How many more pupils does the school that runs the Echo Fair have than Elm School?",
        (
            _WHICH_SCHOOL,
            _ITS_PUPILS,
            Move("I need Elm School's pupils.", "search", "Elm School pupils", "Elm School has 245 pupils."),
            Move("I have both numbers.", "calculator", "390 - 245", "145"),
        ),
        "I have the answer.",
        "145",
    ),
    FewShotExample(
        "How many pupils does the school that runs the Echo Fair have?",
        (_WHICH_SCHOOL, _ITS_PUPILS),
        "I have the answer.",
        "390",
    ),
    FewShotExample(
        "What is the sum of the cubes of the numbers from 1 to 9?",
        (Move("I need to run code.", "python", "print(sum(n ** 3 for n in range(1, 10)))", "2025"),),
        "I have the answer.",
        "2025",
    ),
    FewShotExample(
        "A shop has 9 shelves of 46 books. How many books does it have?",
        (Move("The numbers are given, so I calculate.", "calculator", "9 * 46", "414"),),
        "I have the answer.",
        "414",
    ),
    FewShotExample(
        "Open fairs.test. How many pupils does the school that runs the Echo Fair have?",
        (
            Move("I open the site.", "browser", "open fairs.test", "# Fairs\n[1: Moon Fair]\n[2: Echo Fair]"),
            Move(
                "I need the school, so link 2.",
                "browser",
                "click 2",
                "# Echo Fair\nIt is run by [1: Juno School].",
            ),
            Move("I need its pupils, so link 1.", "browser", "click 1", "# Juno School\nIt has 390 pupils."),
        ),
        "Juno School has 390 pupils. I have the answer.",
        "390",
    ),
    FewShotExample(
        "Who sent the parcel?",
        (
            Move(
                "I do not see it here.", "archive_search", "who sent the parcel", "Mia Roth sent the parcel."
            ),
        ),
        "I have the answer.",
        "Mia Roth",
    ),
)
"""An agent gets the first whose tools it has."""
WITHOUT_TOOLS = FewShotExample("What is 6 + 17?", (), "I add 6 and 17, which makes 23.", "23")

PLANS: tuple[tuple[str, str, str, tuple[str, ...]], ...] = (
    ("calculator", "Divide 910 by 26.", "The numbers are given, so one subtask.", ("What is 910 / 26?",)),
    (
        "search",
        "How much longer is Mint Street than Mill Lane?",
        "Two facts to look up, then a subtraction.",
        ("How long is Mint Street?", "How long is Mill Lane?", "What is #A - #B?"),
    ),
    (
        "search",
        "When did the author of Glass Orchard die?",
        "The author is not named, so find the name first.",
        ("Who is the author of Glass Orchard?", "When did #A die?"),
    ),
    ("search", "How wide is the Tarn Dam?", "One fact, so one subtask.", ("How wide is the Tarn Dam?",)),
    (
        "calculator",
        "I have 460 books and sell 85. How many do I keep?",
        "The numbers are given, so one subtask.",
        ("What is 460 - 85?",),
    ),
)
"""The tool that a plan depends on, the task, the planner's thought, and subtasks A, B and so on."""


def as_text(ctx: Context) -> Iterator[Message]:
    def lines(example: FewShotExample) -> Iterator[str]:
        for move in example.moves:
            yield from [f"Thought: {move.thought}", f"Action: {move.tool}[{move.input}]"]
            yield f"Observation: {_as_read(ctx, move)}"
        # The model nearly always goes on with "Action:", so a turn that needs no tool must start that way.
        label = "Action: " * (bool(ctx.tools) and not example.moves)
        yield from [f"Thought: {example.thought}", f"{label}Final Answer: {example.answer}"]

    return _shown(ctx, lines)


def as_calls(ctx: Context) -> Iterator[Message]:
    def lines(example: FewShotExample) -> Iterator[str]:
        for move in example.moves:
            call = ToolCall(move.tool, bind(move.input, ctx.tools[move.tool], labelled=False), "example")
            yield text_of(Message("assistant", calls=(call,), reasoning=move.thought))
            yield text_of(Message("tool", _as_read(ctx, move), call_id=call.id, tool=move.tool))
        yield text_of(Message("assistant", example.answer, reasoning=example.thought))

    return _shown(ctx, lines)


def _shown(ctx: Context, lines: Callable[[FewShotExample], Iterable[str]]) -> Iterator[Message]:
    """Makes the example part of the instructions. Given as turns of the chat, it is taken for the task."""
    if example := _fitting(ctx):
        label = "Customer" if example.earlier else "Task"
        turns = ("\n".join([f"{label}: {turn.task}", *lines(turn)]) for turn in (*example.earlier, example))
        yield Message("system", "\n".join(["Example, with invented facts:", *turns]))


def as_plans(ctx: Context, tools: Collection[str]) -> Iterator[Message]:
    for tool, task, thought, steps in PLANS:
        if ctx.small_model and tool in tools:
            subtasks = [
                {"id": id, "task": step, "needs": [other for other in "ABC" if f"#{other}" in step]}
                for id, step in zip("ABC", steps, strict=False)
            ]
            yield Message("user", task)
            yield Message("assistant", json.dumps({"thought": thought, "subtasks": subtasks}))


def _fitting(ctx: Context) -> FewShotExample | None:
    if not ctx.small_model:
        return None
    if not ctx.tools:
        return WITHOUT_TOOLS
    for example in EXAMPLES:
        if all(move.tool in ctx.tools for turn in (*example.earlier, example) for move in turn.moves):
            return example
    # Of any other tool, no more can be shown than the form of a call.
    tool = next(iter(ctx.tools.values()))
    values = ", ".join(['"abc"'] * len(tool.schema.parameters.get("required", ())))
    move = Move(f"I need to use {tool.name}.", tool.name, values, "17")
    task = f"What does {tool.name} give{' for abc' * bool(values)}?"
    return FewShotExample(task, (move,), "I have the answer.", "17")


def _as_read(ctx: Context, move: Move) -> str:
    return as_data(move.result) if ctx.tools[move.tool].untrusted else move.result
