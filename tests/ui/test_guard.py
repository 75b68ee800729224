"""The real server, on loopback."""

import httpx
import pytest
from fastapi.openapi.utils import get_openapi
from fastapi.testclient import TestClient

from playground.errors import UsageError
from playground.ui.guard import READ_ONLY_POSTS, Access
from playground.ui.server import build_app
from tests.support import serving

ROUTES = [
    ("GET", "/"),
    ("GET", "/config"),
    ("GET", "/inspector/opening"),
    ("GET", "/inspector/js/run.js"),
    ("POST", "/inspector/runs"),
    ("POST", "/gradio_api/run/predict"),
]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    home = tmp_path_factory.mktemp("guarded")
    with (
        serving(home, "--allow-host", "demo.test", PLAYGROUND_PASSWORD="sésame") as server,
        httpx.Client(base_url=server.url, auth=("anyone", "sésame"), timeout=120, trust_env=False) as client,
    ):
        yield client


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_every_route_checks_the_password_the_host_and_the_origin(client, method, path):
    def status(**how):
        response = client.request(method, path, json={}, **how)
        assert "default-src 'self'" in response.headers["content-security-policy"]
        return response.status_code

    assert status(auth=None) == status(auth=("anyone", "wrong")) == 401
    assert status(headers={"Host": "other.test"}) == 403
    assert status(headers={"Origin": "http://other.test"}) == status(headers={"Origin": "null"}) == 403
    assert status(headers={"Origin": "http://127.0.0.1:1"}) == 403
    if "gradio_api" not in path:
        assert (
            status(headers={"Origin": str(client.base_url)}) == status(headers={"Host": "demo.test"}) == 200
        )


def test_no_file_of_the_data_folder_is_served(client, tmp_path_factory):
    (database,) = tmp_path_factory.getbasetemp().glob("guarded[0-9]*/runs.db")
    assert client.get(f"/gradio_api/file={database}").status_code == 403


def test_a_bad_request_gets_a_message(client):
    assert "no run with the id" in client.get("/inspector/run?id=nope").json()["error"]
    assert "two to four" in client.get("/inspector/compare?ids=a").json()["error"]


@pytest.mark.parametrize(
    "access", [{"host": "0.0.0.0"}, {"host": "::"}, {"host": ""}, {"names": ("demo.test",)}]
)
def test_anything_but_loopback_needs_a_password(access):
    with pytest.raises(UsageError, match="PLAYGROUND_PASSWORD"):
        Access(**access)
    assert "secret" not in repr(Access(password="secret", **access))


def test_with_no_password_only_loopback_names_are_known():
    known = [Access().knows(name) for name in ("localhost", "127.0.0.1", "::1", "localhost.other.test", "")]
    assert known == [True, True, True, False, False]


def test_read_only_refuses_every_route_that_could_change_something(playground, run):
    trace = run(lambda _: "Final Answer: 2")
    guard = build_app(playground, Access(read_only=True), {})
    paths = {
        path
        for path, ways in get_openapi(title="x", version="1", routes=guard._app.routes)["paths"].items()
        if "post" in ways
    }
    changing = paths - {f"/inspector/{name}" for name in READ_ONLY_POSTS}
    assert {"/v1/traces", "/inspector/fork", "/inspector/delete"} < changing
    with TestClient(guard, "http://127.0.0.1") as client:
        for path in (*changing, "/gradio_api/run/predict", "/gradio_api/upload"):
            reply = client.post(path, params={"id": trace.run.id}, json=[trace.run.id])
            assert (reply.status_code, "read-only" in reply.json()["error"]) == (403, True)
        assert client.get("/config").status_code == 404 and "data-read-only" in client.get("/").text
        assert client.post("/inspector/runs", json={}).json()["count"] == 1
        assert client.get("/inspector/run", params={"id": trace.run.id}).json()["run"]["answer"] == "2"
    assert playground.store.trace(trace.run.id) == trace
