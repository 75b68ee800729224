"""Runs are filtered and labelled on the page, and a model's label is corrected in one click."""

import pytest
from playwright.sync_api import expect

from storage.records import LabelOrigin
from tests.browser.driving import detail

pytestmark = pytest.mark.slow


def test_a_filter_is_a_link_and_its_runs_can_be_labelled_and_corrected(visit, server, playground):
    store = playground.store
    first, second, third = list(store.state.get("recordings").values())[:3]
    store.labels.put([first, second], {"team": "north, <b>east</b>", "helpful": 0.75})
    store.labels.put([first], {"refund": "yes"}, LabelOrigin("model", 2, "I will refund you."))
    page = visit(f"{server.url}/?tab=runs")
    page.get_by_role("button", name="+ Filter").click()
    page.get_by_role("button", name="team: north, <b>east</b>, 2 runs").click()
    page.get_by_label("Filter by date").select_option("pick")
    page.get_by_label("From", exact=True).fill("2020-01-01")
    page.get_by_role("button", name="Filter", exact=True).click()
    expect(page.locator(".chips .chip")).to_have_count(2)
    page.reload()
    expect(page.locator(".chips .chip")).to_have_text(["team: north, <b>east</b>✕", "since 2020-01-01✕"])
    expect(page.locator(".pg-runs [data-run]")).to_have_count(2)

    page.get_by_role("button", name="Label all").click()
    page.get_by_role("dialog").get_by_label("Name").fill("version")
    page.get_by_role("dialog").get_by_label("Value").fill("2")
    page.get_by_role("button", name="Label them").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [store.runs.get(id).labels.get("version") for id in (first, second, third)] == ["2", "2", None]

    page.locator(f'[data-run="{first}"] a').click()
    page.locator(".run-labels").get_by_role("button", name="step 2").click()
    expect(detail(page, 2)).to_be_visible()
    page.get_by_label("Correct refund to no").click()
    expect(page.locator(".run-labels")).to_contain_text("refund: no")
    assert store.runs.get(first).label_origins["refund"].by == "person"
    store.labels.put([first, second], dict.fromkeys(("team", "helpful", "refund", "version")))
