"""The scorers that could run for ever, tests and patterns, in a process with limits. They block."""

import ast
import builtins
import re
import sys
import textwrap
import warnings
from contextlib import suppress
from typing import Any

from playground.runtime.runner import Scored
from playground.runtime.sandbox import run_code
from playground.scoring.answers import code_in
from storage.records import digest

SECONDS = 10.0
MOST_SHOWN = 200
_OWNERS = ("builtins", "collections", "re", "datetime", "typing")


def parsed(code: str) -> ast.Module | None:
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.parse(code)
    return None


def fits(answer: str, pattern: str) -> Scored:
    found = _run("import re\nbool(re.search(pattern, text, re.I))", pattern=pattern, text=answer.strip())
    if isinstance(found, BaseException):
        return Scored(None, f"The pattern could not be matched: {_said(found)}")
    return Scored(found is True)


def passes(answer: str, tests: str, stub: str) -> Scored:
    if (code := _solution(answer, stub)) is None:
        return Scored(False, "The answer is not valid Python.")
    # The sandbox lets a stray `return` end a program quietly, so getting to the end must be shown.
    mark = digest(code)
    if (result := _run(f"{code}\n{tests}\n{mark!r}")) == mark:
        return Scored(True, "It passes the tests.")
    if not isinstance(result, BaseException):
        return Scored(False, "It returns from outside a function.")
    if _unsupported(result):
        return Scored(None, f"The sandbox cannot run it: {_said(result)}")
    if isinstance(result, TimeoutError):
        return Scored(False, f"It did not end within {SECONDS:g} seconds.")
    return Scored(False, f"It fails the tests: {type(result).__name__}: {result}"[:MOST_SHOWN].rstrip(": "))


def _said(error: BaseException) -> str:
    return str(error)[:MOST_SHOWN] or type(error).__name__


def _run(code: str, **inputs: str) -> Any:
    """Its last value, or the error that ended it."""
    from pydantic_monty import MontyError, MontyRuntimeError

    try:
        return run_code(
            code, SECONDS, {"random_start": {"seed": 0}}, inputs=inputs, print_callback=lambda *_: None
        )
    except MontyRuntimeError as error:
        return error.exception()
    except (MontyError, TimeoutError) as error:
        return error


def _solution(answer: str, stub: str) -> str | None:
    """As a module that is imported, without its own tests. After a stub, a function's body will do."""
    code = code_in(answer)
    if "\n" not in code:
        code = code.strip("`")
    forms = [code] if "\n" in code else [code, code.replace("\\n", "\n")]  # As in a one-line reply.
    names = re.findall(r"^def (\w+)", stub, re.M)
    if names and not re.search(rf"\bdef {names[-1]}\b", code):
        # An answer is stripped, so only its first line may have lost its indent.
        first = [] if re.search(r"\n\S", code) else [f"    {code.lstrip()}"]
        forms = [*first, textwrap.indent(code, "    ")]
    else:
        forms = list(map(textwrap.dedent, forms))
    if not (tree := next(filter(None, (parsed(f"{stub}\n{form}") for form in forms)), None)):
        return None
    tree.body = [
        node
        for node in tree.body
        if not isinstance(node, ast.Assert)
        and not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'")
    ]
    return ast.unparse(tree)


def _unsupported(error: BaseException) -> bool:
    """Whether Python itself would have got past this."""
    from pydantic_monty import MontyError

    text = str(error)
    names = re.findall(r"'([\w.]+)'", text)
    if isinstance(error, NameError) and names:
        return hasattr(builtins, names[0])
    if isinstance(error, AttributeError) and len(names) == 2:
        if text.startswith("module"):
            return names[0] not in sys.modules or hasattr(sys.modules[names[0]], names[1])
        kinds = (getattr(sys.modules.get(owner), names[0].rpartition(".")[2], None) for owner in _OWNERS)
        return any(kind and hasattr(kind, names[1]) for kind in kinds)
    if isinstance(error, ImportError | PermissionError | MontyError):
        return True
    return not isinstance(error, AssertionError) and bool(re.search(r"(?i)\bmonty\b|\bnot yet\b", text))
