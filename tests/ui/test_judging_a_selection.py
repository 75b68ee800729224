from fastapi.testclient import TestClient

from playground.ui.guard import Access
from playground.ui.server import build_api
from tests.support import in_turn, script_file


def test_only_the_unclear_runs_that_are_selected_are_judged(playground, run, tmp_path):
    chosen, other = (run(in_turn("Final Answer: 4 or 5"), expected="4").run for _ in range(2))
    assert chosen.unclear and other.unclear
    playground.store.labels.put([chosen.id], {"version": "2"})
    model = script_file(tmp_path, ("", "It names two numbers.\nVerdict: wrong"))
    client = TestClient(build_api(playground, Access(), {"model": model}))
    started = client.post("/inspector/review", json={"selection": {"labels": ["version=2"]}, "model": model})
    while (view := client.get("/inspector/review", params=started.json()).json())["live"]:
        pass
    assert "settled 1 of 1 unclear run" in view["text"]
    assert [playground.store.runs.get(one.id).correct for one in (chosen, other)] == [False, None]
