"""A price that a person gives reaches the stored runs and later ones, and never replaces a reported cost."""

import json
from dataclasses import replace

import pytest

from playground.models import prices
from playground.models.prices import PriceList
from storage.records import Usage
from tests.loopback import Loopback
from tests.loopback import says as completion
from tests.traces.support import TASK, call, made_of, says


def imported(store, id, model, cost=None):
    trace = made_of(
        call([TASK], says("412."), model=model, usage=Usage(1_000_000, 100_000, 500_000, cost=cost))
    )
    store.add_trace(replace(trace, run=replace(trace.run, id=id)))


def costs(store, *ids):
    assert all(store.runs.get(id).cost == store.trace(id).steps[0].usage.cost for id in ids)
    return [store.runs.get(id).cost for id in ids]


def test_a_price_can_be_given_corrected_and_taken_back(playground, cli):
    store = playground.store
    imported(store, "a1", "ours")
    imported(store, "b2", "ours", cost=7.0)
    imported(store, "c3", "ours-large")
    assert "No price is known for ours." in cli("bill", "a1")[1]
    assert json.loads(cli("price", "ours", "--input", 20, "--output", 10, "--json")[1])["runs_changed"] == 1
    assert costs(store, "a1", "b2", "c3") == [21, 7, None]
    cli("price", "ours", "--input", 2, "--output", 10, "--cached", 1)
    imported(store, "d4", "ours")
    assert costs(store, "a1", "b2", "d4") == [2.5, 7, 2.5]
    everything = json.loads(cli("bill", "--json")[1])
    assert (everything["cost"], everything["unpriced_models"]) == (12, ["ours-large"])
    assert sum(part["cost"] for part in everything["parts"]) == pytest.approx(12)
    cli("price", "ours", "--remove")
    assert costs(store, "a1", "b2", "d4") == [None, 7, None] and store.runs.get("a1").unpriced_calls == 1


def test_a_run_that_an_earlier_release_imported_gains_its_listed_price(playground, cli, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(PriceList, "priced", lambda _, model, usage, time: usage)
        imported(playground.store, "a1", "gpt-4o-mini")
    assert costs(playground.store, "a1") == [None]
    cli("runs")
    assert costs(playground.store, "a1") == [pytest.approx(0.1725)]
    assert cli("bill", "a1")[1].startswith("$0.17 for 1,100,000 tokens")


def test_a_price_reaches_runs_on_ones_own_server_and_keeps_the_rest_of_the_file(playground, cli):
    prices.file().write_text(json.dumps({"openai:ours": {"input_limit": 9000}}))
    with Loopback(lambda _: completion("Final Answer: 2", usage=(1000, 100))) as server:
        command = ("run", "1 + 1", "--model", "openai:ours", "--base-url", server.url, "--json")
        before = json.loads(cli(*command)[1])
        cli("price", "ours", "--input", 1, "--output", 10)
        after = json.loads(cli(*command)[1])
    assert (before["cost"], playground.store.runs.get(before["id"]).cost, after["cost"]) == (
        None,
        0.002,
        0.002,
    )
    assert prices.stated("openai:ours").input_limit == 9000


@pytest.mark.parametrize(
    "arguments",
    [
        ("price", "ours", "--input", 1),
        ("price", "ours", "--input", -1, "--output", 1),
        ("price", "ours", "--input", "nan", "--output", 1),
        ("price", " ", "--input", 1, "--output", 1),
        ("price", "ours", "--remove"),
        ("bill", "ffff"),
    ],
)
def test_a_mistake_is_reported_and_stores_nothing(cli, arguments):
    status, _, error = cli(*arguments)
    assert status == 2 and error.startswith("Error: ") and not prices.file().exists()


def test_a_broken_file_of_prices_loses_no_import_and_is_not_overwritten(playground, cli):
    prices.file().write_text("{oops")
    imported(playground.store, "a1", "gpt-4o-mini")
    assert "models.json" in cli("price", "ours", "--input", 1, "--output", 1)[2]
    assert prices.file().read_text() == "{oops" and playground.store.runs.has("a1")
