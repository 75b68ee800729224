"""Labels and scores are stored with their origin, and select runs through an index."""

import time
from datetime import datetime

import pytest

from storage import Store
from storage.labels import FILE, LabelError
from storage.records import LabelOrigin, Run
from storage.runs import Query

MODEL = LabelOrigin("model", 3, "I will refund you.")


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "runs.db")
    for id, day, labels, scores in (
        ("a", 1, {"version": "1", "task_id": "7"}, {"helpful": 0.2}),
        ("b", 2, {"version": "2", "user": "zoë"}, {"helpful": 1.0}),
        ("c", 3, {}, {}),
    ):
        created, spec = datetime(2026, 3, day, 23, 59).timestamp(), {"strategy": "react", "temperature": 0.0}
        store.runs.add(
            Run(id, created, f"Task {id}", spec, "m", status="finished", labels=labels, scores=scores)
        )
    return store


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        ({"labels": ("version=2",)}, "b"),
        ({"labels": ("version=1", " version = 2 ")}, "ab"),
        ({"labels": ("version=1", "user=zoë")}, ""),
        ({"labels": ("user=zoe\u0308", "strategy=react", "temperature=0")}, "b"),
        ({"labels": ("version!=2",)}, "ac"),
        ({"labels": ("version",)}, "ab"),
        ({"labels": ("version=",)}, "c"),
        ({"labels": ("helpful<0.5",)}, "a"),
        ({"labels": ("helpful=1",)}, "b"),
        ({"labels": ("version>0",)}, ""),
        ({"labels": ("task=7", "task=Task c")}, "ac"),
        ({"labels": ("day=2026-03-02",)}, "b"),
        ({"labels": ("version",), "search": "task b"}, "b"),
        ({"since": "2026-03-02", "until": "2026-03-02"}, "b"),
        ({"ids": ("c", "a", "gone")}, "ac"),
    ],
)
def test_every_way_of_reading_a_selection_gives_the_same_runs(store, filters, wanted):
    query = Query(**filters)
    assert store.runs.ids(query) == [row.id for row in store.runs.rows(query)] == list(wanted)
    assert [run.id for run in store.runs.find(query)] == list(wanted[::-1])
    assert store.runs.count(query) == len(wanted)


def test_an_age_counts_back_from_now(store):
    store.runs.add(Run("d", time.time() - 7200, "New", {}, "m", status="finished"))
    assert ["d" in store.runs.ids(Query(since=age)) for age in ("1h", "3h")] == [False, True]


@pytest.mark.parametrize("filters", [{"labels": ("=2",)}, {"labels": ("helpful<much",)}, {"since": "3/4"}])
def test_a_bad_filter_is_refused(store, filters):
    with pytest.raises(LabelError):
        store.runs.find(Query(**filters))


def test_rows_and_facets_hold_settings_beside_labels(store):
    row = next(store.runs.rows(Query()))
    assert row.scores == {"helpful": 0.2}
    assert row.labels.items() >= {"version": "1", "task": "7", "day": "2026-03-01", "model": "m"}.items()
    facets = {facet.name: facet for facet in store.runs.facets(Query(labels=("version",)))}
    assert facets["version"].values == [("1", 1), ("2", 1)] and facets["strategy"].values == [("react", 2)]
    assert (facets["helpful"].score, facets["helpful"].runs, facets["day"].distinct) == (True, 2, 2)


def test_only_a_person_changes_what_a_person_set_or_removed(store):
    store.labels.put(["a"], {"refund": "yes"}, MODEL)
    assert not store.labels.put(["a"], {"refund": "no"}, FILE)
    assert store.runs.get("a").label_origins == {"refund": MODEL}
    assert store.labels.put(["a"], {"refund": "no", "version": None}) == 1
    for origin in (MODEL, FILE):
        assert not store.labels.put(["a"], {"refund": "yes", "version": "1"}, origin)
    assert store.runs.get("a").labels == {"task_id": "7", "refund": "no"}
    assert store.runs.ids(Query(labels=("refund=no", "version="))) == ["a"]


@pytest.mark.parametrize(
    "bad", [{"a=b": "c"}, {"x": float("nan")}, {"x": 10**400}, {"x": "y" * 501}, {"x": []}, {"task": 1}]
)
def test_a_bad_label_is_refused_by_name(store, bad):
    with pytest.raises(LabelError, match=next(iter(bad))):
        store.labels.put(["a"], bad)


def test_secrets_in_labels_are_not_stored(store):
    key, password = "sk-ant-api03-" + "Zq7xK2mP9vR4tW8y" * 4, "hV8s2kQm4Lp9Zx7Rt3Wc"
    store.labels.put(["a"], {"note": f"with {key}", "api_key": password, key[:60]: "x"})
    stored = repr([store.runs.get("a"), *map(tuple, store.db.execute("SELECT * FROM label_index"))])
    assert key[:60] not in stored and password not in stored


def test_the_work_of_a_selection_does_not_grow_with_the_other_runs(store):
    def work():
        ticks = []
        store.db._connection.set_progress_handler(lambda: ticks.append(1), 10)
        query = Query(labels=("user=zoë", "strategy=react"), since="2026-01-01")
        (
            list(store.runs.rows(query)),
            store.runs.facets(query),
            store.runs.find(query),
            store.runs.count(query),
        )
        store.db._connection.set_progress_handler(None, 0)
        return len(ticks)

    few = work()
    with store.db.transaction():
        for number in range(300):
            store.runs.add(Run(f"x{number}", time.time(), "T", {"strategy": "react"}, "m", status="finished"))
    assert work() < 1.5 * few
