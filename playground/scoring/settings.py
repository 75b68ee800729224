"""Picks a scorer by name, and checks that it has what it needs."""

import ast
import re
from typing import Any

from pydantic import ValidationError

from playground.errors import UsageError
from playground.planning.definitions import read_whole_problem
from playground.planning.syntax import PddlError
from playground.runtime.spec import RunSpec, Scorer, Scoring, normalize_name, validation_message
from playground.scoring import auto, scorers
from playground.scoring.values import dates, quantities

LABELS: dict[Scorer, str] = {
    "auto": "The answer states the expected one",
    "exact": "Exact",
    "number": "Number, with a tolerance",
    "date": "Date, in any spelling",
    "contains": "Contains",
    "pattern": "Pattern",
    "f1": "Token F1",
    "24": "A valid 24 expression",
    "tests": "Tests in the sandbox",
    "plan": "A plan that reaches the goal",
    "judge": "A model as judge",
}
RULE_SCORERS = ("pattern", "24", "tests", "plan")
"""The scorers that judge by `Scoring.rule` and not by an expected answer."""
SLOW_SCORERS = ("pattern", "tests", "plan", "judge")
"""The scorers that must not run on the event loop, where a strategy asks the answer key."""


def with_scorer(settings: dict[str, Any], scorer: str | None) -> dict[str, Any]:
    """Returns a task's settings under a scorer such as "number:2%".

    For a scorer that judges by a rule, the expected answer becomes that rule.
    """
    if not (scorer or "").strip():
        return settings
    scoring, before = parse_scorer(scorer or ""), settings.get("scoring") or {}
    expected = (settings.get("expected") or "").strip()
    if scoring["scorer"] == before.get("scorer"):
        scoring = before | scoring
    elif scoring["scorer"] in RULE_SCORERS:
        rule = _puzzle_numbers(settings["task"], expected) if scoring["scorer"] == "24" else expected
        return settings | {"expected": None, "scoring": scoring | {"rule": rule}}
    return settings | {"scoring": scoring}


def parse_scorer(text: str) -> dict[str, Any]:
    """Parses a scorer such as "number:2%" into the fields of a `Scoring`. Raises UsageError."""
    name, _, detail = (part.strip() for part in text.partition(":"))
    if (name := normalize_name(name)) not in LABELS:
        raise UsageError(f"There is no scorer {name[:40]!r}. Pick from: {', '.join(LABELS)}.")
    fields: dict[str, Any] = {"scorer": name}
    figure = detail.removesuffix("%").strip().replace(",", ".")
    if detail and name == "number":
        fields |= {"tolerance": figure, "relative": detail.endswith("%")}
    elif detail and name == "f1":
        fields["threshold"] = figure
    elif detail and name == "judge":
        fields["model"] = detail
    elif detail:
        raise UsageError(f"The scorer {name} takes nothing after a colon.")
    try:
        return Scoring(**fields).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise UsageError(validation_message(error)) from None


def without_script(scoring: dict[str, Any]) -> dict[str, Any]:
    """Drops a scripted judge model, since settings from the page must not name a file to read."""
    prefix = str(scoring.get("model")).partition(":")[0]
    return scoring | {"model": None} if prefix.strip().lower() == "script" else scoring


def _puzzle_numbers(task: str, expected: str) -> str:
    numbers = re.findall(r"\d+", task)
    if len(numbers) == 5 and "24" in numbers:
        numbers.remove("24")
    return " ".join(numbers if len(numbers) == 4 else re.findall(r"\d+", expected))


def check_scorer(spec: RunSpec) -> None:
    """Raises UsageError for a scorer that could give no verdict, before a run is paid for."""
    if not spec.scoring or (scorer := spec.scoring.scorer) in ("auto", "judge"):
        return
    given = spec.scoring.rule if scorer in RULE_SCORERS else spec.expected or ""
    if scorer == "24" and not re.fullmatch(r"\d{1,9}( \d{1,9}){3}", given):
        raise UsageError("The scorer 24 needs four whole numbers, in the task or as the expected answer.")
    if not given:
        what = {"pattern": "a pattern as the", "tests": "tests as the", "plan": "a PDDL problem as the"}.get(
            scorer, "an"
        )
        raise UsageError(f"The scorer {scorer} needs {what} expected answer, and there is none.")
    if scorer == "number" and not quantities.parse_expected(auto.strip_expected(given)):
        raise UsageError(f"The scorer number needs one number as the expected answer, not {given[:40]!r}.")
    if scorer == "tests":
        tree = scorers.parse_python(given)
        if not (tree and any(isinstance(node, ast.Assert | ast.Raise) for node in ast.walk(tree))):
            raise UsageError("The tests must be Python with an assert in it, such as: assert add(1, 2) == 3")
    if scorer == "plan":
        try:
            read_whole_problem(given)
        except PddlError as error:
            raise UsageError(
                f"The scorer plan needs a PDDL problem as the expected answer. {error}"
            ) from None
    if scorer == "date" and not dates.parse_expected(given):
        raise UsageError(f"{given[:40]!r} is not a date such as 2024-12-31.")
    try:
        if scorer == "pattern":
            re.compile(given)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"{given[:40]!r} is not a regular expression: {error}.") from None
