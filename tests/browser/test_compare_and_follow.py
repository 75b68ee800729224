import asyncio
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from playground import add_tool
from playground.runtime.spec import RunSpec
from playground.service.playground import Playground
from tests.browser.driving import detail, press, show_view, tab
from tests.support import AWKWARD, Script

SUMS = [f"Action: calculator[{n} + 1]" for n in range(8)]


@pytest.fixture
def playground(server):
    with closing(Playground(server.home, attended=True)) as playground:
        yield playground


def saying(*replies, gates=None):
    """Each reply waits for its gate, if it has one."""
    pending = enumerate(replies)

    async def script(request):
        turn, reply = next(pending)
        while turn in (gates or {}) and not gates[turn].is_set():
            await asyncio.sleep(0.02)
        return reply

    return script


def selected(page):
    return page.locator('.pg-compare .row[aria-selected="true"] .number')


def test_one_click_leads_from_two_ticked_runs_to_their_first_difference(visit, server, run, playground):
    traces = [
        run(saying(*SUMS, f"Action: calculator[4210*{rate}]", f"Final Answer: {AWKWARD} {rate}"))
        for rate in (15, 12)
    ]
    playground.store.runs.update(traces[0].run.id, cost=0.25)
    page = visit(server.url)
    tab(page, "Runs")
    for trace in traces:
        page.locator(f'[data-run="{trace.run.id}"]').get_by_label("Tick this run").check()
    page.evaluate("window.clicks = 0; addEventListener('click', (e) => (window.clicks += e.isTrusted), true)")
    press(page, "Compare")
    marks = page.locator(".pg-compare .opened mark")
    expect(marks).to_have_text(["15", "12"])
    expect(marks.last).to_be_in_viewport(ratio=1)
    expect(selected(page)).to_have_text(["17", "17"])
    expect(page.locator(".pg-compare .facts tr", has_text="$0.25")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("[window.clicks, scrollY]") == [1, 0]
    expect(page.locator(".pg-compare .figures")).to_contain_text("runs part here")

    page.get_by_text("14 identical steps").click()
    expect(page.locator('.pg-compare [data-step="1"]').first).to_be_in_viewport()
    press(page, "↓ Next")
    press(page, "↓ Next")
    expect(page.locator(".pg-compare .opened .text").first).to_contain_text("<plan>x</plan> <script>")
    expect(page.get_by_role("button", name="↓ Next")).to_be_disabled()
    press(page, "↑ Previous")
    press(page, "Open step 18 of B")
    expect(detail(page, 18)).to_contain_text("50520")


@pytest.mark.slow
def test_a_live_run_is_followed_to_its_first_difference_approved_and_stopped(visit, server, playground, run):
    def send(text: str) -> str:
        """Sends it."""
        return "Sent."

    add_tool(send, irreversible=True)
    tools = ["calculator", "send"]
    parent = run(saying(*SUMS, "Final Answer: 8"), tools=tools)
    gates = {4: threading.Event(), 7: threading.Event()}
    model = Script(saying(*SUMS[:6], "Action: send[it]", "Final Answer: sent", gates=gates))
    live = playground.start(RunSpec(task="The task.", tools=tools), model=model)
    page = visit(f"{server.url}/?compare={parent.run.id},{live}")
    expect(page.locator(".pg-compare .steps header")).to_contain_text("no difference so far")
    expect(selected(page)).to_have_text(["9", "9"])
    expect(page.locator(".pg-compare .pair.differs")).to_have_count(0)
    gates[4].set()
    expect(selected(page)).to_have_text(["13", "13"])
    same = page.locator(".pg-compare .opened details")
    same.locator("summary").click()
    press(page, "Approve")
    expect(page.locator(".pg-compare .steps")).to_contain_text("Sent.")
    press(page, "■ Stop")
    expect(page.locator(".pg-compare .facts .badge").last).to_have_text("■ Stopped")
    expect(selected(page)).to_have_text(["13", "13"])
    expect(same).to_have_attribute("open", "")


@pytest.mark.slow
def test_a_selected_value_is_followed_to_where_it_left_the_context(visit, server, run):
    replies = ["Action: calculator[4200 + 10]", *SUMS, "Final Answer: unknown"]
    trace = run(saying(*replies), tools=["calculator"], memory="window", budget=250)
    page = visit(f"{server.url}/?run={trace.run.id}&step=2")
    page.evaluate(
        "document.querySelector('.pg-run').addEventListener('follow', (e) => (window.got = e.detail))"
    )
    detail(page, 2).locator(".text").last.dblclick(position={"x": 8, "y": 8})
    press(page, "Follow")
    expect(page.locator(".following .story")).to_contain_text("“4210” first appeared in the result of step 2")
    assert page.evaluate("window.got") == ["4210"]
    left = page.locator(".following .event.left")
    left.click()
    expect(detail(page, left.locator(".number").inner_text()).locator(".wanted")).to_contain_text("4210")
    page.get_by_label("Value to follow").fill("421")
    expect(page.locator(".following .story")).to_contain_text("nowhere")
    page.get_by_label("Value to follow").fill("4,210")
    expect(left).to_be_visible()
    show_view(page, "Timeline")
    assert page.evaluate("window.got") == []
