"""Bringing another program's runs to the page."""

import json

import httpx2
import pytest
from playwright.sync_api import expect

from playground.traces.otlp.receiver import Receiver
from tests.browser.driving import act, badge, detail, painted, pick, press, step, tab
from tests.loopback import Loopback, says
from tests.service.test_imports import CHAT, imported
from tests.support import AWKWARD
from tests.traces.support import TASK, forgetful_run, long_run, otlp_span, request_of


def send(server, *spans):
    body, headers = request_of(*spans).SerializeToString(), {"content-type": "application/x-protobuf"}
    httpx2.post(f"{server.url}/v1/traces", content=body, headers=headers, trust_env=False).raise_for_status()


def test_a_run_grows_as_spans_come_and_its_lost_fact_is_put_back_and_sent_again(visit, server):
    spans, id = forgetful_run(trace=77), f"{77:032x}"
    send(server, *spans[:2])
    page = visit(f"{server.url}/?run={id}")
    expect(badge(page)).to_contain_text("Running")
    expect(step(page, 2)).to_contain_text('search("Petrel")')
    send(server, *spans[2:])
    expect(page.locator(".pg-run .summary .finding")).to_contain_text("found at step 3 (inferred)")
    expect(page.get_by_role("button", name="Run again")).to_have_count(0)

    send(server, otlp_span(20, AWKWARD, {AWKWARD: AWKWARD}, parent=1, trace=77))
    press(page, "Show 2 other spans")
    step(page, 8).click()
    expect(detail(page, 8).locator(".raw")).to_contain_text("<script>window.ran = 1</script>")
    assert page.evaluate("window.ran") is None

    with Loopback(lambda body: "The Petrel carries 412 passengers.") as model:
        press(page, "Put it back and send again")
        expect(page.locator("dialog")).to_contain_text("Your own code is not rerun")
        page.locator("dialog").get_by_label("Model", exact=True).select_option("Another model…")
        page.get_by_label("Model name").last.fill("openai:mine")
        page.get_by_label("Base URL").last.fill(model.url)
        page.locator("dialog").get_by_label("system").fill("Be exact.")
        press(page, "Send")
        expect(page.locator(".pg-compare mark", has_text="412").first).to_be_visible()
        expect(page.locator(".pg-compare mark", has_text="950").first).to_be_visible()
    sent = [message["content"] for message in model.requests[-1].body["messages"]]
    assert sent[:2] == ["Be exact.", TASK.content] and "The Petrel carries 412 passengers." in sent


@pytest.mark.slow
def test_dropped_files_are_imported_past_a_bad_one_and_a_run_is_exported(visit, server):
    page = visit(server.url)
    tab(page, "Runs")
    opener = page.get_by_role("button", name="Import or connect")
    expect(page.locator("[data-run]").first).to_be_visible()
    if opener.get_attribute("aria-expanded") == "false":
        opener.click()
    expect(page.locator(".bring")).to_contain_text(f"{server.url}/v1/traces")
    chat = json.dumps([{"role": "user", "content": "Dropped in?"}, {"role": "assistant", "content": AWKWARD}])
    files = page.evaluate_handle(
        """files => { const data = new DataTransfer();
        for (const [name, text] of files) data.items.add(new File([text], name)); return data }""",
        [["cut.json", chat[:-9]], ["<b>chat.json", chat], ["again.txt", chat]],
    )
    page.locator(".pg-runs").dispatch_event("drop", {"dataTransfer": files})
    expect(page.locator(".pg-runs .sent .notice")).to_contain_text(
        ["cut.json: Its JSON is cut off", "<b>chat.json: imported 1 run", "again.txt: nothing new"]
    )
    expect(page.locator("[data-run]").first).to_contain_text("Dropped in?")
    press(page, "Open it")
    expect(page.locator(".pg-run [data-answer]")).to_have_text(AWKWARD)
    act(page, "Export")
    page.get_by_label("OpenAI messages").check()
    with page.expect_download() as saved:
        press(page, "Save")
    assert "Dropped in?" in saved.value.path().read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_long_run_opens_on_the_linked_step_and_then_shows_all_of_itself(visit, server, playground):
    (id,) = Receiver(playground.store).take(long_run(300))
    page = visit(f"{server.url}/?run={id}&step=400")
    expect(detail(page, 400)).to_contain_text("Step 200:")
    expect(page.locator(".budget")).to_contain_text("the largest of each 2 model calls")
    expect(step(page, 400)).to_be_in_viewport()
    expect(detail(page, 400)).to_contain_text("Steps 2 to 377, not sent in full")
    press(page, "List them")
    detail(page, 400).get_by_text("Steps 2 to 397, not sent in full").click()
    expect(detail(page, 400)).to_contain_text("Result 1:")
    page.get_by_role("listbox", name="Steps").press("Home")
    expect(detail(page, 1)).to_be_visible()


@pytest.mark.slow
def test_an_import_opens_in_the_form_and_runs_on_mocks_of_its_tools(visit, server, playground):
    source = imported(playground, CHAT)
    page = visit(f"{server.url}/?run={source.run.id}")
    press(page, "Open in Playground")
    expect(page.get_by_label("get-order (mock)")).to_be_checked(timeout=60_000)

    def reply(body):
        said = body["messages"][-1]
        return (
            f"It is {said['content']}." if said["role"] == "tool" else says(calls=[("get-order", {"id": 12})])
        )

    with Loopback(reply) as model:
        pick(page, "Model", "Any OpenAI-compatible server")
        painted(page.get_by_label("Model name")).fill("mine")
        page.get_by_label("Base URL").fill(model.url)
        page.locator("#run").click()
        expect(page.locator(".pg-run [data-answer]")).to_have_text("It is paid.")
    assert [message["content"] for message in model.bodies[0]["messages"]] == [
        "You work at a shop.",
        "Refund order 12.",
    ]
