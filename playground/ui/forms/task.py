"""The controls for the task, and for all that its answer is judged by, which always stays in view."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from playground.analysis.runs import PROMPT_PART_NAMES
from playground.formatting import one_line
from playground.scoring.settings import LABELS, without_script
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

    def read(self, values: Values) -> dict[str, Any]:
        """Read the task. What depended on an edited text is left out, in case the page has not cleared it."""
        task, expected = values[self.text] or "", values[self.expected] or ""
        loaded, ticked = values[self.loaded] or {}, values[self.extras] or []
        if _edited(loaded.get("task"), task):
            ticked = [name for name in ticked if name == "prompt_edits"]
            expected = "" if expected == loaded["expected"] else expected
        elif _edited(loaded.get("expected"), expected):
            ticked = [name for name in ticked if name not in ANSWER_EXTRAS]
        extras = {name: loaded["extras"][name] for name in EXTRAS if name in ticked}
        if TASK_EDITS in ticked:
            extras["prompt_edits"] = [*extras.get("prompt_edits", ()), *loaded["extras"][TASK_EDITS]]
        return {"task": task, "expected": expected, **_without_script(extras)}

    def show(self, spec: dict[str, Any]) -> Values:
        extras = {name: spec[name] for name in EXTRAS} | {
            "prompt_edits": [edit for edit in spec["prompt_edits"] if edit["part"] != "task"],
            TASK_EDITS: [edit for edit in spec["prompt_edits"] if edit["part"] == "task"],
        }
        extras = _without_script({name: value for name, value in extras.items() if value})
        labels = EXTRAS | {TASK_EDITS: _edits_label}
        choices = [(labels[name](value), name) for name, value in extras.items()]
        expected = spec["expected"] or ""
        return {
            self.text: spec["task"],
            self.expected: gr.update(value=expected, placeholder=ANSWER_PLACEHOLDER),
            self.extras: gr.update(choices=choices, value=[*extras], visible=bool(extras)),
            self.loaded: {"task": spec["task"] or None, "expected": expected, "extras": extras},
        }


def _edited(loaded: str | None, text: str) -> bool:
    return loaded is not None and loaded.strip() != text.strip()


def _without_script(extras: dict[str, Any]) -> dict[str, Any]:
    return extras | {"scoring": without_script(extras["scoring"])} if "scoring" in extras else extras
