"""The routes of the Long-term memory screen."""

from typing import NotRequired, TypedDict

from fastapi import APIRouter
from pydantic import BaseModel

from playground.memory.long_term import MemoryCollection
from playground.models import embeddings
from playground.runtime.spec import plain_name
from playground.ui.routes import Empty, Number, inspector_router
from storage import Store

PAGE_SIZE = 50
MAX_LINKS = 5


class EntryRequest(BaseModel):
    key: str
    text: str


class FactRequest(EntryRequest):
    collection: str


class MemoryEntry(TypedDict):
    id: int
    collection: str
    kind: str
    key: str
    text: str
    source_run: str | None
    written: float
    uses: int
    used_by: list[str]


class MemoriesView(TypedDict):
    """One page of a collection's entries."""

    collections: dict[str, int]
    collection: str
    entries: list[MemoryEntry]
    count: int
    page: int
    cap: int
    download: str | None
    """The size of the embedding model, if saving an entry would download it."""


class AddedFact(TypedDict):
    collection: str
    taken: NotRequired[str]


def memory_routes(store: Store) -> APIRouter:
    router = inspector_router("/memories")

    @router.get("")
    def browse(collection: str = "", kind: str = "", search: str = "", offset: Number = 0) -> MemoriesView:
        collections = store.memories.collections()
        collection = collection if collection in collections else next(iter(collections), "default")
        entries, count = store.memories.browse(collection, kind, search, PAGE_SIZE, offset)
        return {
            "collections": collections,
            "collection": collection,
            "entries": [
                {
                    "id": entry.id,
                    "collection": entry.collection,
                    "kind": entry.kind,
                    "key": entry.key,
                    "text": entry.text,
                    "source_run": entry.source_run,
                    "written": entry.written,
                    "uses": entry.uses,
                    "used_by": store.memories.used_by(entry.id, MAX_LINKS),
                }
                for entry in entries
            ],
            "count": count,
            "page": PAGE_SIZE,
            "cap": store.memories.cap,
            "download": embeddings.download_size(),
        }

    @router.post("/add")
    def add(body: FactRequest, replace: bool = False) -> AddedFact:
        """Store a fact. If its key is taken and `replace` is false, return that fact's text as `taken`."""
        name = plain_name(body.collection)
        if not replace and (older := store.memories.fact(name, body.key)):
            return {"collection": name, "taken": older.text}
        MemoryCollection(store, name).write("fact", body.key, body.text)
        return {"collection": name}

    @router.post("/edit")
    def edit(id: Number, body: EntryRequest) -> Empty:
        MemoryCollection(store, store.memories.get(id).collection).edit(id, body.key, body.text)
        return {}

    @router.post("/delete")
    def delete(id: Number) -> Empty:
        store.memories.delete(id)
        return {}

    return router
