"""Model-written code, in the Monty sandbox: another process, with no files and no network."""

import re
import time

from playground.errors import ToolError
from playground.runtime.sandbox import run_code

SECONDS = 5
PRINTED_BYTES = 2**20

_FENCED = re.compile(r"\s*```[\w]*\n(.*?)\n?```\s*", re.S)


def python(code: str) -> str:
    """Runs Python code in a sandbox and returns what it prints.

    No files, network, yield, del, super(), string, heapq or fractions.
    """
    from pydantic_monty import CollectString, MontyError

    if fenced := _FENCED.fullmatch(code):
        code = fenced[1]
    printed = CollectString(PRINTED_BYTES)
    # The sandbox is otherwise in UTC, where today's date may not be that of the tool `now`.
    policy = {"timezone": {"offset_seconds": time.localtime().tm_gmtoff}}
    try:
        value = run_code(code, SECONDS, policy, print_callback=printed)
    except (MontyError, TimeoutError) as error:
        cause = error.exception() if isinstance(error, MontyError) else error
        # A local model's action is one line, so it writes its line breaks as escapes.
        if isinstance(cause, SyntaxError) and "\n" not in code and "\\n" in code:
            return python(code.replace("\\n", "\n"))
        before = f"\nPrinted before that:\n{printed.output}" if printed.output else ""
        raise ToolError(f"{type(cause).__name__}: {cause}{before}") from None
    output = printed.output + ("" if value is None else repr(value))
    return output.rstrip("\n") or "The code ran and printed nothing. Use print() to see a value."
