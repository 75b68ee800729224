"""Trying a trained Toolformer. Its process stays for a few minutes, so that the next try is quick."""

import threading

from playground.learn import extra
from playground.learn.child import Child
from playground.runtime.errors import UsageError
from storage import Store
from storage.records import storable

MOST_CHARACTERS = 1000


class Trying:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._turn = threading.Lock()
        self._child: Child | None = None
        self._id = ""

    def complete(self, id: str, prompt: str) -> tuple[str, str]:
        """The prompt as it was read, and what the model writes after it, with calls and their results."""
        if not 0 < len(prompt := " ".join(storable(prompt).split())) <= MOST_CHARACTERS:
            raise UsageError(f"Write the start of a text, in at most {MOST_CHARACTERS:,} characters.")
        if id not in self._store.trainings.usable("toolformer"):
            raise UsageError(f"{id} is not a trained Toolformer, or its folder is gone.")
        extra.require()
        with self._turn:
            if not (self._child and self._child.alive and self._id == id):
                self.close()
                self._child, self._id = Child("write", self._store.trainings.folder(id)), id
            self._child.send(prompt=prompt)
            try:
                while not (reply := self._child.receive()):
                    pass
                return prompt, reply["text"]
            except UsageError:
                self.close()
                raise

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
