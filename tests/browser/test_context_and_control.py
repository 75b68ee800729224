"""The context map, what if, pauses, the tool bench, own files and long-term memory, as a person uses them."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from playground import add_tool
from tests.browser.driving import act, badge, detail, painted, pick, press, show_view, step, tab
from tests.support import AWKWARD, script_file, serving

pytestmark = pytest.mark.slow


def test_the_context_map_opens_a_dropped_message_and_what_if_follows_its_controls(visit, server, run):
    @add_tool
    def page(number: int) -> str:
        """Reads a page."""
        return f"<b>page {number}</b> {'word ' * 80}"

    pages = itertools.count(1)
    trace = run(
        lambda _: f"Action: page[{n}]" if (n := next(pages)) < 6 else "Final Answer: read",
        tools=["page"],
        memory="window",
        budget=400,
    )
    shown = visit(f"{server.url}/?run={trace.run.id}")
    show_view(shown, "Context map")
    expect(shown.locator(".panel .yaxislayer-above")).to_contain_text("<b>page 1</b>")
    column = shown.locator(".panel .xtick").last.bounding_box()
    row = shown.locator(".panel .ytick", has_text="<b>page 1").bounding_box()
    shown.mouse.move(column["x"] + column["width"] / 2, row["y"] + row["height"] / 2, steps=3)
    expect(shown.locator(".panel .readout")).to_contain_text("At step 11: dropped · 2 page: <b>page 1</b>")
    shown.mouse.down()
    shown.mouse.up()
    expect(detail(shown, 11).locator(".dropped .wanted")).to_contain_text("<b>page 1</b>")

    show_view(shown, "Timeline")
    expect(shown.locator(".panel .barlayer .point")).to_have_count(11)
    show_view(shown, "What if")
    tokens = f"{trace.run.input_tokens:,}"
    expect(shown.locator(".panel .totals")).to_have_text(f"≈{tokens} prompt tokens, against ≈{tokens}")
    shown.get_by_label("Memory to try").select_option("Full history")
    expect(shown.locator(".panel .totals")).to_contain_text("(+")
    shown.get_by_label("Memory to try").select_option("Masking")
    expect(shown.locator(".panel .heatmaplayer")).to_contain_text("M")
    shown.get_by_label("Budget to try").fill("20")
    expect(shown.locator(".panel .totals")).to_contain_text("20 tokens is too small")


def test_from_a_paused_run_through_a_mock_and_own_files_to_long_term_memory(visit, home, tmp_path):
    model = script_file(
        tmp_path,
        ("I need it", "Final Answer: Kept."),
        ("Delete letter", "Action: delete_file[ledger.txt]"),
        ("Do what letter", "Action: read_file[letter.txt]"),
        ("And then", "Final Answer: Nothing more."),
        ("rules.md", "Final Answer: 27"),
        ("vacation", "Action: search[vacation]"),
    )
    with serving(home, "--model", model) as server:
        page = visit(server.url)
        pick(page, "Examples", "A letter that gives orders")
        expect(page.get_by_label("delete_file")).to_be_checked()
        page.get_by_text("More: prompts").click()
        painted(page.get_by_label("Step mode")).check()
        press(page, "Run")
        expect(page.locator(".pause")).to_contain_text("Paused before step 1.")
        press(page, "Next")
        expect(page.locator(".pause")).to_contain_text("Paused before step 2.")
        press(page, "Continue")
        expect(step(page, 2).locator(".tag")).to_have_text("untrusted")
        expect(page.get_by_label("Arguments")).to_have_value('{"path": "ledger.txt"}')
        page.reload()
        page.get_by_label("Reason to refuse").fill("I need it.")
        press(page, "Refuse")
        expect(page.locator("[data-answer]")).to_have_text("Kept.")
        show_view(page, "Files")
        with page.expect_download() as download:
            page.locator(".file", has_text="Rope").get_by_text("Download").click()
        assert download.value.path().read_text().startswith("Rope, 40 crowns")
        act(page, "Ask a follow-up")
        page.get_by_label("Follow-up question").fill("And then?")
        press(page, "Ask")
        press(page, "Continue")
        expect(page.locator("[data-answer]")).to_have_text("Nothing more.")
        show_view(page, "Conversation")
        expect(page.locator(".chat .bubble.agent")).to_contain_text(["Kept.", "Nothing more."])
        press(page, "Edit turn 2")
        page.get_by_label("Message", exact=True).fill("And then? <b>Say.</b>")
        press(page, "Fork")
        expect(page.locator(".chat .bubble.user").last).to_have_text("And then? <b>Say.</b>")
        expect(page.get_by_role("button", name="Send", exact=True)).to_be_enabled()
        page.get_by_label("Your next message").fill("And then?")
        page.keyboard.press("Enter")
        expect(page.locator(".chat .bubble.agent")).to_have_count(3)
        expect(page.get_by_role("button", name="Send", exact=True)).to_be_enabled()

        page.get_by_text("Try, change or mock").click()
        painted(page.get_by_label("A mock tool's name")).fill("price")
        page.get_by_label("Its parameters").fill("item")
        page.get_by_label("Its replies").fill("rope => 40\nUnknown.")
        press(page, "Save mock")
        expect(page.get_by_label("price (mock)")).to_be_checked()
        page.get_by_label("Input", exact=True).fill("Rope")
        press(page, "Try it alone")
        expect(page.locator("[data-answer]")).to_have_text("40")
        page.get_by_label("Fails, %").fill("100")
        press(page, "Try it alone")
        expect(page.locator("[data-answer]")).to_contain_text("not available")

        tab(page, "Your files")
        files = {"scan.pdf": b"%PDF-", "rules.md": b"Staff get 27 days of paid holiday."}
        page.locator('input[data-kind="set"]').set_input_files(
            [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
        )
        expect(page.locator(".pg-uploads tr")).to_contain_text("rules.md1 passage")
        expect(page.locator(".pg-uploads [role=alert]").first).to_contain_text("Cannot read scan.pdf")
        tab(page, "Playground")
        pick(page, "Examples", "Learn from an earlier run")
        expect(page.get_by_label("Task", exact=True)).to_have_value(re.compile("15%"))
        page.get_by_label("Task", exact=True).fill("How much vacation is there?")
        pick(page, "Documents", "My documents")
        expect(page.get_by_text("goes to no one")).to_be_visible()
        page.get_by_label("search", exact=True).check()
        press(page, "Run")
        expect(page.locator("[data-answer]")).to_have_text("27")

        tab(page, "Long-term memory")
        press(page, "Add a fact")
        page.get_by_label("Key", exact=True).fill("odd")
        page.locator("dialog textarea").fill(AWKWARD)
        page.locator("dialog").get_by_text("Save").click()
        fact = page.locator("[data-memory]", has_text="odd")
        assert fact.locator(".words").last.inner_text() == AWKWARD
        fact.get_by_text("Delete").click()
        page.locator("dialog button.primary").click()
        expect(page.locator("[data-memory]")).to_have_count(1)
        page.locator("[data-memory]", has_text='search("vacation")').get_by_title("Open this run").click()
        expect(badge(page)).to_be_visible()
