"""What the page starts from a fork, a resumed run or an imported call is what the person saw."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from playground import RunSpec
from playground.service.edits import Edit
from playground.service.playground import Playground
from playground.traces.otlp.receiver import Receiver
from tests.browser.driving import act, badge, detail, press, show_view, tab
from tests.loopback import Loopback
from tests.support import script_file, serving
from tests.traces.support import forgetful_run, request_of

pytestmark = pytest.mark.slow


def test_a_forks_prompt_lasts_and_a_resumed_run_is_not_paid_for_again(visit, server, playground, tmp_path):
    model = script_file(tmp_path, ("Observation", "Final Answer: 6"), ("", "Action: calculator[2*3]"))
    spec = RunSpec(task="Twice three?", expected="6", model=model)
    parent = playground.wait(playground.start(spec))
    fork = playground.wait(playground.fork(parent.id, 1, Edit(prompt={0: "Be terse."})))
    stopped = playground.wait(
        playground.start(RunSpec(task=spec.task, model=model, limits={"model_calls": 1}))
    )
    resumption = playground.wait(playground.resume(stopped.id))

    page = visit(f"{server.url}/?run={fork.id}")
    header = page.locator(".pg-run .summary")
    act(page, "Compare")
    expect(page.locator(".pg-compare tr.differs", has_text="Edited system prompt")).to_contain_text("terse")
    expect(page.locator(".pg-compare .names")).to_contain_text("Original")

    tab(page, "Playground")
    with page.expect_response("**/inspector/again*") as started:
        press(page, "Run again")
    again = playground.wait(started.value.json()["id"])
    assert playground.store.trace(again.id).entries[0].message.content == "Be terse."

    playground.store.runs.update(parent.id, mark=False)
    page.goto(f"{server.url}/?run={parent.id}")
    show_view(page, "Diagnose")
    expect(page.get_by_text("Reruns cannot be judged by a mark")).to_be_visible()
    expect(page.get_by_role("button", name="Blame")).to_be_disabled()

    page.goto(f"{server.url}/?run={stopped.id}")
    header.get_by_role("button", name="Resume").click()
    expect(badge(page)).to_contain_text("Finished")
    assert [run.id for run in playground.store.runs.family(stopped.id)] == [stopped.id, resumption.id]


def test_an_imported_call_goes_with_its_tools_to_the_model_of_the_command_line(visit, tmp_path):
    with closing(Playground(tmp_path)) as playground:
        (id,) = Receiver(playground.store).take(request_of(*forgetful_run()))
    with (
        Loopback(lambda body: "It carries 412.") as model,
        serving(tmp_path, "--model", "openai:mine", "--base-url", model.url) as server,
    ):
        page = visit(f"{server.url}/?run={id}&step=2")
        detail(page, 2).get_by_role("button", name="Edit and send again").click()
        expect(page.locator("dialog")).to_contain_text("with the tool search")
        press(page, "Send")
        expect(page.locator(".pg-compare")).to_contain_text("It carries 412.")
        page.close()
    sent = model.requests[-1].body
    assert (sent["model"], [tool["function"]["name"] for tool in sent["tools"]]) == ("mine", ["search"])
