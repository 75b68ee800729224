"""Trying a Toolformer whose base model is no longer on disk. The worker is a stand-in, to need no PyTorch."""

import pytest

from playground.errors import UsageError
from playground.training import process

NOTICE = "About to download owner/base, once: 269 MB. Stop now if you do not want that."


@pytest.fixture
def workers(playground, monkeypatch):
    started = []

    class Worker:
        def __init__(self, *_):
            self.alive = True
            self.unread = [{}, {"progress": {"stage": NOTICE, "share": 0}}, {"text": " four."}]
            started.append(self)

        def send(self, message):
            pass

        def receive(self, seconds):
            return self.unread.pop(0)

        def kill(self):
            self.alive = False

    monkeypatch.setattr(process, "start_worker", Worker)
    monkeypatch.setattr(process, "installed", lambda: True)
    monkeypatch.setattr(playground.store.trainings, "usable", lambda kind: ["mine"])
    monkeypatch.setattr(playground.store.trainings, "folder", lambda id: None)
    return started


def test_the_size_is_said_before_the_download(playground, workers):
    session = process.ToolformerSession(playground.store)
    with pytest.raises(UsageError, match=r"once: 269 MB\. Try again"):
        session.complete("mine", "It is")
    assert not workers[0].alive
    assert session.complete("mine", "It is") == ("It is", " four.")

    shown = []
    assert process.ToolformerSession(playground.store, shown.append).complete("mine", "It is")[1] == " four."
    assert shown == [NOTICE]
