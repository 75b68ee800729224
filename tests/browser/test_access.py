"""The page for those who use a keyboard or a screen reader."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from playground.service.registry import STRATEGIES
from tests.browser.driving import detail, show_view, tab
from tests.support import until

pytestmark = pytest.mark.slow

TABS = {
    "Runs": "[data-run]",
    "Experiments": ".pg-experiments button",
    "Training": ".pg-training button",
    "Teams": ".pg-teams .roles",
    "Long-term memory": ".pg-memories .pane",
    "Your files": ".pg-uploads .pane",
}


def serious(page):
    """In our own components. The form and the tabs are Gradio's."""
    found = Axe().run(page, context=".pg").response["violations"]
    return [
        f"{rule['id']}: {node['target']} {node['failureSummary']}"
        for rule in found
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_axe_finds_nothing_serious(visit, server, playground, theme):
    recordings = list(playground.store.state.get("recordings").values())
    page = visit(f"{server.url}/?run={recordings[0]}", color_scheme=theme)
    expect(page.locator(".budget .point").first).to_be_attached()
    found = serious(page)
    for view in ("Context map", "Timeline", "What if", "Diagnose", "Follow a value"):
        show_view(page, view)
        page.wait_for_timeout(500)
        found += serious(page)
    for name, drawn in TABS.items():
        tab(page, name)
        expect(page.locator(drawn).first).to_be_visible()
        found += serious(page)
    (experiment, *_) = playground.store.experiments.all()
    links = {
        f"compare={recordings[1]},{recordings[2]}": ".pg-compare .list .row",
        f"experiment={experiment.id}": ".pg-experiments table",
        f"present={recordings[0]}": ".stage",
    }
    for link, drawn in links.items():
        page.goto(f"{server.url}/?{link}")
        expect(page.locator(drawn).first).to_be_visible()
        found += serious(page)
    assert not sorted(set(found))


def test_the_first_screen_has_six_controls_and_the_keyboard_reaches_the_steps(visit, server, playground):
    id = next(iter(playground.store.state.get("recordings").values()))
    page = visit(f"{server.url}/?tab=playground&run={id}&step=1")
    labels = page.locator("#form [data-testid=block-info]:visible:not(.sr-only)").all_inner_texts()
    # The examples only fill in the six, and the budget is the memory's.
    assert [text for text in labels if text not in ("Examples", "Budget")] == [
        *("Task", "Expected answer", "Model", "Strategy", "Memory", "Tools")
    ]
    expect(page.locator("#run")).to_be_in_viewport()
    expect(detail(page, 1)).to_be_visible()
    page.locator("#run").focus()
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.ariaLabel") == "Steps":
            break
    expect(page.get_by_role("listbox", name="Steps")).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(detail(page, 2)).to_be_visible()


def test_a_form_filled_by_keyboard_is_acted_on_and_remembered(visit, server, playground):
    def remembered():
        return playground.store.state.get("form") or {}

    page = visit(server.url)
    page.get_by_text("More: prompts").click()
    expect(page.get_by_label("Max tokens", exact=True)).to_have_value("")
    strategy = page.get_by_label("Strategy", exact=True)
    hint = page.locator("#strategy .info-text").inner_text()
    strategy.focus()
    for key in ("ArrowDown", "Enter"):
        page.wait_for_timeout(300)
        page.keyboard.press(key)
    expect(page.locator("#strategy .info-text")).not_to_have_text(hint)
    picked = strategy.input_value()
    page.get_by_label("Max model calls").fill("7")
    until(lambda: remembered().get("limits", {}).get("model_calls") == 7)
    assert remembered()["limits"]["tokens"] is None and STRATEGIES[remembered()["strategy"]].label == picked
    page.reload()
    expect(strategy).to_have_value(picked)
    page.get_by_text("More: prompts").click()
    expect(page.get_by_label("Max model calls")).to_have_value("7")
