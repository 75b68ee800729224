"""One training, as the Training tab shows it."""

from playground.formatting import plural
from playground.training import evaluation, results
from playground.training.job_config import ToolformerConfig
from playground.training.lab import Lab
from playground.training.toolformer_calls import AnnotatedText
from playground.ui.figures.loss import loss_figure
from playground.ui.views import View
from storage import Store
from storage.trainings import Training


def training_view(store: Store, lab: Lab, training: Training) -> View:
    training = evaluation.settled(store, training)
    result, usable = training.result or {}, training.id in store.trainings.usable(training.kind)
    running, gone = training.status == "running", training.status == "finished" and not usable
    view = {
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
        "prompts": result.get("prompts", ()),
        "has_calls": store.trainings.has_calls(training.id),
        "experiment": training.experiment_id,
    }
    view["notes"] += result.get("notes", ())
    if training.kind == "finetune" and usable:
        view |= _exam(store, lab, training, view["notes"])
    return view


def _exam(store: Store, lab: Lab, training: Training, notes: list[str]) -> View:
    view: View = {"model": evaluation.model_name(store, training.id)}
    if id := training.experiment_id:
        if (experiment := store.experiments.get(id)).status == "running":
            text, share = lab.progress(id)
            return view | {"live": True, "progress": f"Testing against its base · {text}", "share": share}
        if experiment.status != "finished":
            view["error"] = (
                f"Its test did not finish. {experiment.error or ''} Open the experiment to resume it."
            )
    if not (count := len(evaluation.evaluation_of(store, training.id).tasks)):
        return view | {"notes": [*notes, evaluation.NO_TASKS]}
    tested = bool(training.result and training.result["gains"])
    return view | {"untested": "" if tested else plural(count, "task")}


def calls_view(order: ToolformerConfig) -> View:
    return {"texts": list(map(_text, order.annotated))}


def _text(annotated: AnnotatedText) -> View:
    """The pieces of text between its places, and the calls at each, the best first."""
    text, places = annotated.text.text, sorted({call.at for call in annotated.calls})
    ranked = sorted(annotated.calls, key=lambda call: (call.saved is None, -(call.saved or 0)))
    return {
        "pieces": [text[a:b] for a, b in zip([0, *places], [*places, len(text)], strict=True)],
        "places": [[vars(call) for call in ranked if call.at == at] for at in places],
    }
