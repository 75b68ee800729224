"""Writes the data that a training would learn from as JSON Lines, for training elsewhere."""

import json
from typing import Literal, NamedTuple

from playground.analysis.attempts import preference_pairs
from playground.errors import UsageError
from playground.formatting import plural
from playground.traces.exporters import EXPORTS, training
from playground.traces.redaction import redactor_for
from playground.training import data, jobs
from playground.training.job_config import FromRuns, Reward
from storage import Store
from storage.runs import Query

Format = Literal["sft", "sft-all", "pairs", "openai-pairs"]


class DataFile(NamedTuple):
    name: str
    text: str
    note: str
    """What it holds, and what was left out."""


def export_runs(store: Store, settings: FromRuns, format: Format) -> DataFile:
    """Writes the runs that the settings name, with none held out."""
    if settings.tasks:
        raise UsageError(
            "These runs are not sampled yet. Train, or run the tasks as an experiment, and then export that "
            "experiment's runs."
        )
    with store.db.hiding_secrets(redactor_for(store, _run_ids(store, settings))):
        attempts = data.gathered(store, settings).attempts
    if format in ("sft", "sft-all"):
        kept = [one for one in attempts if one.correct or format == "sft-all"]
        if not kept:
            raise UsageError("None of these runs is right. Mark those that are, or export every run.")
        content, unit = training.write_sft(kept), "conversation"
        left_out = training.left_out(len(kept), len(attempts))
    else:
        source = settings.pairs if isinstance(settings, Reward) else "both"
        choices = () if source == "verdicts" else store.preferences.all()
        write = training.write_trl_pairs if format == "pairs" else training.write_openai_pairs
        content, unit, left_out = write(preference_pairs(attempts, choices, source != "choices")), "pair", ""
    note = f"Saved {plural(len(content.splitlines()), unit)}. {left_out}".strip()
    return DataFile(f"training{EXPORTS[format].suffix}", content.decode(), note)


def _run_ids(store: Store, settings: FromRuns) -> list[str]:
    """Returns the ids of the stored runs whose originals may name a secret."""
    if settings.saved:
        return [run.id for run in store.runs.find(Query(hidden=True, limit=data.MAX_RUNS)) if run.imported]
    return list(settings.runs)


def export_calls(store: Store, id: str) -> DataFile:
    """Writes a Toolformer's texts, each with the calls that passed its threshold."""
    with store.db.hiding_secrets():
        config = jobs.annotated(store, id := store.trainings.get(id).id)
    if not config:
        raise UsageError(f"{id} has no weighed calls to export.")
    lines = [
        {
            "text": one.text.text,
            "calls": [
                {"at": call.at, "call": call.call, "result": call.result, "saved": call.saved}
                for call in one.kept(config.settings.threshold)
            ],
        }
        for one in config.annotated
    ]
    text = "".join(f"{json.dumps(line)}\n" for line in lines)
    return DataFile(f"{id}.jsonl", text, f"Saved {plural(len(lines), 'text')}.")
