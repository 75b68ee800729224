"""Builds the Gradio page: the tabs, the form, and an element in each tab that the JavaScript fills."""

from typing import Any

import gradio as gr

from playground.service.playground import Playground
from playground.ui.forms.form import Form
from playground.ui.forms.listeners import connect
from playground.ui.javascript import call_script

THEME = gr.themes.Base(
    primary_hue="indigo",
    neutral_hue="slate",
    text_size="sm",
    spacing_size="sm",
    font=["Inter", "system-ui", "sans-serif"],
    font_mono=["ui-monospace", "monospace"],
).set(
    body_background_fill="#f4f5f9",
    block_border_width="0px",
    input_border_width="1px",
    input_background_fill="white",
    button_primary_background_fill="*primary_600",
    button_primary_background_fill_dark="*primary_600",
)


class QueuelessBlocks(gr.Blocks):
    """A page that never starts Gradio's queue, so every event with a handler must set `queue=False`.

    An idle queue polls up to a thousand times a second, which takes processor time from the local model.
    """

    def run_startup_events(self) -> None:
        self.is_running = True


def build_page(playground: Playground, launch: dict[str, Any]) -> gr.Blocks:
    """Build the full page. `launch` holds the command line's settings, which the form starts with."""
    page = QueuelessBlocks(title="Agent Playground", analytics_enabled=False, fill_width=True)
    with page:
        with gr.Tabs(elem_id="tabs"):
            with gr.Tab("Playground", elem_id="tab-playground") as tab, gr.Row(elem_id="playground"):
                with gr.Column(scale=0, min_width=292, elem_id="form"):
                    form = Form(playground.store, launch.get("model"))
                with gr.Column(min_width=600):
                    inspector = _inspector("run")
            with gr.Tab("Runs", elem_id="tab-runs"):
                _inspector("runs")
            with gr.Tab("Compare", elem_id="tab-compare"):
                _inspector("compare")
            with gr.Tab("Experiments", elem_id="tab-experiments"):
                _inspector("experiments")
            with gr.Tab("Training", elem_id="tab-training"):
                _inspector("training")
            with gr.Tab("Teams", elem_id="tab-teams"):
                _inspector("teams")
            with gr.Tab("Long-term memory", elem_id="tab-memories"):
                _inspector("memories")
            with gr.Tab("Your files", elem_id="tab-uploads"):
                _inspector("uploads")
        connect(page, tab, form, inspector, playground, launch)
    return page


def build_read_only_page() -> gr.Blocks:
    """Build the read-only page. It has no form, and so no event that Gradio could run."""
    page = QueuelessBlocks(title="Agent Playground", analytics_enabled=False, fill_width=True)
    with page, gr.Tabs(elem_id="tabs"):
        with gr.Tab("Playground", elem_id="tab-playground"):
            _inspector("run", "read-only")
        for name in ("runs", "compare", "experiments"):
            with gr.Tab(name.capitalize(), elem_id=f"tab-{name}"):
                _inspector(name, "read-only")
    return page


def _inspector(module: str, mode: str = "") -> gr.HTML:
    """Add the element that a JavaScript module draws in.

    The template is static, because Gradio would run any ${...} in data that is put into one.
    """
    return gr.HTML(
        html_template=f'<div class="pg pg-{module} {mode}"></div>',
        js_on_load=call_script(module, "mount(element.querySelector('.pg'), trigger)"),
        apply_default_css=False,
    )
