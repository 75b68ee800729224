"""Whole journeys, each from an empty data folder."""

import re
import threading

import pytest
from playwright.sync_api import expect

from playground.samples import examples
from storage import Store
from storage.runs import Query
from tests.browser.driving import act, badge, detail, painted, pick, press, step, tab
from tests.loopback import DONE, Loopback, Response, chunk, error
from tests.support import script_file, serving, until

KEY = "sk-typed-0123456789abcdef"


def test_from_an_empty_folder_through_two_runs_to_their_comparison(visit, home, tmp_path):
    model = script_file(
        tmp_path,
        ("Observation: 87", "Final Answer: 87"),
        ("12*7+3", "Thought: Add.\nAction: calculator[12*7+3]"),
    )
    with serving(home, "--model", model) as server:
        page = visit(server.url)
        expect(page.locator(".pg-run .summary .tag")).to_have_text("Recording")
        expect(page.locator(".graph .scatterlayer")).to_contain_text("Answer")
        expect(page.get_by_label("Task", exact=True)).to_have_value(examples()[0].spec.task)

        pick(page, "Examples", "A window cuts the fact")
        expect(badge(page)).to_have_text("■ Stopped")
        example = next(example for example in examples() if example.spec.strategy == "react")
        pick(page, "Examples", example.title)
        expect(page.get_by_label("Task", exact=True)).to_have_value(example.spec.task)
        page.get_by_label("Task", exact=True).fill("Work out 12*7+3.")
        expect(page.get_by_label("Expected answer")).to_have_value("")
        page.get_by_label("Expected answer").fill("87")
        page.get_by_text("More: prompts").click()
        page.get_by_label("calculator").check()
        painted(page.get_by_label("Max cost, US$")).fill("0")
        press(page, "Run")
        expect(page.locator("#form-message")).to_contain_text(
            "“Max cost, US$”, under More, must be a number above 0"
        )
        page.get_by_label("Max cost, US$").fill("")
        press(page, "Run")
        expect(page.locator("[data-answer]")).to_have_text("87")
        expect(badge(page)).to_have_text("✓ Right")
        expect(step(page, 2)).to_contain_text('calculator("12*7+3") → 87')
        expect(page.locator(".pg-run .summary")).to_contain_text("Scripted, not a real model")
        expect(page.locator(".budget")).to_contain_text("Memory never had to trim")

        expect(page.get_by_label("Planner's prompt")).to_be_hidden()
        painted(page.get_by_label("System prompt").filter(visible=True)).fill("Be terse.")
        pick(page, "Memory", "Sliding window")
        painted(page.locator("#budget input")).fill("900")
        press(page, "Run")
        expect(page.locator(".pg-run .summary")).to_contain_text("Sliding window, 900")
        expect(badge(page)).to_have_text("✓ Right")
        act(page, "Compare")
        memory = page.locator(".pg-compare tr.differs", has_text="Memory")
        expect(memory.locator("mark")).to_have_text(["Full history", "Sliding window"])
        press(page, "Token budgets")
        expect(page.locator(".pg-compare .barlayer")).to_have_count(2)
        press(page, "Plans")
        expect(page.locator(".pg-compare .scatterlayer").nth(1)).to_contain_text("calculator")
        expect(page.locator('.pg-compare [data-step="2"]')).to_have_count(2)
        expect(page).to_have_url(re.compile(r"\?compare=\w+,\w+$"))
        page.reload()
        expect(memory).to_be_visible()

        tab(page, "Playground")
        page.get_by_text("Saved settings").click()
        painted(page.get_by_label("Name", exact=True)).fill("<b>mine</b>")
        press(page, "Save")
        expect(page.locator("#form-message")).to_have_text("Saved as “<b>mine</b>”.")
        pick(page, "Strategy", "Function calling")
        until(lambda: Store(home / "runs.db").state.get("form")["strategy"] == "function-calling")

    with serving(home, "--model", model) as server:
        page = visit(server.url)
        expect(page.get_by_label("Strategy", exact=True)).to_have_value("Function calling")
        expect(page.locator("#budget input")).to_have_value("900")
        page.get_by_text("Saved settings").click()
        pick(page, "Load", "<b>mine</b>")
        expect(page.get_by_label("Strategy", exact=True)).to_have_value("ReAct")
        press(page, "Run")
        expect(badge(page)).to_have_text("✓ Right")
        until(lambda: Store(home / "runs.db").runs.count(Query(search="work out", outcome="right")) == 3)
        expect(detail(page, 3)).to_contain_text("Be terse.")
        expect(page.locator(".pg-run .summary")).to_contain_text("ReAct · Sliding window, 900")


@pytest.mark.slow
def test_a_streaming_run_outlives_a_reload_can_be_stopped_and_shows_as_interrupted_after_a_kill(visit, home):
    go_on = threading.Event()

    def slowly():
        yield chunk(content="Final Answer: first half")
        go_on.wait(120)
        yield from (chunk("stop", content=", second half"), DONE)

    def reply(body):
        if provider.requests[-1].headers.get("authorization") != f"Bearer {KEY}":
            return error(401, "Incorrect API key")
        return "Action: calculator[1+1]" if len(body["messages"]) == 2 else Response(slowly())

    with Loopback(reply, ["small", "large"]) as provider, serving(home) as server:
        page = visit(server.url)
        page.get_by_label("Task", exact=True).fill(" ")
        press(page, "Run")
        expect(page.locator("#form-message")).to_contain_text("The task is empty")
        page.get_by_label("Task", exact=True).fill("Go.")
        pick(page, "Strategy", "ReAct")
        pick(page, "Model", "Any OpenAI-compatible server")
        painted(page.get_by_label("Base URL")).fill(provider.url)
        assert not provider.requests
        press(page, "List its models")
        pick(page, "Its models", "large")
        expect(page.get_by_label("Model name")).to_have_value("large")
        press(page, "Run")
        expect(page.locator(".pg-run .finding")).to_contain_text("key")
        painted(page.get_by_label("API key")).fill(KEY)
        press(page, "Run")
        expect(detail(page, 3)).to_contain_text("first half")

        page.reload()
        expect(badge(page)).to_have_text("● Running")
        other = visit(page.url)
        step(other, 1).click()
        press(other, "Raw")
        expect(detail(other, 1)).to_contain_text('"model": "large"')
        go_on.set()
        expect(page.locator("[data-answer]")).to_have_text("first half, second half")
        expect(badge(other)).to_have_text("○ Finished")
        expect(detail(page, 3)).to_be_visible()
        expect(detail(other, 1)).to_be_visible()

        go_on.clear()
        press(page, "Run again")
        press(page, "■ Stop")
        expect(badge(page)).to_have_text("■ Stopped")
        press(page, "Run again")
        expect(badge(page)).to_have_text("● Running")
        expect(detail(page, 3)).to_contain_text("first half")
        link = page.url.partition("?")[2]
        server.kill()
        expect(page.locator(".pg-run .notice")).to_contain_text("The server does not answer")
        go_on.set()

    with serving(home) as server:
        page = visit(f"{server.url}/?{link}")
        expect(badge(page)).to_have_text("■ Interrupted")
        expect(step(page, 2)).to_contain_text("→ 2")
        expect(page.get_by_label("Base URL")).to_have_value(provider.url)
        expect(page.get_by_label("API key")).to_have_value("")
    assert not any(KEY.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())
