"""The failure patterns of a study, the answers to a person's questions, and the runs behind each."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TypedDict

from playground import formatting
from playground.analysis.task_titles import task_titles
from playground.diagnosis import patterns, questions
from playground.diagnosis.findings import stored_findings
from playground.diagnosis.patterns import (
    CAUSE_LABEL,
    NO_CAUSE,
    UNCLEAR,
    Change,
    Count,
    Member,
    Pattern,
    Patterns,
)
from playground.errors import UsageError
from playground.formatting import one_line, task_title
from playground.results import Study
from playground.results.failures import placed_runs
from storage import Store, StoreError
from storage.records import Run

MAX_COLUMNS, MAX_ROWS, MAX_CORRECTIONS, PAGE_SIZE = 6, 100, 12, 50


class CountCell(TypedDict):
    runs: int
    out_of: int
    change: Change


class PatternRow(TypedDict):
    key: str
    title: Sequence[str]
    """Every second piece is the name of a tool or an argument."""
    runs: int
    cells: list[CountCell]
    model_labelled: int
    unexplained: bool
    example: str
    step: int | None


class QuestionView(TypedDict):
    text: str
    label: str
    choices: Sequence[str]
    rows: list[PatternRow]
    unanswered: int


class PatternsView(TypedDict):
    columns: list[str]
    """The groups' names. With one group, or too many, there are none, and each row has one cell."""
    failed: int
    unread: int
    rows: list[PatternRow]
    unlisted: int
    """The number of small patterns that have no row."""
    questions: list[QuestionView]


class MemberRow(TypedDict):
    id: str
    outcome: str
    badge: str
    mark: bool | None
    task: str
    step: int | None
    detail: str
    group: str
    by: str
    """Who gave the label that puts it here, if one does."""


class MembersView(TypedDict):
    title: Sequence[str]
    question: str
    count: int
    runs: list[MemberRow]
    label: str
    """The label that a correction sets."""
    corrections: list[str]


def patterns_view(store: Store, study: Study, found: Patterns) -> PatternsView:
    groups = len(study.settings) if len(study.settings) <= MAX_COLUMNS else 1
    runs = placed_runs(study, grouped=groups > 1)
    rows = list(map(_row, found.found, patterns.count_failures(found, runs, groups)))
    listed = [row for place, row in enumerate(rows) if place < MAX_ROWS or row["unexplained"]]
    asked: list[QuestionView] = []
    for question in questions.saved_questions(store).values():
        if answers := questions.answers_to(store, question, study.run_ids()):
            asked.append(
                {
                    "text": question.text,
                    "label": question.label,
                    "choices": question.choices,
                    "rows": list(
                        map(_row, answers[:MAX_ROWS], patterns.count_answers(answers, runs, groups))
                    ),
                    "unanswered": len(store.labels.lacking(study.run_ids(), question.label)),
                }
            )
    return {
        "columns": [setting.label for setting in study.settings] if groups > 1 else [],
        "failed": sum(row["runs"] for row in rows) + len(found.unread),
        "unread": len(found.unread),
        "rows": listed,
        "unlisted": len(rows) - len(listed),
        "questions": asked,
    }


def _row(pattern: Pattern, counts: list[Count]) -> PatternRow:
    return {
        "key": pattern.key,
        "title": pattern.pieces,
        "runs": len(pattern.members),
        "cells": [{"runs": runs, "out_of": out_of, "change": change} for runs, out_of, change in counts],
        "model_labelled": pattern.model_labelled,
        "unexplained": pattern.kind == NO_CAUSE,
        "example": pattern.example.run_id,
        "step": pattern.example.step,
    }


def find_row(store: Store, study: Study, found: Patterns, key: str) -> tuple[Pattern, questions.Question]:
    """Returns the pattern or the answer with this key, and the question that it answers."""
    if pattern := next((one for one in found.found if one.key == key), None):
        return pattern, questions.SORTING
    for question in questions.saved_questions(store).values():
        for answer in questions.answers_to(store, question, study.run_ids()):
            if answer.key == key:
                return answer, question
    raise UsageError("No run is in that pattern any more.")


def members_view(
    store: Store, study: Study, found: Patterns, key: str, offset: int = 0, details: bool = True
) -> MembersView:
    """Lists a page of a pattern's runs. Without `details`, it holds no text from their steps."""
    pattern, question = find_row(store, study, found, key)
    members = {member.run_id: member for member in pattern.members[offset : offset + PAGE_SIZE]}
    groups = {trial.run_id: trial.cell.setting for trial in study.trials if trial.run_id in members}
    runs = []
    for run_id in members:
        with suppress(StoreError):  # It has been deleted meanwhile.
            runs.append(store.runs.read(run_id))
    rows: list[MemberRow] = []
    for run, title in zip(runs, task_titles(list(map(task_title, runs))), strict=True):
        member, (outcome, badge) = members[run.id], formatting.outcome(run)
        rows.append(
            {
                "id": run.id,
                "outcome": outcome,
                "badge": badge,
                "mark": run.mark,
                "task": one_line(title, 300),
                "step": member.step,
                "detail": one_line(_detail(store, run, member, pattern), 300) if details else "",
                "group": study.settings[groups[run.id]].label * (len(study.settings) > 1),
                "by": member.origin.by if member.origin else "",
            }
        )
    choices = question.choices
    if question.label == CAUSE_LABEL:  # What a rule found is corrected by marking the run's true cause.
        named = [one.title for one in found.found if one.kind == patterns.LABELLED][:MAX_CORRECTIONS]
        choices = tuple(named) if pattern.kind in (patterns.LABELLED, NO_CAUSE) else ()
    return {
        "title": pattern.pieces,
        "question": question.text * bool(question.choices),
        "count": len(pattern.members),
        "runs": rows,
        "label": question.label,
        "corrections": [
            one
            for one in (*choices, *[UNCLEAR] * (bool(choices) and pattern.kind != NO_CAUSE))
            if one != pattern.title
        ],
    }


def _detail(store: Store, run: Run, member: Member, pattern: Pattern) -> str:
    if member.origin:
        return f"“{member.origin.note}”" if member.origin.note else ""
    if pattern.kind == NO_CAUSE:
        return formatting.reason(run) or run.error or ""
    message = next((one.message for one in stored_findings(store, run) or () if not one.recovered), "")
    return re.sub(rf" at step {member.step}\b", "", message, count=1)  # The row starts with its step.
