"""The form on the Playground tab, and the values that Gradio hands to its handlers."""

from typing import Any

import gradio as gr

Values = dict[Any, Any]
"""Values or updates, keyed by their control."""

INLINE = "one-line"
"""The class of a control whose label is on its left, and whose hint is under it."""

EVENT_OPTIONS: dict[str, Any] = {
    "show_progress": "hidden",
    "show_progress_on": [],
    "api_visibility": "private",
    "queue": False,
    "preprocess": False,
}
"""The options of every event.

Progress is hidden because Gradio's page revisits each control that has ever had any, twice an event.
Preprocessing would check each choice against the lists of the page's session, which a restart of the server
forgets, and would then refuse every event of an open page. The form checks its values itself.
"""


def changed_only(updates: Values) -> Values:
    """Drop the updates that equal what their controls were built with, for a page that has just loaded.

    Gradio's page searches its whole tree for each property that is set, which adds up to seconds.
    """
    found = {}
    for control, update in updates.items():
        if not (isinstance(update, dict) and "__type__" in update):
            update = gr.update(value=update)
        # A number box that was built empty holds 0 until it is emptied.
        found[control] = {
            k: new for k, new in update.items() if new is None or new != getattr(control, k, ...)
        }
    return found
