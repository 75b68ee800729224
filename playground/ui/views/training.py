"""Shows one training job on the Training tab."""

from typing import NotRequired, TypedDict

from pydantic import JsonValue

from playground.experiments.runner import progress_text
from playground.formatting import plural
from playground.training import evaluation, results
from playground.training.job_config import ToolformerConfig
from playground.training.toolformer_calls import AnnotatedText, Call
from playground.ui.figures import Figure
from playground.ui.figures.loss import loss_figure
from storage import Store
from storage.trainings import Training


class TrainingView(TypedDict):
    """One training job: its progress or its results."""

    id: str
    kind: str
    status: str
    error: str | None
    data: str
    settings: dict[str, JsonValue]
    """As they were stored. The page sends them back to train again."""
    live: bool
    progress: str
    share: float | None
    usable: bool
    losses: Figure | None
    table: list[list[str]]
    sentences: list[str]
    notes: list[str]
    prompts: list[str]
    has_calls: bool
    experiment: str | None
    model: NotRequired[str]
    untested: NotRequired[str]


class AnnotatedTextView(TypedDict):
    """A text, cut into `pieces` at the places of its calls, and the calls at each place, the best first."""

    pieces: list[str]
    places: list[list[Call]]


class CallsView(TypedDict):
    texts: list[AnnotatedTextView]


def training_view(store: Store, training: Training) -> TrainingView:
    training = evaluation.settled(store, training)
    result, usable = training.result or {}, training.id in store.trainings.usable(training.kind)
    running, gone = training.status == "running", training.status == "finished" and not usable
    view: TrainingView = {
        "id": training.id,
        "kind": training.kind,
        "status": training.status,
        "error": "Its folder is gone, so it cannot be used." if gone else training.error,
        "data": training.data,
        "settings": training.settings,
        "live": running,
        "progress": results.progress(training) if running else "",
        "share": training.share if running else None,
        "usable": usable,
        "losses": loss_figure(training.losses) if training.losses else None,
        "table": results.table(training),
        "sentences": results.sentences(training),
        "notes": [f"Measured on {result['measured_on']}."] if result.get("measured_on") else [],
        "prompts": result.get("prompts", []),
        "has_calls": store.trainings.has_calls(training.id),
        "experiment": training.experiment_id,
    }
    view["notes"] += result.get("notes", ())
    if training.kind == "finetune" and usable:
        _add_evaluation(view, store, training)
    return view


def _add_evaluation(view: TrainingView, store: Store, training: Training) -> None:
    """Add a fine-tuned model's name, and how its test against the base model stands."""
    view["model"] = evaluation.model_name(store, training.id)
    if id := training.experiment_id:
        if (experiment := store.experiments.get(id)).status == "running":
            text, share = progress_text(store, experiment, store.experiments.design(id).at_once)
            view |= {"live": True, "progress": f"Testing against its base · {text}", "share": share}
            return
        if experiment.status != "finished":
            view["error"] = (
                f"Its test did not finish. {experiment.error or ''} Open the experiment to resume it."
            )
    if not (count := len(evaluation.evaluation_of(store, training.id).tasks)):
        view["notes"].append(evaluation.NO_TASKS)
        return
    tested = bool(training.result and training.result["gains"])
    view["untested"] = "" if tested else plural(count, "task")


def calls_view(config: ToolformerConfig) -> CallsView:
    return {"texts": list(map(_text, config.annotated))}


def _text(annotated: AnnotatedText) -> AnnotatedTextView:
    text, places = annotated.text.text, sorted({call.at for call in annotated.calls})
    ranked = sorted(annotated.calls, key=lambda call: (call.saved is None, -(call.saved or 0)))
    return {
        "pieces": [text[a:b] for a, b in zip([0, *places], [*places, len(text)], strict=True)],
        "places": [[call for call in ranked if call.at == at] for at in places],
    }
