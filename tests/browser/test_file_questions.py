import pytest
from playwright.sync_api import expect

from playground import datasets
from tests.browser.driving import press, tab

pytestmark = pytest.mark.slow


def csv(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}


def test_an_ambiguous_table_is_previewed_and_stored_as_chosen(visit, server, playground):
    page = visit(f"{server.url}/?tab=files")
    text = "month,<b>rent</b>\n01/01/2024,900\n01/02/2024,TBD\n01/03/2024,950\nTotal,1850\n"
    chooser, dialog = page.locator('input[data-kind="table"]'), page.locator("dialog[open]")
    chooser.set_input_files(csv("rents.csv", text))
    press(page, "Add")
    expect(dialog.locator(".problem")).to_have_text("Answer the question above.")
    dialog.get_by_label("Day first").check()
    expect(dialog.locator("tbody tr")).to_have_text(["2024-01-01900", "2024-02-01", "2024-03-01950"])
    assert "rents.csv" not in [one.name for one in playground.store.uploads.all()]
    press(page, "Add")
    row = page.locator(".pg-uploads tr", has_text="rents.csv")
    expect(row).to_contain_text('"TBD" in line 3')
    expect(row).to_contain_text("('2024-02-01', NULL)")

    page.locator('input[data-kind="set"]').set_input_files(csv("rents.csv", "month,rent\nMay,5\n"))
    expect(page.get_by_text("rents.csv belongs under Tables")).to_be_visible()
    dialog.get_by_label("Keep both").check()
    press(page, "Add")
    expect(page.locator(".pg-uploads tr", has_text="rents (2).csv")).to_be_visible()
    page.get_by_role("link", name="Ask about it").click()
    expect(page.get_by_label("Table", exact=True)).to_have_value("rents (2).csv")
    expect(page.get_by_label("sql", exact=True)).to_be_checked()


def test_the_questions_on_a_task_file_are_answered_in_its_preview(visit, server, playground):
    page = visit(server.url)
    tab(page, "Experiments")
    press(page, "Add your own…")
    dialog = page.locator("dialog[open]")
    dialog.locator("[type=file]").set_input_files(
        csv("metals.csv", "task,choices,answer\nWhich?,tin|lead,1\n")
    )
    dialog.get_by_label("Counted from 0").check()
    expect(dialog.locator("tbody td").last).to_have_text("B")
    press(page, "Save")
    expect(dialog).to_have_count(0)
    assert datasets.find(playground.store, "metals").tasks[0].text == "Which?\nA) tin\nB) lead"
    datasets.delete(playground.store, "metals")
