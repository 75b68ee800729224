"""A double click, a double Enter or a held key acts once."""

import pytest
from playwright.sync_api import expect

from playground import RunSpec
from storage.runs import Query
from tests.browser.driving import act, badge, press
from tests.support import script_file, until

pytestmark = pytest.mark.slow


def twice(page, button, apart=350):
    """Two separate clicks at one place, on whatever is there by the second."""
    expect(button).to_be_enabled()
    box = button.bounding_box()
    place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    place |= {"button": "left", "clickCount": 1}
    mouse, first = page.context.new_cdp_session(page), page.evaluate("Date.now()") / 1000
    # The clicks carry their own times, so a busy machine cannot move them apart.
    for delay in (0, apart):
        page.wait_for_timeout(delay)
        for kind in ("mousePressed", "mouseReleased"):
            mouse.send("Input.dispatchMouseEvent", place | {"type": kind, "timestamp": first + delay / 1000})


def test_each_press_that_pays_or_acts_counts_once(visit, server, playground, tmp_path):
    model = script_file(
        tmp_path,
        ("Deleted b|refused|And now", "Final Answer: Swept."),
        ("Deleted a", "Action: delete_file[b.txt]"),
        ("", "Action: delete_file[a.txt]"),
    )
    files = {"a.txt": "A", "b.txt": "B"}
    spec = RunSpec(task="Sweep up.", model=model, tools=["delete_file"], files=files)
    first, runs = playground.wait(playground.start(spec)), playground.store.runs
    page, before = visit(f"{server.url}/?run={first.id}"), runs.count(Query())

    twice(page, page.get_by_role("button", name="Run again"))
    approve = page.locator(".pause").get_by_role("button", name="Approve")
    twice(page, approve)
    expect(page.get_by_label("Arguments", exact=True)).to_have_value('{"path": "b.txt"}')
    expect(approve).to_be_enabled()
    (second,) = runs.find(Query(limit=1))
    assert (second.status, runs.count(Query())) == ("waiting", before + 1)
    press(page, "Approve")
    expect(badge(page)).to_contain_text("Finished")

    act(page, "Ask a follow-up")
    page.get_by_label("Follow-up question").fill("And now?")
    for _ in range(5):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    expect(page.locator(".pg-run .summary .task")).to_contain_text("Turn 2")
    assert len(until(lambda: runs.children(second.id, "follow-up"))) == 1
