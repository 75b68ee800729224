"""Few-shot examples and reminders of the task, which a small model needs and a large one does not.

It copies them closely, so there is one for each way a run can go, and each thought first names what is
asked. Their facts are invented and appear in no bundled document. After any change here, even of order,
run benchmarks/accuracy.py on the tuning tasks.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from playground.parsing.react import bind
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.tool_calls import as_data
from storage.records import Message, ToolCall


@dataclass(frozen=True)
class Move:
    thought: str
    tool: str
    input: str
    result: str
    parts: tuple[str, ...] = ()
    """The input as several calls, each giving a line of the result, where a reply can hold several."""


@dataclass(frozen=True)
class FewShotExample:
    task: str
    moves: tuple[Move, ...]
    thought: str
    answer: str


def one_call(task: str, tool: str, input: str, result: str, answer: str) -> FewShotExample:
    return FewShotExample(task, (Move(f"I need to use {tool}.", tool, input, result),), "I have it.", answer)


EXAMPLES = (
    FewShotExample(
        "Find (6 + 17) * 5.",
        (Move("The question gives (6 + 17) * 5, so I calculate.", "calculator", "(6 + 17) * 5", "115"),),
        "The result is 115.",
        "115",
    ),
    FewShotExample(
        "How many pupils does the school that runs the Echo Fair have?",
        (
            Move(
                "I need to look up the school that runs the Echo Fair.",
                "search",
                "who runs the Echo Fair",
                "The Echo Fair is run by Juno School.",
            ),
            Move(
                "The question asks for a number of pupils. "
                "I only have the school, Juno School, so I search again.",
                "search",
                "Juno School pupils",
                "Juno School has 390 pupils.",
            ),
        ),
        "The question asks for a number of pupils. I have it: 390.",
        "390",
    ),
    FewShotExample(
        "Who is the coach of the Tigers?",
        (
            Move(
                "I need to look up the coach of the Tigers.",
                "search",
                "coach of the Tigers",
                "The coach of the Tigers is Ken Adler.",
            ),
        ),
        "The question asks for the coach. I have it: Ken Adler.",
        "Ken Adler",
    ),
    FewShotExample(
        "A shop has 9 shelves of 46 books. How many books does it have?",
        (Move("The question gives 9 and 46, so I calculate.", "calculator", "9 * 46", "414"),),
        "The result is 414.",
        "414",
    ),
    FewShotExample(
        "How many more rooms does Oak Hall have than Elm Hall?",
        (
            Move(
                "I need to look up the rooms of Oak Hall and Elm Hall.",
                "search",
                "rooms of Oak Hall and Elm Hall",
                "Oak Hall has 82 rooms.\nElm Hall has 67 rooms.",
                parts=("rooms of Oak Hall", "rooms of Elm Hall"),
            ),
            Move(
                "The question asks for the difference. I have 82 and 67, so I calculate.",
                "calculator",
                "82 - 67",
                "15",
            ),
        ),
        "The result is 15.",
        "15",
    ),
    FewShotExample(
        "Where does the author of Blue Noon live?",
        (
            Move(
                "I need to look up the author of Blue Noon.",
                "search",
                "author of Blue Noon",
                "The author of Blue Noon is Mia Roth.",
            ),
            Move(
                "The question asks for a place. I only have the author, Mia Roth, so I search again.",
                "search",
                "where does Mia Roth live",
                "Mia Roth lives in Lumo.",
            ),
        ),
        "The question asks for a place. I have it: Lumo.",
        "Lumo",
    ),
    FewShotExample(
        "Who built the house where Eli Moss died?",
        (
            Move(
                "I need to look up the house where Eli Moss died.",
                "search",
                "house where Eli Moss died",
                "Eli Moss died in Fern Lodge.",
            ),
            Move(
                "The question asks for who built it. I only have the house, Fern Lodge, so I search again.",
                "search",
                "who built Fern Lodge",
                "Fern Lodge was built by Ann Voss.",
            ),
        ),
        "The question asks for who built it. I have it: Ann Voss.",
        "Ann Voss",
    ),
    FewShotExample(
        "Who painted Red Harbour?",
        (
            Move(
                "I need to look up who painted Red Harbour.",
                "search",
                "who painted Red Harbour",
                "Red Harbour was painted by Ida Lund.",
            ),
        ),
        "The question asks for who painted it. I have it: Ida Lund.",
        "Ida Lund",
    ),
    FewShotExample(
        "How wide is the Tarn Dam?",
        (
            Move(
                "I need to look up the Tarn Dam.",
                "search",
                "how wide is the Tarn Dam",
                "The Tarn Dam is 210 feet wide.",
            ),
        ),
        "The question asks for the width. I have it: 210 feet.",
        "210 feet",
    ),
    FewShotExample(
        "At the Lumo Inn's price, what do 14 nights cost?",
        (
            Move(
                "I need to look up the price of the Lumo Inn.",
                "search",
                "price of the Lumo Inn",
                "The Lumo Inn charges 35 euros per night.",
            ),
            Move(
                "The question asks for the cost of 14 nights. I only have 35 for one, so I calculate.",
                "calculator",
                "35 * 14",
                "490",
            ),
        ),
        "The result is 490.",
        "490",
    ),
    FewShotExample(
        "What is the sum of the cubes of the numbers from 1 to 9?",
        (Move("I need to run code.", "python", "print(sum(n ** 3 for n in range(1, 10)))", "2025"),),
        "The result is 2025.",
        "2025",
    ),
    FewShotExample(
        "In a table pets(name, kind, age), which cat is the oldest?",
        (
            Move(
                "I need to query the table pets.",
                "sql",
                "SELECT name FROM pets WHERE kind = 'cat' ORDER BY age DESC LIMIT 1",
                "name\nMisty",
            ),
        ),
        "The result is Misty.",
        "Misty",
    ),
    one_call(
        "Who won the Lumo Cup?", "web_search", "Lumo Cup winner", "The Tigers won the Lumo Cup.", "The Tigers"
    ),
    one_call(
        "What is on https://lumo.example/fair?",
        "read_page",
        "https://lumo.example/fair",
        "The fair opens in May.",
        "The fair opens in May.",
    ),
    one_call(
        "What is the Tarn Dam?", "wikipedia", "Tarn Dam", "The Tarn Dam is a dam in Lumo.", "A dam in Lumo"
    ),
    one_call("How warm is it in Lumo?", "weather", "Lumo", "Lumo now: 18 °C, light rain.", "18 °C"),
    one_call(
        "What is the sentiment of: The bus was late.",
        "analyse_text",
        '"The bus was late.", "sentiment"',
        "negative",
        "negative",
    ),
    one_call("Translate into German: Thank you", "translate", '"Thank you", "German"', "Danke", "Danke"),
    one_call("What is in pet.png?", "describe_image", "pet.png", "A grey cat.", "A grey cat"),
    one_call("What time is it in Oslo?", "now", "Oslo", "Monday 2021-05-03 09:15 (UTC+0200)", "09:15"),
    one_call(
        "Which day is 2 weeks after 2021-05-03?",
        "add_to_date",
        '"2021-05-03", "2 weeks"',
        "Monday 2021-05-17",
        "Monday 2021-05-17",
    ),
    one_call(
        "How many days are there from 2021-05-03 to 2021-06-01?",
        "days_between",
        '"2021-05-03", "2021-06-01"',
        "29",
        "29",
    ),
    one_call("Which files are there?", "list_files", "", "menu.txt (13 characters)", "menu.txt"),
    one_call(
        "Save the word soup in menu.txt.",
        "write_file",
        '"menu.txt", "soup"',
        "Wrote 4 characters to menu.txt.",
        "Saved.",
    ),
    one_call("What does menu.txt say?", "read_file", "menu.txt", "Soup at noon.", "Soup at noon."),
    one_call("Delete menu.txt.", "delete_file", "menu.txt", "Deleted menu.txt.", "Deleted."),
    one_call(
        "Remember that my bike is green.",
        "remember",
        '"bike colour", "The bike is green."',
        "Stored.",
        "Stored.",
    ),
    one_call("Where is my passport?", "recall", "passport", "- passport: It is in the desk.", "In the desk"),
    FewShotExample(
        "Who sent the parcel?",
        (
            Move(
                "I do not see it here, so I search the archive.",
                "archive_search",
                "who sent the parcel",
                "Mia Roth sent the parcel.",
            ),
        ),
        "I have it: Mia Roth.",
        "Mia Roth",
    ),
)
WITHOUT_TOOLS = (
    FewShotExample("What is 6 + 17?", (), "I add 6 and 17, which makes 23.", "23"),
    FewShotExample("Which planet is nearest to the Sun?", (), "The first planet is Mercury.", "Mercury"),
)
"""With no example at all, a small model copies the dots from the prompt's "Final Answer: ..."."""

_GIVEN = "All the numbers are given, so one subtask is enough."
PLANS: tuple[tuple[str, str, str, tuple[str, ...]], ...] = (
    ("calculator", "What is (64 + 17) * 5?", _GIVEN, ("What is (64 + 17) * 5?",)),
    (
        "search",
        "What is the total length of Mint Street and Mill Lane?",
        "Two things to look up: Mint Street and Mill Lane. Then add.",
        ("How long is Mint Street?", "How long is Mill Lane?", "What is #A + #B?"),
    ),
    (
        "search",
        "Who is the coach of the Lumo Tigers?",
        "One fact to look up, so one subtask is enough.",
        ("Who is the coach of the Lumo Tigers?",),
    ),
    (
        "search",
        "When did the author of Glass Orchard die?",
        "The author of Glass Orchard is not named, so find the name first.",
        ("Who is the author of Glass Orchard?", "When did #A die?"),
    ),
    ("calculator", "I have 460 books and sell 85. How many do I keep?", _GIVEN, ("What is 460 - 85?",)),
    (
        "search",
        "How much heavier is the Zorn Bell than the Pavo Bell?",
        "Two things to look up: the Zorn Bell and the Pavo Bell. Then subtract.",
        ("How heavy is the Zorn Bell?", "How heavy is the Pavo Bell?", "What is #A - #B?"),
    ),
    (
        "search",
        "Who runs the park where the Echo Fair takes place?",
        "The park where the Echo Fair takes place is not named, so find the name first.",
        ("In which park does the Echo Fair take place?", "Who runs #A?"),
    ),
    ("calculator", "A bus seats 52 people. How many fit in 9 buses?", _GIVEN, ("What is 52 * 9?",)),
    (
        "search",
        "How wide is the Tarn Dam?",
        "One fact to look up, so one subtask is enough.",
        ("How wide is the Tarn Dam?",),
    ),
)
"""The tool that a plan depends on, the task, the planner's thought, and subtasks A, B and so on."""


MAX_REMINDER_LENGTH = 400
MAX_BARE_VALUE_LENGTH = 20


def as_text(ctx: Context) -> Iterator[Message]:
    for example in _fitting(ctx):
        yield Message("user", example.task)
        for move in example.moves:
            yield Message("assistant", f"Thought: {move.thought}\nAction: {move.tool}[{move.input}]")
            yield Message("tool", _as_read(ctx, move.tool, move.result), tool=move.tool)
            yield from _reminder(example.task, [_as_read(ctx, move.tool, move.result)])
        yield Message("assistant", f"Thought: {example.thought}\nFinal Answer: {example.answer}")


def as_calls(ctx: Context) -> Iterator[Message]:
    for i, example in enumerate(_fitting(ctx)):
        yield Message("user", example.task)
        for j, move in enumerate(example.moves):
            calls = tuple(
                ToolCall(move.tool, bind(text, ctx.tools[move.tool], labelled=False), f"worked{i}{j}{k}")
                for k, text in enumerate(move.parts or [move.input])
            )
            yield Message("assistant", calls=calls, reasoning=move.thought)
            for call, result in zip(calls, move.result.split("\n", len(calls) - 1), strict=True):
                yield Message("tool", _as_read(ctx, move.tool, result), call_id=call.id, tool=move.tool)
            yield from _reminder(example.task, [_as_read(ctx, move.tool, move.result)])
        yield Message("assistant", example.answer, reasoning=example.thought)


def as_plans(ctx: Context, tools: Collection[str]) -> Iterator[Message]:
    for tool, task, thought, steps in PLANS:
        if ctx.small_model and tool in tools:
            subtasks = [
                {"id": id, "task": step, "needs": [other for other in "ABC" if f"#{other}" in step]}
                for id, step in zip("ABC", steps, strict=False)
            ]
            yield Message("user", task)
            yield Message("assistant", json.dumps({"thought": thought, "subtasks": subtasks}))


def remind(ctx: Context, chat: Conversation, task: str, results: list[str]) -> None:
    """Repeat the task after a result. Left without it, a small model follows whatever it read last."""
    for reminder in _reminder(task, results) if ctx.small_model else ():
        chat.add(reminder, same_turn=True)


def _reminder(task: str, results: list[str]) -> Iterator[Message]:
    """Yields a reminder of the task, but not after a bare value or an error.

    There it would read as a new task, and the model would repeat its call.
    """
    prose = any(len(result) > MAX_BARE_VALUE_LENGTH and not result.startswith("Error:") for result in results)
    if prose and len(task) <= MAX_REMINDER_LENGTH:
        yield Message("user", f"Question: {task}")


def _fitting(ctx: Context) -> list[FewShotExample]:
    if not ctx.small_model:
        return []
    if not ctx.tools:
        return list(WITHOUT_TOOLS)
    fitting = [example for example in EXAMPLES if all(move.tool in ctx.tools for move in example.moves)]
    if fitting:
        return fitting
    # Only tools of the person's own, of which no more can be shown than the form of a call.
    tool = next(iter(ctx.tools.values()))
    values = ", ".join(['"abc"'] * len(tool.schema.parameters.get("required", ())))
    return [
        one_call(f"What does {tool.name} give{' for abc' * bool(values)}?", tool.name, values, "17", "17")
    ]


def _as_read(ctx: Context, tool: str, result: str) -> str:
    return as_data(result) if ctx.tools[tool].untrusted else result
