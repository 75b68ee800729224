from fastapi.testclient import TestClient

from playground import datasets
from playground.ui.guard import Access
from playground.ui.server import build_api
from tests.diagnosis.shop_runs import CANCEL, REFUND, imported, record


def test_a_wrong_run_with_no_check_gets_the_calls_of_a_run_that_passed(playground):
    client = TestClient(build_api(playground, Access(), {}))
    tries = [(0, CANCEL, 0), (1, CANCEL, 0), (0, REFUND, 1)]
    *failed, _ = imported(playground.store, [record(task, [call], None, won) for task, call, won in tries])
    reply = client.post("/inspector/tasks/add-runs", json={"name": "Mine", "ids": failed})
    assert reply.json() == {"name": "Mine", "unchecked": 1}
    first, second = (task.settings for task in datasets.find(playground.store, "Mine").tasks)
    assert first["expected_calls"] == [{"name": REFUND[0], "arguments": REFUND[1]}]
    assert "expected_calls" not in second
