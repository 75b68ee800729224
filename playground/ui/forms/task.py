"""The controls for the task, and for all that its answer is judged by, which always stays in view."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any

import gradio as gr

from playground.analysis.runs import PROMPT_PART_NAMES
from playground.errors import UsageError
from playground.formatting import one_line
from playground.runtime.spec import DEFAULT_USER_TURNS, MAX_TURNS, SIMULATED
from playground.scoring.settings import LABELS, without_script
from playground.ui.chosen_model import refuse_script
from playground.ui.forms import INLINE, Values

ANSWER_PLACEHOLDER = "optional"


def _scorer_label(scoring: dict[str, Any]) -> str:
    scorer, tolerance = scoring.get("scorer", "auto"), scoring.get("tolerance")
    details: list[Any] = [
        tolerance is not None and f"within {tolerance:g}{'%' * scoring.get('relative', False)}",
        scorer == "f1" and f"at least {scoring.get('threshold', 0.5):g}",
        scoring.get("model"),
        one_line(scoring.get("rule", ""), 60),
    ]
    return ", ".join(filter(None, [f"Scorer: {LABELS[scorer]}", *details]))


def _edits_label(edits: list[dict[str, Any]]) -> str:
    return "; ".join(
        f"Edited {PROMPT_PART_NAMES[edit['part']]}: {one_line(edit['text'], 80)}" for edit in edits
    )


EXTRAS: dict[str, Callable[[Any], str]] = {
    "also_accepted": lambda answers: f"Also right: {one_line('; '.join(answers), 120)}",
    "scoring": _scorer_label,
    "forbidden": lambda tools: f"Wrong if it tries: {one_line(', '.join(tools), 120)}",
    "expected_calls": lambda calls: (
        f"Expected calls: {one_line(', '.join(c['name'] for c in calls), 120) or 'none'}"
    ),
    "call_order": lambda order: f"Order of calls: {order}",
    "judge_rubric": lambda rubric: f"A judge checks: {one_line(rubric, 120)}",
    "tool_effects": lambda effects: one_line("; ".join(map(" ".join, effects.items())), 120),
    "check_functions": lambda names: f"Checked by: {one_line(', '.join(names), 120)}",
    "passages": lambda passages: f"Its own documents, for search: {len(passages):,}",
    "prompt_edits": _edits_label,
}
"""The fields that a loaded task may bring and that have no control of their own, with their labels."""
ANSWER_EXTRAS = ("also_accepted", "scoring")
"""The extras that are dropped when the expected answer is edited."""
TASK_EDITS = "task_edits"
"""The box for a fork's edits of the task. When the task is edited, only the other `prompt_edits` stay."""


class TaskFields:
    def __init__(self) -> None:
        self.text = gr.Textbox(
            label="Task", lines=2, max_lines=4, placeholder="What should the agent do?", elem_id="task"
        )
        self.expected = gr.Textbox(
            label="Expected answer",
            placeholder=ANSWER_PLACEHOLDER,
            lines=1,
            max_lines=3,
            elem_id="expected",
            elem_classes=INLINE,
        )
        self.extras = gr.CheckboxGroup(
            [], label="Came with the task", show_label=False, visible=False, elem_id="extras"
        )
        self.loaded = gr.JSON(visible=False)
        """The task, its answer and its extras as they were loaded. `assets/js/form_task.js` sets the
        task or the answer to null once it has cleared what depended on it."""
        self.controls: list[Any] = [self.text, self.expected, self.extras, self.loaded]

    def add_conversation(self) -> None:
        """Lay out the controls for what the user says after the task. They belong under More."""
        self.turns = gr.Textbox(
            label="Further turns",
            info="What the user says after the task, a turn to a line.",
            max_lines=8,
            lines=2,
            elem_id="turns",
        )
        self.user = gr.Textbox(
            label="Simulated user",
            info="Instructions for a model that talks on as the user. With no task, it speaks first.",
            placeholder="You want to cancel your order. Its number is 4172.",
            max_lines=8,
            lines=2,
            elem_id="simulated-user",
        )
        with gr.Row():
            self.user_model = gr.Textbox(
                label="User's model", placeholder="the run's, or PROVIDER:NAME", max_lines=1, min_width=110
            )
            self.user_turns = gr.Number(
                None, label="Max user turns", placeholder=str(DEFAULT_USER_TURNS), min_width=110
            )
        self.controls += [self.turns, self.user, self.user_model, self.user_turns]

    def read(self, values: Values) -> dict[str, Any]:
        """Read the task. What depended on an edited text is left out, in case the page has not cleared it."""
        task, expected = values[self.text] or "", values[self.expected] or ""
        loaded, ticked = values[self.loaded] or {}, values[self.extras] or []
        turns, user = values[self.turns] or "", values[self.user] or ""
        if _edited(loaded.get("task"), task):
            turns, user = turns * (turns != loaded.get("turns")), user * (user != loaded.get("user"))
            ticked = [name for name in ticked if name == "prompt_edits"]
            expected = "" if expected == loaded["expected"] else expected
        elif _edited(loaded.get("expected"), expected):
            ticked = [name for name in ticked if name not in ANSWER_EXTRAS]
        extras = {name: loaded["extras"][name] for name in EXTRAS if name in ticked}
        if TASK_EDITS in ticked:
            extras["prompt_edits"] = [*extras.get("prompt_edits", ()), *loaded["extras"][TASK_EDITS]]
        # A turn may have several lines, which the box cannot show.
        later = loaded["later"] if turns == loaded.get("turns") else filter(str.strip, turns.split("\n"))
        *earlier, task = [*filter(str.strip, [task]), *later] or [task]
        said = {"task": task, "earlier": earlier, "simulated_user": user.strip() or None}
        return {**said, "expected": expected, **_without_script(extras)}

    def read_user_settings(self, values: Values) -> dict[str, Any]:
        """Read the simulated user's model and limit, which experiments take too. Raises `UsageError`."""
        model, turns = (values[self.user_model] or "").strip(), values[self.user_turns]
        if turns is not None and (turns % 1 or not 1 <= turns <= MAX_TURNS):
            raise UsageError(f"“Max user turns”, under More, must be a whole number from 1 to {MAX_TURNS}.")
        refuse_script(model)
        return {"user_model": model or None, "user_turns": turns or DEFAULT_USER_TURNS}

    def show(self, spec: dict[str, Any]) -> Values:
        user = spec["simulated_user"] or ""
        given = [*spec["earlier"], spec["task"]]
        task, *later = [*takewhile(lambda text: not (user and text.startswith(SIMULATED)), given)] or [""]
        turns = "\n".join(" ".join(turn.split()) for turn in later)
        extras = {name: spec[name] for name in EXTRAS} | {
            "prompt_edits": [edit for edit in spec["prompt_edits"] if edit["part"] != "task"],
            TASK_EDITS: [edit for edit in spec["prompt_edits"] if edit["part"] == "task"],
        }
        extras = _without_script({name: value for name, value in extras.items() if _is_set(name, value)})
        labels = EXTRAS | {TASK_EDITS: _edits_label}
        choices = [(labels[name](value), name) for name, value in extras.items()]
        expected = spec["expected"] or ""
        return {
            self.text: task,
            self.turns: turns,
            self.user: user,
            self.user_model: spec["user_model"] or "",
            self.user_turns: None if spec["user_turns"] == DEFAULT_USER_TURNS else spec["user_turns"],
            self.expected: gr.update(value=expected, placeholder=ANSWER_PLACEHOLDER),
            self.extras: gr.update(choices=choices, value=[*extras], visible=bool(extras)),
            self.loaded: {
                "task": task if task or user else None,
                "expected": expected,
                "extras": extras,
                "turns": turns,
                "later": later,
                "user": user,
            },
        }


def _is_set(name: str, value: Any) -> bool:
    """An empty list of expected calls is a check too: it allows no change."""
    return value is not None if name == "expected_calls" else bool(value) and value != "any"


def _edited(loaded: str | None, text: str) -> bool:
    return loaded is not None and loaded.strip() != text.strip()


def _without_script(extras: dict[str, Any]) -> dict[str, Any]:
    return extras | {"scoring": without_script(extras["scoring"])} if "scoring" in extras else extras
