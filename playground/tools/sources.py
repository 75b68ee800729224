"""Adapts tools to a user's own data: a task's passages, uploaded documents and images, or a table."""

from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.runtime.tool import Tool
from playground.tools import document_search, task_search
from playground.tools.document_search import DocumentSet
from playground.tools.sql import sql
from storage import Store
from storage.uploads import TABLES

MAX_IMAGES_NAMED = 20
TASK_SEARCH = Tool(task_search.search, seconds=10, characters=8000, untrusted=True)
DOCUMENT_SEARCH = Tool(document_search.search, characters=10_000, untrusted=True, embeds=True)


def with_documents(_: Tool, spec: RunSpec, store: Store) -> Tool:
    """Returns a search of the task's passages or, if it has none, of the uploaded documents."""
    found = _document_set(store, spec.documents) if spec.documents else None
    tool = (TASK_SEARCH if spec.passages else DOCUMENT_SEARCH).tweaked(spec)
    return tool.copy_with(given={"passages": spec.passages, "documents": found})


def with_images(tool: Tool, spec: RunSpec, store: Store) -> Tool:
    """Gives the tool the uploaded images, and names them in its description."""
    found = _document_set(store, spec.documents)
    names = ", ".join(found.images()[:MAX_IMAGES_NAMED]) or "none"
    description = f"{tool.description}\nImages: {names}"
    return tool.copy_with(description=description, untrusted=True, given={"documents": found})


def with_table(tool: Tool, spec: RunSpec, store: Store) -> Tool:
    """Gives the tool an uploaded table, and describes that in place of the sample database."""
    tables = {upload.name: upload for upload in store.uploads.all(TABLES)}
    if spec.table not in tables:
        raise UsageError(f"There is no table file named {spec.table!r}. {_choices(list(tables))}")
    table, opening = tables[spec.table], tool.description.partition("\nTables:")[0].strip()
    if opening == Tool(sql).summary:
        opening = "Runs a SQLite SELECT on the user's data."
    description = f"{opening}\n\nTables:\n{table.about}"
    return tool.copy_with(
        description=description, untrusted=True, given={"table": store.uploads.data(table.id)}
    )


def _document_set(store: Store, name: str | None) -> DocumentSet:
    if name not in (sets := store.uploads.sets()):
        raise UsageError(f"There is no set of documents named {name!r}. {_choices(sets)}")
    return DocumentSet(store, name)


def _choices(names: list[str]) -> str:
    return f"Upload it, or pick from: {', '.join(names)}." if names else "Upload it first."
