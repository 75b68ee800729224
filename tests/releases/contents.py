"""All that a store holds, as JSON, read as the program reads it."""

from hashlib import sha256

import numpy as np
from pydantic_core import to_jsonable_python

from playground import datasets
from storage.originals import unpacked
from storage.runs import Query

QUERY = np.full(384, 384**-0.5, np.float32)
"""Any direction does to tell whether the vectors are the same."""


def contents(store):
    """Caches are left out, since a later release may fill them anew."""
    ids = [run.id for run in store.runs.find(Query(hidden=True, limit=1000))]
    found = {f"run {id}": store.trace(id) for id in ids}
    for id in filter(store.originals.packed, ids):
        originals = unpacked(store.originals.packed(id))
        found[f"originals {id}"] = {step: sha256(data).hexdigest() for step, data in originals}
    for one in store.experiments.all():
        trials = [(trial.cell, trial.run_id) for trial in store.experiments.trials(one.id, rules=0)]
        found[f"experiment {one.id}"] = [one, store.experiments.design(one.id), trials]
    for name in store.memories.collections():
        found[f"collection {name}"] = [
            [entry, store.memories.used_by(entry.id, 10), round(score, 3)]
            for kind in ("fact", "episode")
            for entry, score in store.memories.nearest(name, kind, QUERY, 100)
        ]
    for upload in store.uploads.all():
        found[f"upload {upload.name}"] = [upload, sha256(store.uploads.data(upload.id)).hexdigest()]
    for name in store.uploads.sets():
        passages = store.uploads.by_meaning(name, QUERY, 100)
        found[f"passages {name}"] = [[passage, round(score, 3)] for passage, score in passages]
    for kind in ("saved", "teams", "state"):
        settings = getattr(store, kind)
        found[kind] = {name: settings.get(name) for name in settings.names()}
    found["task sets"] = [datasets.find(store, name) for name in store.task_sets.names()]
    return to_jsonable_python(
        found | {"preferences": store.preferences.all(), "trainings": store.trainings.all()}
    )
