"""A reader's questions and notes, as assets/js/questions.js draws them."""

from dataclasses import asdict

from playground.runtime.errors import UsageError
from playground.tools.readers.review import Review
from playground.ui.views import View


def review_view(review: Review, error: UsageError | None = None) -> View:
    """An open question stands in for its error, and the page has controls in place of flags."""
    view: View = {"questions": list(map(asdict, review.questions.values())), "notes": review.notes}
    if error:
        view["problem"] = "Answer the question above." if review.waits else str(error)
    return view
