"""Builds the web application: our routes, the static files and Gradio, inside the guard."""

import sqlite3
from contextlib import suppress
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.encoders import jsonable_encoder
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp, Scope

from playground.config import ASSETS
from playground.errors import UsageError
from playground.runtime.spec import explain_problems
from playground.service.agents import UnconfirmedRerun
from playground.service.playground import Playground
from playground.service.prices import update_costs
from playground.ui.chosen_model import with_first_agent
from playground.ui.guard import Access, Guard
from playground.ui.page import page_html
from playground.ui.routes.bills import bill_routes
from playground.ui.routes.compare import compare_routes
from playground.ui.routes.conversations import conversation_routes
from playground.ui.routes.debug import debug_routes, verdict_routes
from playground.ui.routes.experiments import experiment_routes
from playground.ui.routes.labels import label_routes
from playground.ui.routes.memory import memory_routes
from playground.ui.routes.patterns import pattern_routes
from playground.ui.routes.results import Studies, result_routes
from playground.ui.routes.runs import run_routes
from playground.ui.routes.tasks import task_routes
from playground.ui.routes.teams import team_routes
from playground.ui.routes.traces import import_export_routes, otlp_routes
from playground.ui.routes.training import training_routes
from playground.ui.routes.uploads import upload_routes
from playground.ui.views.agents import changing_calls_view
from storage import StoreError
from storage.database import explain_storage_error


class _Modules(StaticFiles):
    """The page's JavaScript. A browser must check its copies, or an upgrade would mix two versions."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def api_routers(playground: Playground, access: Access, launch: dict[str, Any]) -> list[APIRouter]:
    store = playground.store
    studies = Studies(store)
    return [
        run_routes(playground, launch),
        bill_routes(store),
        compare_routes(store),
        conversation_routes(playground),
        debug_routes(playground, launch),
        experiment_routes(playground, launch),
        label_routes(store),
        memory_routes(store),
        pattern_routes(playground, studies, launch),
        task_routes(store),
        result_routes(studies),
        team_routes(store),
        training_routes(playground, launch),
        upload_routes(store),
        verdict_routes(playground, launch),
        otlp_routes(store),
        import_export_routes(store, bool(access.password)),
    ]


def build_api(playground: Playground, access: Access, launch: dict[str, Any]) -> FastAPI:
    """Build the routes and static files. A user's mistake is answered with `{"error": message}`."""
    app = FastAPI(openapi_url=None)
    for router in api_routers(playground, access, launch):
        app.include_router(router)
    app.mount("/inspector/js", _Modules(directory=ASSETS / "js"))

    @app.get("/inspector/plotly.js")
    def plotly_js() -> FileResponse:
        return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))

    @app.get("/inspector/icon.svg")
    def icon() -> FileResponse:
        return FileResponse(ASSETS / "icon.svg")

    @app.exception_handler(UsageError)
    @app.exception_handler(StoreError)
    def refuse(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"error": str(error)}, 400)

    @app.exception_handler(UnconfirmedRerun)
    def ask_first(request: Request, error: UnconfirmedRerun) -> JSONResponse:
        """The page lists the calls, and sends the request again with `confirmed` if the person agrees."""
        calls = jsonable_encoder(changing_calls_view(error.calls))
        return JSONResponse({"error": error.listing, **calls}, 409)

    @app.exception_handler(RequestValidationError)
    def refuse_invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        """FastAPI's own reply would name no field on the page, and would repeat the input, keys included."""
        if any(problem["type"] == "json_invalid" for problem in error.errors()):
            return JSONResponse({"error": "The request's body is not JSON."}, 400)
        # A location starts with "body", "query" or "header".
        problems = [problem | {"loc": problem["loc"][1:] or problem["loc"]} for problem in error.errors()]
        return JSONResponse({"error": explain_problems(problems)}, 400)

    @app.exception_handler(sqlite3.Error)
    def fail(request: Request, error: Exception) -> JSONResponse:
        if not (advice := explain_storage_error(error)):
            raise error
        return JSONResponse({"error": advice}, 503)

    return app


def build_app(playground: Playground, access: Access, launch: dict[str, Any]) -> ASGIApp:
    """Build the whole application. `launch` holds the command line's settings, which the form starts with."""
    launch = with_first_agent(launch, playground.agents)
    app = build_api(playground, access, launch)
    if access.read_only:
        _serve_page(app, page_html(None))
    else:
        # A fault in the file of prices is reported by the first run that needs it.
        with playground.store.db.if_writable(), suppress(UsageError):
            update_costs(playground.store)
        # Gradio takes seconds to import, so `serve` reports a mistake before it gets here.
        from playground.ui.forms.blocks import gradio_script, mount_form

        _serve_page(app, page_html(gradio_script()))
        mount_form(app, playground, launch)
    return Guard(app, access)


def _serve_page(app: FastAPI, html: str) -> None:
    @app.head("/")
    @app.get("/")
    async def page() -> HTMLResponse:
        return HTMLResponse(html)
