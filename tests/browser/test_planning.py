"""Loading a domain from a file, and running the planner on it."""

import pytest
from playwright.sync_api import expect

from tests.browser.driving import painted, pick, press
from tests.planning.support import LAMPS, TWO_LAMPS
from tests.support import script_file, serving


@pytest.mark.slow
def test_a_domain_is_loaded_from_a_file_and_its_plan_is_drawn(visit, tmp_path):
    (file := tmp_path / "lamps.pddl").write_text(LAMPS, encoding="utf-16")
    with serving(tmp_path / "home", "--model", script_file(tmp_path, ("", TWO_LAMPS))) as server:
        page = visit(server.url)
        page.get_by_label("Task", exact=True).fill("Light both lamps.")
        pick(page, "Strategy", "PDDL planner")
        page.locator("#more > button").click()
        box = painted(page.locator(".from-file textarea"))
        box.fill(LAMPS.replace("(NOT (Power))", "(NOT (Pwer))"))
        page.locator("#run").click()
        expect(page.locator("#form-message")).to_contain_text("Line 8, in (pwer): there is no predicate")
        with page.expect_file_chooser() as chooser:
            press(page, "Load a .pddl file")
        chooser.value.set_files(file)
        expect(box).to_have_value(LAMPS)
        page.locator("#run").click()
        expect(page.locator(".graph .scatterlayer")).to_contain_text("(switch-on b)")
