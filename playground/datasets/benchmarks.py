"""Converts the records of public benchmarks, as their authors publish them, to task records."""

import re
from collections.abc import Callable
from typing import Any

from playground.datasets.formats import TaskFile
from playground.runtime.spec import normalize_name

Values = dict[str, Any]
_FINAL = re.compile(r"^#### *(\S+)\s*\Z", re.M)


def _gsm8k(row: Values) -> Values:
    (final,) = _FINAL.findall(row["answer"])
    return {"task": row["question"], "expected": final.replace(",", ""), "scorer": "number"}


def _hotpotqa(row: Values) -> Values:
    context = row["context"]
    pairs = zip(context["title"], context["sentences"], strict=True) if isinstance(context, dict) else context
    return {
        "id": row.get("id"),
        "task": f"{row['question'].strip()}\nAnswer in as few words as you can.",
        "expected": row["answer"],
        "scorer": "f1",
        "passages": [(title, " ".join(" ".join(sentences).split())) for title, sentences in pairs],
        "tools": ["search"],
        "right_tools": ["search"],
    }


def _squad(row: Values) -> Values:
    ask = 'Answer in as few words of the text as you can, or with "unanswerable" if it does not say.'
    answers = row["answers"]
    texts = answers["text"] if isinstance(answers, dict) else [answer["text"] for answer in answers]
    return {
        "id": row.get("id"),
        "task": f"{row['context'].strip()}\n\n{row['question'].strip()}\n{ask}",
        "expected": {"text": texts or "unanswerable"},
        "scorer": "f1",
    }


def _game_of_24(row: Values) -> Values:
    task = (
        f"Use each of the numbers {row['puzzles']} exactly once, with + - * / and brackets, to make 24. "
        "Answer with the expression."
    )
    return {"id": row.get("rank"), "task": task, "scorer": "24"}


def _humaneval(row: Values) -> Values:
    ask = "Complete this Python function. Answer with the whole function in one code block."
    tests = f"{row['test']}\ncheck({row['entry-point']})"
    return {
        "id": row.get("task-id"),
        "task": f"{ask}\n\n```python\n{row['prompt'].strip()}\n```",
        "scoring": {"scorer": "tests", "rule": tests, "stub": row["prompt"]},
    }


def detect_benchmark(sheet: TaskFile) -> tuple[str, Callable[[Values], Values]] | None:
    """Returns the benchmark's name and a converter for its records, or None.

    The converter expects labels that have been through `normalize_name`.
    """
    labels = set(map(normalize_name, sheet.labels))
    first = {normalize_name(label): value for label, value in sheet.records[0].values.items()}
    if labels >= {"prompt", "test", "entry-point"}:
        return "HumanEval", _humaneval
    if labels >= {"question", "answer", "context", "supporting-facts"}:
        return "HotpotQA", _hotpotqa
    if labels >= {"question", "context", "answers"} and any(
        isinstance(record.values.get("answers"), dict | list)
        and "answer_start" in str(record.values["answers"])
        for record in sheet.records[:100]
    ):
        return "SQuAD", _squad
    if labels >= {"rank", "puzzles"}:
        return "Game of 24", _game_of_24
    if "question" in labels and _FINAL.search(str(first.get("answer"))):
        return "GSM8K", _gsm8k
    return None
