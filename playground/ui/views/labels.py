"""A run's labels and scores as the page shows them."""

from typing import TypedDict

from storage import Store
from storage.labels import FILE, LabelSet, value_text
from storage.records import Run

MAX_CHOICES = 5
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}


class LabelView(TypedDict):
    name: str
    value: str
    score: bool
    by: str
    step: int | None
    note: str
    others: list[str]
    """The values to which one click corrects it."""


def label_views(run: Run, store: Store | None = None) -> list[LabelView]:
    """List a run's labels and scores: its version first, and the others from its file last."""
    views: list[LabelView] = []
    for name, value in LabelSet.of(run).values.items():
        origin = run.label_origins.get(name, FILE)
        others = [_OPPOSITES[value]] if value in _OPPOSITES and origin.by != "file" else []
        if origin.by == "model" and store and isinstance(value, str):
            used = store.labels.values(name, MAX_CHOICES + 1)
            others += [one for one in used if one not in (value, *others)] * (len(used) <= MAX_CHOICES)
        views.append(
            {
                "name": name,
                "value": value_text(value),
                "score": name in run.scores,
                "by": origin.by,
                "step": origin.step,
                "note": origin.note,
                "others": ["yes", "no"] if value == "unclear" and origin.by == "model" else others,
            }
        )
    return sorted(views, key=lambda view: (view["name"] != "version", view["by"] == "file"))
