"""The page's frame: addresses, the first visit, and a form that fits a small laptop."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.driving import detail, pick, press, settle, step, tab

pytestmark = pytest.mark.slow

ABOVE_RUN = """(id) => {
  const box = (id) => document.getElementById(id).getBoundingClientRect();
  return box(id).bottom <= box("run").top;
}"""


def test_back_forward_and_reload_return_to_each_screen(visit, server, playground):
    first, second = list(playground.store.state.get("recordings").values())[:2]
    page = visit(f"{server.url}/?run={first}&step=1")
    form = page.locator("#form-panel")
    expect(detail(page, 1)).to_be_visible()
    expect(page.locator("gradio-app")).to_have_count(0)
    tab(page, "Teams")
    page.reload()
    expect(page.locator(".pg-teams .roles")).to_be_visible()
    tab(page, "Runs")
    search, outcome = page.get_by_label("Search runs"), page.get_by_label("Filter by outcome")
    search.fill("Salt Road")
    outcome.select_option("right")
    page.reload()
    expect(search).to_have_value("Salt Road")
    expect(outcome).to_have_value("right")
    search.fill("")
    outcome.select_option("")
    page.locator(f'[data-run="{second}"] a').first.click()
    expect(page).to_have_url(f"{server.url}/?run={second}")
    step(page, 2).click()
    expect(form).to_be_hidden()
    press(page, "Use settings")
    settle(page)
    expect(page.get_by_label("Task", exact=True)).to_have_value(
        playground.store.runs.get(second).spec["task"]
    )
    expect(page).to_have_url(f"{server.url}/?tab=playground&run={second}&step=2")

    page.go_back()
    expect(form).to_be_hidden()
    expect(detail(page, 2)).to_be_visible()
    for drawn in (".pg-runs table", ".pg-teams .roles", '.pg-run [data-detail="1"]'):
        page.go_back()
        expect(page.locator(drawn)).to_be_visible()
    expect(page).to_have_url(f"{server.url}/?run={first}&step=1")
    page.go_forward()
    expect(page.locator(".pg-teams .roles")).to_be_visible()
    page.goto(f"{server.url}/?tab=nowhere")
    expect(page).to_have_url(re.compile(r"\?tab=playground"))


def test_a_first_visit_has_tips_once_and_the_whole_form_in_view(visit, server):
    page = visit(server.url, first_time=True)
    page.set_viewport_size({"width": 1280, "height": 720})
    tips = page.get_by_label("Tips for a first visit")
    expect(tips).to_contain_text("Token budget")

    def expect_in_view(*controls):
        run = page.locator("#run")
        page.locator("#form").evaluate("form => { form.scrollTo(0, 0); scrollTo(0, 0) }")
        expect(run).to_be_in_viewport(ratio=1)
        for control in ("task", "model", "strategy", "memory", "budget", "tools", *controls):
            expect(page.locator(f"#{control}")).to_be_visible()
            page.wait_for_function(ABOVE_RUN, arg=control)  # The form takes a moment to follow a choice.

    expect_in_view()
    pick(page, "Model", "Any OpenAI-compatible server")
    pick(page, "Strategy", "Coordinator")
    expect(page.get_by_role("link", name="Edit teams")).to_be_visible()
    page.get_by_label("Task", exact=True).fill("A long task.\n" * 12)
    expect_in_view("base-url", "api-key")
    page.keyboard.press("Escape")
    expect(tips).to_have_count(0)
    page.get_by_role("link", name="Edit teams").click()
    expect(page.locator(".pg-teams .roles")).to_be_visible()
    page.goto(server.url)
    settle(page)
    expect(tips).to_have_count(0)
