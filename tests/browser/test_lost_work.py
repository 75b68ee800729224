"""Nothing that was typed is lost, and nothing out of view is acted on."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from storage.runs import Query
from tests.browser.driving import act, painted, pick, press, step, tab
from tests.loopback import Loopback, error
from tests.support import serving

pytestmark = pytest.mark.slow

NO_ANSWER = "The server does not answer"


@contextmanager
def cut_off(page):
    page.route("**/*", lambda route: route.abort())
    yield
    page.unroute("**/*")


def in_dialog(page, name):
    page.locator("dialog").last.get_by_role("button", name=name, exact=True).click()


def test_ticked_runs_out_of_view_are_named_and_deleted_only_on_request(visit, server, playground, run):
    for task in ("Tickwise plums", "Tickwise pears", "Tickwise quince"):
        run(lambda _: "Final Answer: 1", task)
    page = visit(server.url)
    tab(page, "Runs")
    rows, bulk = page.locator(".pg-runs tbody tr"), page.locator(".pg-runs header .actions")
    page.get_by_label("Search runs").fill("tickwise")
    expect(rows).to_have_count(3)
    page.get_by_label("Tick all on this page").check()
    page.get_by_label("Search runs").fill("tickwise quince")
    expect(bulk).to_contain_text("2 of them out of view")
    act(page, "Delete")
    expect(page.locator("dialog h2")).to_have_text("Delete this run?")
    in_dialog(page, "Delete")
    expect(rows).to_have_count(0)
    assert playground.store.runs.count(Query(search="tickwise")) == 2
    press(page, "Untick those")
    expect(bulk.get_by_role("button", name="Actions")).to_be_disabled()


def test_a_note_outlives_a_failed_save_and_the_table_recovers(visit, server, playground, run):
    id = run(lambda _: "Final Answer: 1", "A run to annotate").run.id
    page = visit(server.url)
    tab(page, "Runs")
    row = page.locator(f'[data-run="{id}"]')
    row.hover()
    row.get_by_role("button", name="Rename or note").click()
    page.locator("dialog textarea").fill("Worth a second look")
    with cut_off(page):
        in_dialog(page, "Save")
        expect(page.locator("dialog .problem")).to_contain_text(NO_ANSWER)
        expect(page.locator(".pg-runs .notice")).to_contain_text(NO_ANSWER)
    expect(page.locator(".pg-runs .notice")).to_have_count(0)
    in_dialog(page, "Save")
    expect(row).to_contain_text("Worth a second look")


def test_a_failed_event_is_explained_by_its_own_answer_though_the_server_is_there(visit, server):
    page = visit(server.url)
    task, message, events = page.get_by_label("Task", exact=True), page.locator("#form-message"), "**/run/*"
    page.route(events, lambda route: route.abort())
    task.fill("Lost on the way")
    expect(message).to_contain_text(NO_ANSWER)
    page.unroute(events)
    expect(message).to_be_empty()
    page.route(events, lambda route: route.fulfill(status=500, json={"error": None}))
    task.fill("Met by a bug")
    expect(message).to_contain_text("That failed.")


def test_the_model_key_and_draft_in_the_form_are_kept_and_used(visit, home):
    def reply(body):
        known = provider.requests[-1].headers.get("authorization") == "Bearer the-right-key"
        return "A reply from the server." if known else error(401, "Incorrect API key")

    with Loopback(reply) as provider, serving(home) as server:
        page = visit(server.url)
        task, key, url = (page.get_by_label(label, exact=True) for label in ("Task", "API key", "Base URL"))
        pick(page, "Model", "Any OpenAI-compatible server")
        painted(key).fill("the-wrong-key")
        url.fill(provider.url)
        painted(page.get_by_label("Model name")).fill("large")
        task.fill("My draft")
        expect(page.get_by_label("Expected answer")).to_be_empty()
        press(page, "▶ Run it here")
        expect(page.locator(".pg-run .finding")).to_contain_text("rejected the key that was entered")
        key.fill("the-right-key")
        press(page, "Run again")
        expect(step(page, 1)).to_contain_text("A reply from the server.")

        url.fill("http://127.0.0.1:9/v1")
        expect(key).to_be_empty()
        url.fill(provider.url)
        expect(key).to_have_value("the-right-key")

        with cut_off(page):
            task.fill("My draft, typed with no server")
            expect(page.locator("#form-message")).to_contain_text(NO_ANSWER)
        expect(page.locator("#form-message")).to_be_empty()
        expect(task).to_have_value("My draft, typed with no server")

        tab(page, "Experiments")
        expect(page.get_by_label("openai:large at")).to_be_checked()
        with page.expect_response("**/experiment-draft*"):
            page.get_by_label("Repeats").fill("3")
        page.reload()
        tab(page, "Experiments")
        expect(page.get_by_label("Repeats")).to_have_value("3")
        expect(page.get_by_label("openai:large at")).to_be_checked()


def test_the_form_shows_what_judges_a_task_and_asks_before_settings_are_lost(visit, server, playground):
    judged = {"task": "Where is Leeds?", "expected": "UK", "also_accepted": ["England"]}
    playground.store.saved.put("Leeds", judged)
    page = visit(server.url)
    expected, also = page.get_by_label("Expected answer"), page.get_by_label("Also right: England")
    page.get_by_text("Saved settings", exact=True).click()
    pick(page, "Load", "Leeds")
    expect(expected).to_have_value("UK")
    expect(also).to_be_checked()
    page.get_by_label("Task", exact=True).fill("Where is Lyon?")
    expect(expected).to_be_empty()
    expect(also).not_to_be_checked()

    pick(page, "Examples", "A plan with parallel subtasks")
    expect(expected).to_have_value("18120")
    press(page, "Bring back what you had")
    expect(page.get_by_label("Task", exact=True)).to_have_value("Where is Lyon?")

    press(page, "Save")
    expect(page.locator("dialog h2")).to_have_text("Replace “Leeds”?")
    assert playground.store.saved.get("Leeds") == judged
    in_dialog(page, "Replace")
    expect(page.locator("#form-message")).to_have_text("Saved as “Leeds”.")
    saved = playground.store.saved.get("Leeds")
    assert (saved["task"], saved["expected"], saved["also_accepted"]) == ("Where is Lyon?", None, [])
    page.locator("#saved").get_by_role("button", name="Delete").click()
    in_dialog(page, "Delete")
    expect(page.locator("#form-message")).to_have_text("Deleted “Leeds”.")


def test_runs_and_steps_are_found_by_a_plain_number_and_by_a_finding(visit, server, run):
    run(lambda _: "Action: calculator[4,815 + 1]", "Seekwise 京都の地図")
    page = visit(server.url)
    tab(page, "Runs")
    rows = page.locator(".pg-runs tbody tr")
    page.get_by_label("Search runs").fill("seekwise absent")
    expect(rows).to_have_count(0)
    page.get_by_label("Search runs").fill("地図 unsupported")
    expect(rows).to_have_count(1)
    rows.get_by_text("Seekwise").click()
    expect(step(page, 2)).to_contain_text("4,815")
    page.get_by_label("Filter steps").fill("4815")
    expect(step(page, 2)).to_be_visible()
