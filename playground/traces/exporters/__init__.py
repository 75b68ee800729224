"""The formats that runs can be written in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from playground.errors import UsageError
from playground.traces import native_json
from playground.traces.exporters import markdown, openai, otlp, training
from playground.traces.redaction import redactor_for
from storage import Store

REPORT = "html"
"""The one format that is written elsewhere, in playground.ui.report, because it needs the page's plots."""


@dataclass(frozen=True)
class Export:
    label: str
    suffix: str
    media_type: str
    write: Callable[[Store, Sequence[str]], bytes]
    pick: Callable[[Store, Sequence[str]], Sequence[str]] = lambda _, run_ids: run_ids
    """Which of the chosen runs are written."""


EXPORTS = {
    "json": Export("JSON, with nothing left out", ".json", "application/json", native_json.dump),
    "openai": Export("OpenAI messages", ".openai.json", "application/json", openai.write),
    "otlp": Export("OpenTelemetry (OTLP JSON)", ".otlp.json", "application/json", otlp.write),
    "markdown": Export("Markdown", ".md", "text/markdown; charset=utf-8", markdown.write),
    "sft": Export(
        "Fine-tuning data from the right runs (OpenAI, TRL)",
        ".sft.jsonl",
        "application/jsonl",
        training.sft,
        training.runs_to_imitate,
    ),
    "sft-all": Export(
        "Fine-tuning data from every run, right or not", ".sft.jsonl", "application/jsonl", training.sft
    ),
    "pairs": Export("Preference pairs (TRL)", ".pairs.jsonl", "application/jsonl", training.trl_pairs),
    "openai-pairs": Export(
        "Preference pairs (OpenAI)", ".dpo.jsonl", "application/jsonl", training.openai_pairs
    ),
}


def export(store: Store, name: str, run_ids: Sequence[str]) -> bytes:
    """Returns the exported file's content.

    Secrets that were stored before they were known are hidden in it.
    """
    with store.db.hiding_secrets(redactor_for(store, run_ids)):
        run_ids = runs_to_export(store, name, run_ids)
        return EXPORTS[name].write(store, run_ids)


def runs_to_export(store: Store, name: str, run_ids: Sequence[str]) -> Sequence[str]:
    """Returns those of the runs that the format takes. Raises UsageError for an unknown format."""
    if name not in EXPORTS:
        raise UsageError(f"There is no format {name!r}. Choose from {', '.join([*EXPORTS, REPORT])}.")
    return EXPORTS[name].pick(store, run_ids)
