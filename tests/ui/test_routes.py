"""Routes take and return typed models, and a bad request gets a clear error."""

import importlib
import inspect
import pkgutil
from contextlib import closing
from dataclasses import is_dataclass
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

import pytest
from fastapi import FastAPI, Response
from fastapi.testclient import TestClient
from pydantic import BaseModel

from playground.service.playground import Playground
from playground.ui import views
from playground.ui.figures import Figure
from playground.ui.guard import Access
from playground.ui.routes import ViewRoute
from playground.ui.server import api_routers, build_api

KEY = "sk-not-to-be-repeated"


@pytest.fixture(scope="module")
def playground(tmp_path_factory):
    with closing(Playground(tmp_path_factory.mktemp("routes"))) as playground:
        yield playground


@pytest.fixture(scope="module")
def routes(playground):
    return [route for router in api_routers(playground, Access(), {}) for route in router.routes]


@pytest.fixture(scope="module")
def client(playground):
    return TestClient(build_api(playground, Access(), {}))


def is_model(hint):
    return is_dataclass(hint) or (inspect.isclass(hint) and issubclass(hint, BaseModel))


def is_loose(hint):
    """Whether a type leaves part of its JSON undeclared. A figure and the lower layers' models may."""
    if hint in (Any, object, dict, list):
        return True
    kind = get_origin(hint) or hint
    ours = is_model(kind) and kind.__module__.startswith("playground.ui")
    if ours and issubclass(kind, BaseModel):
        fields = [field.annotation for field in kind.model_fields.values()]
    else:
        fields = get_type_hints(kind).values() if ours or (is_typeddict(kind) and kind is not Figure) else ()
    return any(map(is_loose, [*fields, *get_args(hint)]))


def test_a_loose_type_is_found_however_deep():
    class Body(BaseModel):
        __module__ = "playground.ui.routes"
        values: list[dict[str, Any]] | None

    assert is_loose(Body) and is_loose(dict) and not is_loose(dict[str, list[Figure | None]])


def test_every_route_returns_a_typed_view_or_a_file(routes):
    assert len(routes) > 70
    for route in routes:
        hint = get_type_hints(route.endpoint)["return"]
        if not (inspect.isclass(hint) and issubclass(hint, Response)):
            assert isinstance(route, ViewRoute), route.path
            assert all(map(is_typeddict, get_args(hint) or [hint])) and not is_loose(hint), route.path


def test_every_body_is_one_model_or_a_list_of_ids(routes):
    bodies = {route.path: route.dependant.body_params for route in routes if route.dependant.body_params}
    assert "/inspector/fork" in bodies
    for path, (body, *more) in bodies.items():
        hint = body.field_info.annotation
        assert not more and (is_model(hint) or hint == list[str]) and not is_loose(hint), path


def test_no_view_is_loosely_typed():
    for found in pkgutil.iter_modules(views.__path__, f"{views.__name__}."):
        for name, function in inspect.getmembers(importlib.import_module(found.name), inspect.isfunction):
            if function.__module__ == found.name:
                assert not is_loose(get_type_hints(function)["return"]), name


def test_a_view_is_sent_without_being_validated():
    app = FastAPI()
    app.router.route_class = ViewRoute

    @app.get("/")
    def view() -> Figure:
        return {"data": float("nan"), "more": (1,)}

    assert TestClient(app).get("/").json() == {"data": None, "more": [1]}


@pytest.mark.parametrize(
    ("route", "body", "error"),
    [
        ("key", {"key": KEY, "model": "openai:x"}, "'base_url' is missing."),
        ("key", None, "'body' is missing."),
        ("fork?id=a&number=x", {"edit": {}}, "'number' should be a valid integer"),
        ("fork?id=a&number=1", {"edit": {"budget": -1}, "key": KEY}, "'budget' should be greater than or"),
        ("resume?id=a", {"limits": {"steps": 3}}, "'limits.steps' is unknown."),
        ("forecast?task_set=arithmetic", {"repeats": 0}, "'repeats' should be greater than or equal to 1."),
        ("experiment?task_set=arithmetic", {"values": {"cost": 1}, "keys": []}, "'cost' is unknown."),
        ("experiment-draft", {"inputs": []}, "'inputs' should be a valid dictionary."),
        ("teams/save", {"name": "Pair", "roles": [{"name": "A", "duty": "nap"}]}, "In role 1, 'duty' should"),
        ("train", {"values": {"kind": "reward", "steps": 0}}, "'steps' should be greater than or equal"),
        ("train", {"values": {"kind": "dance"}}, "There is no training 'dance'."),
        ("train", {"values": {"kind": "reward", "sampler": {"model": "script:a"}}}, "A script is a file"),
    ],
)
def test_a_bad_request_is_told_its_mistake_and_no_key_is_repeated(client, route, body, error):
    reply = client.post(f"/inspector/{route}", json=body)
    assert reply.status_code == 400 and reply.json()["error"].startswith(error) and KEY not in reply.text


def test_a_body_that_is_not_json_is_said_to_be_so(client):
    reply = client.post("/inspector/runs", content="{", headers={"Content-Type": "application/json"})
    assert (reply.status_code, reply.json()) == (400, {"error": "The request's body is not JSON."})
