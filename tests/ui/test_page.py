import asyncio

from fastapi.testclient import TestClient

from playground.ui.guard import Access
from playground.ui.server import build_app


def test_gradios_queue_is_never_started_and_no_event_needs_it(playground):
    async def background_tasks():
        return [task.get_coro().__qualname__ for task in asyncio.all_tasks()]

    with TestClient(build_app(playground, Access(), {}), "http://127.0.0.1") as client:
        handled = [event for event in client.get("/config").json()["dependencies"] if event["backend_fn"]]
        tasks = client.portal.call(background_tasks)
    assert handled and not any(event["queue"] for event in handled)
    assert not [name for name in tasks if name.startswith("Queue.")]
