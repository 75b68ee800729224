"""`Store`, which gathers the tables, and reads and writes whole runs."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from storage.database import Database
from storage.experiments import Experiments
from storage.findings import Diagnoses
from storage.label_index import Labels
from storage.memories import Memories
from storage.originals import Originals
from storage.posted_scores import PostedScores
from storage.records import ModelDetail, Trace
from storage.runs import Runs
from storage.settings import Settings
from storage.steps import Steps
from storage.trainings import Preferences, Trainings
from storage.uploads import Uploads
from storage.vector_index import Vectors

R = TypeVar("R")


class Store:
    """The database and its tables. Threads may share it, and several processes may open it at once."""

    def __init__(self, path: Path) -> None:
        self.db = Database(path)
        self.runs = Runs(self.db)
        self.labels = Labels(self.db)
        self.posted_scores = PostedScores(self.db)
        self.steps = Steps(self.db)
        self.originals = Originals(self.db)
        self.diagnoses = Diagnoses(self.db)
        self.experiments = Experiments(self.db)
        self.preferences = Preferences(self.db)
        self.trainings = Trainings(self.db)
        self.vectors = Vectors(self.db)
        self.memories = Memories(self.db, self.vectors)
        self.uploads = Uploads(self.db, self.vectors)
        self.saved = Settings(self.db, "saved")
        self.teams = Settings(self.db, "team")
        self.task_sets = Settings(self.db, "tasks")
        self.tool_effects = Settings(self.db, "tool effect")
        self.questions = Settings(self.db, "question")
        self.state = Settings(self.db, "state")

    def trace(self, run_id: str, clip: int | None = None) -> Trace:
        """Read a whole run as of one moment. `clip` cuts messages short: for overviews, never for replay."""
        run_id = self.runs.get(run_id).id
        with self.db.transaction(write=False):
            steps = self.steps.all(run_id, clip)
            used = {step.detail.toolset for step in steps if isinstance(step.detail, ModelDetail)}
            return Trace(
                self.runs.read(run_id),
                tuple(steps),
                tuple(self.steps.entries(run_id, clip)),
                {digest: self.steps.toolset(digest) for digest in sorted(filter(None, used))},
            )

    def add_trace(self, trace: Trace) -> None:
        with self.db.transaction():
            self.runs.add(trace.run)
            for digest, schemas in trace.toolsets.items():
                self.steps.put_toolset(digest, schemas)
            self.steps.put(trace.run.id, trace.steps, trace.entries, trace.run.revision)

    def revise_trace(self, old: Trace, new: Trace, **changes: Any) -> None:
        """Write the rows in which `new` differs from the stored `old`. `changes` are to the run."""
        run_id = old.run.id
        steps = _differing(old.steps, new.steps, attrgetter("number"))
        entries = _differing(old.entries, new.entries, attrgetter("conversation", "position"))
        with self.db.transaction():
            revision = self.runs.update(run_id, **changes)
            for digest in new.toolsets.keys() - old.toolsets.keys():
                self.steps.put_toolset(digest, new.toolsets[digest])
            used = self.steps.remove(run_id, steps[0], entries[0])
            self.steps.put(run_id, steps[1], entries[1], revision)
            self.steps.sweep(used)


def _differing(old: Iterable[R], new: Iterable[R], key: Callable[[R], object]) -> tuple[list[R], list[R]]:
    """Return the rows to remove and the rows to add."""
    going, coming = {key(row): row for row in old}, []
    for row in new:
        if going.get(key(row)) == row:
            del going[key(row)]
        else:
            coming.append(row)
    return list(going.values()), coming
