"""Asks the model for code, and runs lines of `assert` against it in the sandbox."""

import ast
import json
import warnings
from contextlib import suppress

from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.scoring.answers import extract_code
from playground.strategies.common.retries import ask_until_usable, read_answer
from storage.records import Shape, ToolCall, digest

RULE = "Reply with all of the Python code in one code block, with no tests and no examples."
SHAPE = Shape(regex=r"```python\n[^`]+```")

TOOL = "python"
MAX_SHOWN = 200


async def write_code(ctx: Context, chat: Conversation, retries: int) -> str:
    return extract_code(await ask_until_usable(ctx, chat, read_answer, retries, RULE, shape=SHAPE))


def asserts_in(text: str) -> list[str]:
    """Returns the lines that are one whole assert statement each."""
    lines = (line.strip().removeprefix(">>>").strip("`- \t") for line in text.splitlines())
    return list(dict.fromkeys(line for line in lines if line.startswith("assert") and _statement(line)))


async def failures(ctx: Context, code: str, tests: list[str]) -> dict[str, str]:
    """Runs the tests, and returns why each failed. Code that ends before a test fails that test."""
    mark = digest(code)[:8]  # The code cannot know it, so nothing that it prints passes for a result.
    # As a module that is imported, and without its own tests, which would end it at the first failure.
    imported = code.replace("\nif __name__ ==", '\nif "solution" ==').split("\n")
    lines = (line for line in imported if not (line.startswith("assert") and _statement(line)))
    program = "\n".join([*lines, *(_guarded(test, f"{mark}:{i}:") for i, test in enumerate(tests))])

    async def run(ctx: Context) -> list[str]:
        chat = ctx.conversation("", "Run the tests.")
        return await ctx.call(chat, [ToolCall(TOOL, json.dumps({"code": program}))])

    (printed,) = await ctx.span("Runs the tests", run, tools=[TOOL])
    found = {}
    for i, test in enumerate(tests):
        _, reached, rest = printed.partition(f"{mark}:{i}: ")
        result = rest.partition("\n")[0] if reached else printed.partition("\n")[0]
        if not reached or result != "passed":
            found[test] = result[:MAX_SHOWN]
    return found


def report(failed: dict[str, str]) -> str:
    return "\n".join(f"Failed: {test}  # {why}" for test, why in failed.items())


def _statement(line: str) -> ast.Assert | None:
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        match ast.parse(line).body:
            case [ast.Assert() as statement]:
                return statement
    return None


def _guarded(test: str, mark: str) -> str:
    """Wraps a test in code that prints its result, and the left side of a comparison that fails."""
    statement = _statement(test)
    assert statement
    condition, before, why = statement.test, "pass", '"it is false"'
    if isinstance(condition, ast.Compare):
        before, why = f"_got = ({ast.unparse(condition.left)})", f'"got " + repr(_got)[:{MAX_SHOWN}]'
        condition.left = ast.Name("_got")
    return f"""try:
    {before}
    print("{mark}", "passed" if ({ast.unparse(condition)}) else {why})
except Exception as _error:
    print("{mark}", repr(_error)[:{MAX_SHOWN}])"""
