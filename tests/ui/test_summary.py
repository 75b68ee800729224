"""The routes of Summary and Over time, and their report."""

import threading

import pytest
from fastapi.testclient import TestClient

from playground.ui.guard import Access
from playground.ui.report import ReportRequest, build_report
from playground.ui.routes import results as routes
from playground.ui.server import build_api
from storage.runs import Query
from tests.results.support import add, add_group

ALL = {"selection": {}}


@pytest.fixture
def post(playground, monkeypatch):
    monkeypatch.setattr(routes, "WAIT_SECONDS", 60)
    client = TestClient(build_api(playground, Access(), {}))
    add_group(playground.store, "11 00 10", day=1, version="1.9")
    add_group(playground.store, "01 11 10", day=3, version="1.10")
    return lambda route, body, **query: client.post(f"/inspector/{route}", json=body, params=query).json()


def test_a_row_leads_to_its_runs_and_to_the_tasks_that_flipped(post):
    view = post("results", ALL)
    assert [row["labels"] for row in view["rows"]] == [["version=1.9"], ["version=1.10"]]
    found = post("results-runs", {"asked": ALL, "pick": {"setting": 1, "column": "flipped"}})
    assert [(run["task"], run["figure"], run["outcome"], run["rival"]["label"]) for run in found["runs"]] == [
        ("Task 0", "2/2 → 1/2", "wrong", "version 1.9"),
        ("Task 1", "0/2 → 2/2", "right", "version 1.9"),
    ]


def test_a_selection_is_read_again_only_on_refresh(post, playground):
    version = post("results", ALL)["version"]
    assert post("results", ALL, known=version, refresh=True) == {}
    add_group(playground.store, "1", version="2")
    assert post("results", ALL, known=version) == {}
    assert len(post("results", ALL, known=version, refresh=True)["rows"]) == 3


def test_a_slow_summary_reports_its_progress(post, monkeypatch):
    go_on, read = threading.Event(), routes.study_of_selection
    monkeypatch.setattr(routes, "study_of_selection", lambda *asked: go_on.wait() and read(*asked))
    monkeypatch.setattr(routes, "WAIT_SECONDS", 0)
    assert post("results", ALL) == {"working": "Finding the runs", "share": 0}
    go_on.set()
    monkeypatch.setattr(routes, "WAIT_SECONDS", 60)
    assert len(post("results", ALL)["rows"]) == 2


def test_over_time_goes_by_day_or_in_the_order_of_versions(post):
    success = post("results-over-time", ALL | {"over": "version"})["plots"][0]["figure"]
    assert list(success["layout"]["xaxis"]["ticktext"]) == ["1.9", "1.10"]
    assert [line["y"] for line in success["data"]] == [[0.5, pytest.approx(2 / 3)]]
    lines = post("results-over-time", ALL | {"over": "day"})["plots"][0]["figure"]["data"]
    assert [(line["name"], line["x"]) for line in lines] == [
        ("version 1.9", ["2026-03-01"]),
        ("version 1.10", ["2026-03-03"]),
    ]
    assert "'release'" in post("results-over-time", ALL | {"over": "release"})["error"]


@pytest.mark.parametrize("by", [(), ("options.prompt",), ("settings", "day")])
def test_a_report_of_results_only_quotes_no_prompt(playground, by):
    for day, prompt in enumerate(("Be zesty.", "Be very zesty."), 1):
        spec = {"strategy": "react", "memory": "full", "options": {"prompt": prompt}}
        add(playground.store, day=day, origin="live", source="", spec=spec)
    asked = ReportRequest(selection=Query(labels=("options.prompt!=zesty",)), by=by)
    assert b"Be zesty" in build_report(playground.store, asked)
    assert b"zesty" not in build_report(playground.store, asked.model_copy(update={"results_only": True}))
