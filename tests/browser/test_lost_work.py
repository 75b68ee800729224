"""Nothing that was typed is lost, and nothing out of view is acted on."""

from contextlib import contextmanager

from playwright.sync_api import expect

from storage.runs import Query

from .driving import press, tab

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
    bulk.get_by_role("button", name="Delete").click()
    expect(page.locator("dialog h2")).to_have_text("Delete this run?")
    in_dialog(page, "Delete")
    expect(rows).to_have_count(0)
    assert playground.store.runs.count(Query(search="tickwise")) == 2
    press(page, "Untick those")
    expect(bulk.get_by_role("button", name="Delete")).to_be_disabled()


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
