"""The bill leads to a step, and takes a price."""

from playwright.sync_api import expect

from tests.analysis.test_bill import agent, growing
from tests.browser.driving import click_on, detail, press


def test_a_tile_opens_its_step_and_a_price_turns_tokens_into_money(server, playground, visit):
    ours = {place: {"model": "<b>ours</b>"} for place in range(4)}
    playground.store.add_trace(trace := agent(growing("a", "b", "c"), lose=[3], changes=ours))
    page = visit(f"{server.url}/?run={trace.run.id}")
    press(page, "Bill")
    panel = page.locator(".pg-run .panel")
    expect(panel).to_contain_text("No price is known for <b>ours</b>.")
    expect(panel).to_contain_text("The cache was lost")
    click_on(page, panel.locator(".slice").filter(has_text="b4,008"))
    expect(detail(page, 4)).to_be_visible()

    press(page, "Give a price")
    for label in ("Input", "Output"):
        page.get_by_label(label, exact=True).fill("100")
    press(page, "Save")
    cost = f"${(trace.run.input_tokens + trace.run.output_tokens) / 10_000:.2f}"
    expect(panel.get_by_role("status")).to_contain_text(cost)
    expect(page.locator(".pg-run .summary")).to_contain_text(cost)
