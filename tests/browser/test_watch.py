"""A coding agent's logs on the page."""

import pytest
from playwright.sync_api import expect

from tests.browser.driving import press, step, tab
from tests.support import serving
from tests.ui.test_log_folders import exchange


@pytest.mark.slow
def test_a_usual_folder_is_imported_on_request_and_its_open_run_grows_with_a_watched_copy(visit, tmp_path):
    for folder in ("projects", "watched"):
        (tmp_path / folder).mkdir()
    (tmp_path / "projects/s.jsonl").write_bytes(first := exchange(1, "Hello?", "Hello."))
    (tmp_path / "projects/<b>cut.json").write_bytes(b'{"a": ')
    with serving(
        tmp_path / "home", "--watch", str(tmp_path / "watched"), CLAUDE_CONFIG_DIR=str(tmp_path)
    ) as server:
        page = visit(server.url)
        tab(page, "Runs")
        expect(page.locator("[data-run]").first).to_be_visible()
        opener = page.get_by_role("button", name="Import or connect")
        if opener.get_attribute("aria-expanded") == "false":
            opener.click()
        press(page, "Import the logs of Claude Code")
        expect(page.locator(".pg-runs .sent .notice")).to_contain_text(
            ["imported 1 run", "<b>cut.json: Its JSON"]
        )
        press(page, "Open it")
        expect(step(page, 1)).to_contain_text("Hello.")
        (tmp_path / "watched/s.jsonl").write_bytes(first + exchange(3, "More?", "Much more."))
        expect(page.locator(".pg-run")).to_contain_text("Much more.")
