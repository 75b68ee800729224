"""Writes the page's HTML. `assets/js/shell.js` draws the tabs in it, and loads Gradio's form when needed."""

from playground.config import ASSETS
from playground.ui.javascript import module_sources

STYLE_SHEETS = (
    "inspector",
    "runs",
    "labels",
    "debug",
    "bill",
    "compare",
    "value_flow",
    "experiments",
    "tasks",
    "results",
    "patterns",
    "traces",
    "present",
    "chat",
    "checks",
    "training",
    "more_screens",
    "shell",
    "form",
)


def page_html(gradio_script: str | None) -> str:
    """Return the page. Without the address of Gradio's script it is read-only, and has no form."""
    styles = "".join((ASSETS / "css" / f"{name}.css").read_text(encoding="utf-8") for name in STYLE_SHEETS)
    # The browser fetches these all at once, and not one import after another.
    modules = (
        f'<link rel="modulepreload" href="/inspector/js/{name}">' for name in module_sources("shell.js")
    )
    mode = f'data-gradio="{gradio_script}"' if gradio_script else "data-read-only"
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Agent Playground</title>
<link rel="icon" href="/inspector/icon.svg">
<script type="module" src="/inspector/js/shell.js"></script>
{"".join(modules)}
<style>{styles}</style>
</head>
<body {mode}><noscript>Agent Playground needs JavaScript.</noscript></body>
</html>"""
