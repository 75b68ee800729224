"""The routes of the Long-term memory tab."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Body

from playground.memory.long_term import MemoryCollection
from playground.runtime.spec import plain_name
from playground.ui.routes.runs import Number
from playground.ui.views import View
from storage import Store

PAGE = 50
MAX_LINKS = 5
Text = Annotated[str, Body()]


def memory_routes(store: Store) -> APIRouter:
    router = APIRouter(prefix="/inspector/memories")

    @router.get("")
    def browse(collection: str = "", kind: str = "", search: str = "", offset: Number = 0) -> View:
        collections = store.memories.collections()
        collection = collection if collection in collections else next(iter(collections), "default")
        entries, count = store.memories.browse(collection, kind, search, PAGE, offset)
        return {
            "collections": collections,
            "collection": collection,
            "entries": [asdict(e) | {"used_by": store.memories.used_by(e.id, MAX_LINKS)} for e in entries],
            "count": count,
            "page": PAGE,
            "cap": store.memories.cap,
        }

    @router.post("/add")
    def add(collection: Text, key: Text, text: Text, replace: bool = False) -> View:
        """If a fact has this key, nothing is stored without `replace`, and `taken` is that fact's text."""
        name = plain_name(collection)
        if not replace and (older := store.memories.fact(name, key)):
            return {"collection": name, "taken": older.text}
        MemoryCollection(store, name).write("fact", key, text)
        return {"collection": name}

    @router.post("/edit")
    def edit(id: Number, key: Text, text: Text) -> View:
        MemoryCollection(store, store.memories.get(id).collection).edit(id, key, text)
        return {}

    @router.post("/delete")
    def delete(id: Number) -> View:
        store.memories.delete(id)
        return {}

    return router
