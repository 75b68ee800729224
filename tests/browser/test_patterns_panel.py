from playwright.sync_api import expect

from storage import Store
from tests.browser.driving import detail, press
from tests.diagnosis.shop_runs import REFUND, WRONG_AMOUNT, imported, record
from tests.support import script_file, serving


def test_a_pattern_leads_to_its_step_and_a_models_answer_is_corrected_in_one_click(visit, home, tmp_path):
    store = Store(home / "runs.db")
    imported(store, [record(task, [WRONG_AMOUNT]) for task in range(8)], version="1")
    imported(store, [record(task, [REFUND], trial=1) for task in range(8)], version="2")
    model = script_file(tmp_path, ("Case 0", "Quote: That is done\nStep: 3\nAnswer: yes"), ("", "Answer: no"))
    with serving(home, "--model", model) as server:
        page = visit(f"{server.url}/?tab=runs&view=summary&by=version")
        row = page.locator("tr.pattern", has_text="Wrong amount in refund_order")
        expect(row).to_contain_text("▼ fewer")

        press(page, "Ask a question…")
        page.get_by_label("Question", exact=True).fill("Is it done?")
        press(page, "Show the cost")
        expect(page.locator("dialog .cost")).to_contain_text("16 calls")
        press(page, "Start")
        expect(page.locator(".failure-patterns")).to_contain_text("read 16 of 16 runs")
        press(page, "yes")
        page.get_by_role("button", name="Correct it to no").first.click()
        expect(page.locator(".pattern-runs h2")).to_have_text("1 run: Is it done? yes")
        page.reload()
        expect(page.locator(".pattern-runs h2")).to_have_text("1 run: Is it done? yes")

        row.get_by_role("button", name="Open an example").click()
        expect(detail(page, 2)).to_be_visible()
