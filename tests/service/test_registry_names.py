"""Code outside a strategy, tool or memory asks what it declares, and never tests for its name."""

import ast
import re
from pathlib import Path

import pytest

from playground.service.registry import BUILT_IN_TOOLS, MEMORIES, STRATEGIES, Method, trims

ROOT = Path(__file__).parents[2]
NAMES = {*STRATEGIES, *MEMORIES, *BUILT_IN_TOOLS, *(t.name for m in MEMORIES.values() for t in m.tools)}
OWN = ("playground/strategies/", "playground/memory/", "playground/tools/")
# These words are also the kind of a message, the role of a call, a key of an option and a log's event.
AMBIGUOUS = {"summary", "team", "search", "retrieval", "priority", "recall"}
SUBJECT = re.compile(r"strateg|memor|tool|(?<!\w)name\b", re.I)


def names_in(node):
    items = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
    return {item.value for item in items if isinstance(item, ast.Constant)} & NAMES


def name_tests(source):
    """Yields each comparison, `match`, registry look-up or test of `__module__` that singles out an entry."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            found = set().union(*map(names_in, sides))
            subject = " ".join(ast.unparse(side) for side in sides if not names_in(side))
            substring = ast.unparse(node).endswith(" in name")
            if found - AMBIGUOUS or (found and SUBJECT.search(subject) and not substring):
                yield ast.unparse(node)
        elif isinstance(node, ast.MatchValue) and names_in(node.value) - AMBIGUOUS:
            yield ast.unparse(node)
        elif isinstance(node, ast.Subscript) and names_in(node.slice):
            if re.search("STRATEGIES|MEMORIES|TOOLS", ast.unparse(node.value)):
                yield ast.unparse(node)
        elif isinstance(node, ast.Constant) and re.match(
            r"playground\.(strategies|memory|tools)\b", str(node.value)
        ):
            yield node.value


@pytest.mark.parametrize(
    "source",
    [
        'spec["memory"] != "full"',
        '"remember" in spec.tools',
        'step.name in ("python", "sql")',
        'spec.strategy == "team"',
        'TOOLS["sql"].summary',
        'function.__module__.startswith("playground.memory.")',
    ],
)
def test_a_test_for_a_name_is_noticed(source):
    assert list(name_tests(source))


def test_no_python_tests_for_a_name():
    found = {
        (name, test)
        for package in ("playground", "storage")
        for file in (ROOT / package).rglob("*.py")
        if not (name := file.relative_to(ROOT).as_posix()).startswith(OWN)
        for test in name_tests(file.read_text(encoding="utf-8"))
    }
    assert not found


def test_no_javascript_tests_for_a_name():
    name = f"""["'`](?:{"|".join(NAMES)})["'`]"""
    test = re.compile(rf"(?:[=!]=|case |includes\(|has\()\s*{name}|{name}\s*[=!]=|{name}\]\.includes")
    files = list((ROOT / "assets" / "js").rglob("*.js"))
    assert files
    assert not [
        (file.name, line) for file in files for line in test.findall(file.read_text(encoding="utf-8"))
    ]


def test_nothing_is_assumed_of_a_memory_that_declares_nothing():
    async def own(ctx, history, budget):
        return history.view(history.turns)

    assert trims("from-another-machine")
    assert not Method(own, "Own").keeps_everything(None, {})
    assert MEMORIES["window"].keeps_everything(None, {"turns": 0})
    assert not MEMORIES["window"].keeps_everything(None, {"turns": 2})
    assert MEMORIES["full"].keeps_everything(100, {})
