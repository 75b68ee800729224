"""Builds the Gradio app that holds the form, and mounts it on the server."""

import re
from importlib.resources import files
from typing import Any

import gradio as gr
from fastapi import FastAPI

from playground.service.playground import Playground
from playground.ui.forms.form import Form
from playground.ui.forms.listeners import connect
from playground.ui.forms.strategy import method_list_css

THEME = gr.themes.Base(
    primary_hue="indigo",
    neutral_hue="slate",
    text_size="sm",
    spacing_size="sm",
    font=["Inter", "system-ui", "sans-serif"],
    font_mono=["ui-monospace", "monospace"],
).set(
    body_background_fill="transparent",
    body_background_fill_dark="transparent",
    block_border_width="0px",
    input_border_width="1px",
    input_background_fill="white",
    input_background_fill_dark="#1c2538",
    button_primary_background_fill="*primary_600",
    button_primary_background_fill_dark="*primary_600",
)


class QueuelessBlocks(gr.Blocks):
    """An app that never starts Gradio's queue, so every event with a handler must set `queue=False`.

    An idle queue polls up to a thousand times a second, which takes processor time from the local model.
    """

    def run_startup_events(self) -> None:
        self.is_running = True


def gradio_script() -> str:
    """Return the address of the script that defines `<gradio-app>`. Its name changes with each version."""
    index = (files("gradio") / "templates" / "frontend" / "index.html").read_text(encoding="utf-8")
    (address,) = re.findall(r'<script type="module"[^>]* src="\.(/assets/[^"]+)"', index)
    return str(address)


def mount_form(app: FastAPI, playground: Playground, launch: dict[str, Any]) -> None:
    """Add Gradio's routes after all of the app's own. The form starts with the settings in `launch`."""
    blocks = QueuelessBlocks(title="Agent Playground", analytics_enabled=False, fill_width=True)
    with blocks:
        with gr.Column(min_width=0, elem_id="form"):
            form = Form(playground.store, launch.get("model"), playground.agents)
        connect(blocks, form, playground, launch)
    gr.mount_gradio_app(
        app,
        blocks,
        "/",
        theme=THEME,
        head=f"<style>{method_list_css(playground.agents)}</style>",
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
        max_file_size=0,
    )
