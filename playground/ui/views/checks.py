"""A run's checks as the page shows them, with what is known of whether each of its tools changes things."""

from typing import TypedDict

from playground.scoring.calls import EffectSource, ToolEffects
from playground.service.checks import graded_by_file, tool_effects
from storage import Store
from storage.records import Trace
from storage.records.checks import CheckResult

_SOURCES: dict[EffectSource, str] = {
    "task": "the task says so",
    "tool": "the tool says so",
    "person": "you said so",
    "expected": "guessed, since it is an expected call",
    "name": "guessed from its name",
}


class ToolEffectView(TypedDict):
    name: str
    effect: str
    source: str
    correctable: bool


class ChecksView(TypedDict):
    results: list[CheckResult]
    """Those that failed come first, then the unclear ones."""
    note: str
    tools: list[ToolEffectView]


def checks_view(trace: Trace, store: Store | None) -> ChecksView:
    run = trace.run
    effects = tool_effects(store, run) if store else ToolEffects(run, {})
    called = (step.name for step in trace.steps if step.kind == "tool")
    tools: list[ToolEffectView] = []
    for name in dict.fromkeys([*called, *(check.tool for check in run.checks if check.step and check.tool)]):
        effect, source = effects.explain(name)
        correctable = source not in ("task", "tool") and not run.live
        tools.append({"name": name, "effect": effect, "source": _SOURCES[source], "correctable": correctable})
    passed = all(check.passed for check in run.checks)
    differs = run.checks and graded_by_file(run) and run.verdict is not passed
    whose = "the one that a program sent" if run.score_source == "program" else "the file's own"
    return {
        "results": sorted(run.checks, key=lambda check: (check.passed is not False, check.passed is True)),
        "note": f"The verdict is {whose}." if differs else "",
        "tools": tools,
    }
