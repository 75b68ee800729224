"""Exports results as JSON, CSV and an Excel workbook."""

import csv
import io
import json
import re
from collections.abc import Sequence
from typing import Any

from playground.analysis.statistics import Gap
from playground.results.changes import Changes, Moved
from playground.results.measures import settings_of
from playground.results.study import Trial
from playground.results.summary import Results, Standing
from storage import Store
from storage.experiments import Task

MAX_CELL_CHARACTERS = 32_767
"""Excel's own limit."""
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")
_INTERNAL = ("trimmed", "refused", "stale_verdict", "scores")
_FROM_STEPS = (
    "tool_calls",
    "valid_calls",
    "right_tools",
    "unsafe",
    "subtasks",
    "findings",
    "reason",
    "reward",
)
_MEANS = ("steps", "tokens", "estimated", "cost", "seconds", "valid_calls", "right_tools", "safety", "reward")


def summary_document(results: Results) -> dict[str, Any]:
    """Returns the groups with their figures, and the differences between them."""
    study = results.study
    labels = [setting.label for setting in study.settings]

    def flipped(group: int) -> dict[str, Any] | None:
        if not (flips := results.flips.get(group)):
            return None
        mended, broke = ([_task_name(study.tasks[t]) for t in tasks] for tasks in (flips.mended, flips.broke))
        return {"since": labels[flips.since], "mended": mended, "broke": broke}

    return {
        "sentence": results.sentence,
        "left_out": results.left_out,
        "by": list(study.by),
        "pair_by": study.pair_by,
        "unpaired": results.unpaired,
        "groups": [
            {"labels": study.labels[group]}
            | _figures(standing)
            | {
                "interval": list(standing.interval),
                "success_range": standing.success_range and list(standing.success_range),
                "pass_k": standing.pass_k,
                "scores": standing.scores,
                "flipped": flipped(group),
            }
            for group, standing in enumerate(results.standings)
        ],
        "differences": [
            {"ahead": labels[found.ahead], "behind": labels[found.behind]} | _gap(found.gap)
            for found in results.differences
            if found.gap.tasks
        ],
    }


def _task_name(task: Task) -> str:
    return task.text if task.numbered else task.id


def document(results: Results) -> dict[str, Any]:
    """Returns the summary, with each group's settings and each run's figures."""
    study = results.study
    return {
        "id": study.experiment_id,
        "name": study.name,
        **summary_document(results),
        "weights": dict(vars(results.weights)),
        "configs": [
            (settings_of(standing.setting.spec) if study.by_settings else {})
            | standing.setting.spec
            | _figures(standing)
            | {
                "interval": list(standing.interval),
                "success_range": standing.success_range and list(standing.success_range),
                "pass_at_k": {str(k): some for k, (some, _) in standing.passes.items()},
                "pass_all_k": {str(k): every for k, (_, every) in standing.passes.items()},
                "findings": dict(standing.findings),
            }
            for standing in results.standings
        ],
        "tasks": [{"id": task.id, "task": task.text} for task in study.tasks],
        "trials": [
            _trial(results, trial) | {"scores": dict(trial.measures.scores)} for trial in study.trials
        ],
    }


def changes_document(changes: Changes) -> dict[str, Any]:
    def moved(tasks: Sequence[Moved]) -> list[dict[str, Any]]:
        return [
            {"task": task, "before": before.share, "after": after.share, "runs": list(runs)}
            for task, before, after, runs in tasks
        ]

    settings = [
        {"label": c.label, "sentence": c.sentence, "mended": moved(c.mended), "broke": moved(c.broke)}
        | _gap(c.gap)
        for c in changes.settings
    ]
    return {"sentence": changes.sentence, "configs": settings, "unmatched": list(changes.unmatched)}


def file_contents(store: Store, results: Results, suffix: str, as_json: dict[str, Any]) -> bytes:
    """Returns a file of each run as .csv or .xlsx, or else of the document `as_json`."""
    match suffix.lower():
        case ".csv":  # Excel reads a CSV as UTF-8 only after a byte-order mark.
            return trials_csv(store, results).encode("utf-8-sig")
        case ".xlsx":
            return trials_xlsx(store, results)
        case _:
            return json.dumps(as_json, indent=2).encode()


def trials_csv(store: Store, results: Results) -> str:
    return _csv(_trial_rows(store, results))


def trials_xlsx(store: Store, results: Results) -> bytes:
    """Returns the rows of `trials_csv` as a workbook, whose cells can say that 007 or 1/2 is text."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book, out, rows = Workbook(write_only=True), io.BytesIO(), _trial_rows(store, results)
    sheet = book.create_sheet("Trials")

    def typed(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value)[:MAX_CELL_CHARACTERS])
        cell.data_type = "s"  # Text that starts with = would otherwise be stored as a formula.
        return cell

    for values in (*rows[:1], *(row.values() for row in rows)):
        sheet.append(list(map(typed, values)))
    book.save(out)
    return out.getvalue()


def _trial_rows(store: Store, results: Results) -> list[dict[str, Any]]:
    rows, scores = [], sorted({name for trial in results.study.trials for name, _ in trial.measures.scores})
    for trial in results.study.trials:
        row, run = _trial(results, trial), store.runs.read(trial.run_id)
        texts = {
            **({"findings": " ".join(trial.measures.findings)} if "findings" in row else {}),
            "task": results.study.tasks[trial.cell.task].text,
            "answer": run.answer,
            "expected": run.spec.get("expected") or (run.spec.get("scoring") or {}).get("rule"),
            "also_accepted": "\n".join(run.spec.get("also_accepted", ())),
            "reason": run.score_note,
            "judged_by_model": row.pop("judged_by_model"),
            "error": run.error,
        }
        row.pop("reason", None)
        rows.append(row | texts | {f"score {name}": run.scores.get(name) for name in scores})
    return rows


def settings_csv(results: Results) -> str:
    rows, k = [], results.repeats
    scores = sorted({name for standing in results.standings for name in standing.scores})
    for standing, labels in zip(results.standings, results.study.labels, strict=True):
        spec = settings_of(standing.setting.spec)
        named = {name: spec[name] for name in ("strategy", "memory", "budget", "model")}
        named["tools"] = " ".join(spec["tools"])
        if not results.study.by_settings:
            named = {f"label {name}": value for name, value in labels.items()}
        row = {"label": ""} | named | _figures(standing)
        row["interval_low"], row["interval_high"] = standing.interval
        row["success_low"], row["success_high"] = standing.success_range or (standing.success,) * 2
        if k > 1:
            row[f"pass@{k}"], row[f"pass^{k}"] = standing.passes.get(k, (None, None))
        rows.append(row | {f"score {name}": standing.scores.get(name) for name in scores})
    return _csv(rows)


def _figures(standing: Standing) -> dict[str, Any]:
    return {
        "label": standing.setting.label,
        "tasks": standing.tasks,
        "runs": standing.runs,
        "correct": standing.correct,
        "wrong": standing.outcomes["wrong"],
        "unscored": standing.outcomes["unscored"] + standing.outcomes["unclear"],
        "unclear": standing.outcomes["unclear"],
        "judged_by_model": standing.judged_by_model,
        "not_run": standing.outcomes["not_run"],
        "faults": standing.outcomes["fault"],
        "unfinished": standing.outcomes["unfinished"],
        "success": standing.success,
    } | {name: getattr(standing, name) for name in (*_MEANS, "partial_tokens", "partial_cost")}


def _gap(gap: Gap) -> dict[str, Any]:
    counts = {"tasks": gap.tasks, "wins": gap.wins, "losses": gap.losses}
    sizes = {"gap": gap.mean, "gap_range": list(gap.range), "interval": list(gap.interval)}
    return counts | sizes | {"p": gap.p, "significant": gap.real}


def _trial(results: Results, trial: Trial) -> dict[str, Any]:
    cell, run_id, measures = trial
    row = {
        "run": run_id,
        "label": results.study.settings[cell.setting].label,
        "task_id": results.study.tasks[cell.task].id,
        "repeat": cell.repeat + 1,
        **{name: value for name, value in vars(measures).items() if name not in _INTERNAL},
        "findings": list(measures.findings),
        "reward": measures.reward(results.weights),
    }
    return row if results.study.steps_read else {k: v for k, v in row.items() if k not in _FROM_STEPS}


def _csv(rows: Sequence[dict[str, Any]]) -> str:
    out = io.StringIO()
    csv.writer(out).writerows(map(list, rows[:1]))
    # Quoted text cannot start a new cell where a spreadsheet also splits at semicolons or tabs.
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row.values()) for row in rows)
    return out.getvalue()


def _cell(value: object) -> object:
    """Escapes text that a spreadsheet would run as a formula. Numbers stay numbers."""
    if isinstance(value, str) and _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return f"'{value}"
    return round(value, 9) if isinstance(value, float) else value
