"""Search over a set of the person's own documents, by words and by meaning."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from playground.errors import ToolError
from playground.models.embeddings import embed
from playground.runtime.tool import Given
from playground.tools.search import NOTHING, fragments, terms
from storage import Store
from storage.uploads import FoundPassage

CANDIDATES = 20
MIN_SIMILARITY = 0.25
FUSION = 60
"""The usual constant of reciprocal rank fusion."""


@dataclass(frozen=True)
class DocumentSet:
    store: Store
    name: str

    def images(self) -> list[str]:
        return [upload.name for upload in self.store.uploads.all(self.name) if upload.kind == "image"]

    def image(self, name: str) -> tuple[str, bytes]:
        """Returns an image's media type and bytes, or raises `ToolError`."""
        for upload in self.store.uploads.all(self.name):
            if upload.kind == "image" and upload.name.lower() == name.strip().lower():
                return upload.about, self.store.uploads.data(upload.id) or b""
        raise ToolError(f"There is no image {name!r}. The images are: {', '.join(self.images()) or 'none'}.")


def search(query: str, documents: Given[DocumentSet], limit: Annotated[int, Field(ge=1, le=10)] = 3) -> str:
    """Looks up passages in the user's documents."""
    uploads = documents.store.uploads
    near = uploads.by_meaning(documents.name, embed(query), CANDIDATES)
    scores: dict[FoundPassage, float] = defaultdict(float)
    for ranked in (
        uploads.by_words(documents.name, terms(query), CANDIDATES),
        # The embedding model knows English. To it, all passages in a script without spaces are alike.
        uploads.by_fragments(documents.name, fragments(query), CANDIDATES)
        or [found for found, similarity in near if similarity >= MIN_SIMILARITY],
    ):
        for rank, found in enumerate(dict.fromkeys(ranked)):
            scores[found] += 1 / (FUSION + rank)
    best = sorted(scores, key=lambda found: -scores[found])[:limit]
    return "\n".join(f"[{', '.join(filter(None, [f.file, f.place]))}] {f.text}" for f in best) or NOTHING
