"""The web application: our routes, the static files and Gradio, inside the guard."""

import sqlite3
from importlib.resources import files
from typing import Any

import gradio as gr
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from playground.runtime.errors import UsageError
from playground.runtime.paths import ASSETS
from playground.service.playground import Playground
from playground.ui.compare_routes import compare_routes
from playground.ui.debug_routes import debug_routes
from playground.ui.exchange_routes import exchange_routes
from playground.ui.experiment_routes import experiment_routes
from playground.ui.follow_routes import follow_routes
from playground.ui.form import strategy_list
from playground.ui.guard import Access, Guard
from playground.ui.memory_routes import memory_routes
from playground.ui.modules import needed_by
from playground.ui.otlp_routes import otlp_routes
from playground.ui.page import THEME, build_page, build_reading_page
from playground.ui.present_routes import present_routes
from playground.ui.result_routes import result_routes
from playground.ui.routes import routes
from playground.ui.task_routes import task_routes
from playground.ui.team_routes import team_routes
from playground.ui.training_routes import training_routes
from playground.ui.upload_routes import upload_routes
from playground.ui.verdict_routes import verdict_routes
from storage import StoreError
from storage.faults import explained

STYLE_SHEETS = (
    "inspector",
    "debug",
    "compare",
    "follow",
    "experiments",
    "tasks",
    "results",
    "exchange",
    "present",
    "training",
)


def build_app(playground: Playground, access: Access, launch: dict[str, Any]) -> ASGIApp:
    """`launch` holds settings given on the command line, which the form starts with."""
    app = FastAPI(openapi_url=None)
    app.include_router(routes(playground, launch))
    app.include_router(compare_routes(playground.store))
    app.include_router(debug_routes(playground, launch))
    app.include_router(present_routes(playground, launch))
    app.include_router(follow_routes(playground.store))
    app.include_router(experiment_routes(playground, launch))
    app.include_router(memory_routes(playground.store))
    app.include_router(task_routes(playground.store))
    app.include_router(result_routes(playground.store))
    app.include_router(team_routes(playground.store))
    app.include_router(training_routes(playground, launch))
    app.include_router(upload_routes(playground.store))
    app.include_router(verdict_routes(playground, launch))
    app.include_router(otlp_routes(playground.store))
    app.include_router(exchange_routes(playground.store, bool(access.password)))
    app.mount("/inspector/js", StaticFiles(directory=ASSETS / "js"))

    @app.get("/inspector/plotly.js")
    def plotly_js() -> FileResponse:
        return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))

    @app.exception_handler(UsageError)
    @app.exception_handler(StoreError)
    def refuse(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"error": str(error)}, 400)

    @app.exception_handler(sqlite3.Error)
    def fail(request: Request, error: Exception) -> JSONResponse:
        if not (advice := explained(error)):
            raise error
        return JSONResponse({"error": advice}, 503)

    sheets = [(ASSETS / "css" / f"{name}.css").read_text(encoding="utf-8") for name in STYLE_SHEETS]
    styles = "".join([*sheets, strategy_list.styles()])
    # Fetched while Gradio starts, and all at once, not one import after another.
    early = [f'<link rel="modulepreload" href="/inspector/js/{name}">' for name in needed_by("run.js")]
    early.append('<script type="module" src="/inspector/js/run.js"></script>')
    gr.mount_gradio_app(
        app,
        build_reading_page() if access.read_only else build_page(playground, launch),
        "/",
        theme=THEME,
        css_paths=ASSETS / "css" / "shell.css",
        head=f"<style>{styles}</style>{''.join(early)}",
        favicon_path=str(ASSETS / "icon.svg"),
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
        max_file_size=0,
    )
    return Guard(app, access)
