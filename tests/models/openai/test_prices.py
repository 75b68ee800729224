"""A limit on cost holds, or the work is refused before anything is stored or sent."""

import json

import pytest

from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.service import teams
from playground.service.edits import Edit
from storage.runs import Query
from tests.loopback import Loopback, says
from tests.models.openai.support import isolated  # noqa: F401

LIMIT = {"cost": 0.01}


@pytest.fixture
def server():
    def reply(body):
        return says(f"Action: calculator[{len(body['messages'])}+1]", usage=(1000, 100))

    with Loopback(reply) as server:
        yield server


def state(home, **models):
    home.mkdir(exist_ok=True)
    (home / "models.json").write_text(json.dumps({f"openai:{name}": one for name, one in models.items()}))


def spec(server, model="openai:tiny", **settings):
    return RunSpec(task="Add.", model=model, base_url=server.url, **settings)


@pytest.mark.parametrize(
    "command",
    [("run", "Add.", "--max-cost", 1), ("experiment", "arithmetic", "--cap", 1)],
    ids=["run", "experiment"],
)
def test_a_command_with_a_limit_and_no_price_is_refused(cli, playground, server, command):
    status, _, said = cli(*command, "--model", "openai:tiny", "--base-url", server.url)
    assert status == 2 and "price of openai:tiny is unknown" in said and "models.json" in said
    assert not (server.requests or playground.store.runs.find(Query(hidden=True)))


def test_a_stated_price_and_input_limit_are_kept_to(playground, server, home):
    state(home, tiny={"price": {"input": 2, "output": 20}, "input_limit": 5000})
    ended = playground.wait(playground.start(spec(server, limits=LIMIT)), 20)
    assert (ended.status, ended.model_calls, ended.cost) == ("stopped", 3, pytest.approx(0.012))
    assert playground.store.trace(ended.id).steps[0].detail.budget == 5000


def test_a_fork_a_resumption_and_a_team_member_need_a_price_too(playground, server, home):
    state(home, priced={"price": {"input": 2, "output": 20}})
    limited = playground.wait(playground.start(spec(server, "openai:priced", limits=LIMIT)), 20)
    unlimited = playground.wait(playground.start(spec(server, limits={"model_calls": 1})), 20)
    team = next(iter(teams.all_teams(playground.store).values())).model_dump(mode="json")
    team["roles"][-1]["model"] = "openai:tiny"
    crew = spec(server, "openai:priced", strategy="team", options={"team": team}, limits=LIMIT)
    for start in (
        lambda: playground.fork(limited.id, 1, Edit(model="openai:tiny", base_url=server.url)),
        lambda: playground.resume(unlimited.id, LIMIT),
        lambda: playground.start(crew),
    ):
        with pytest.raises(UsageError, match="price of openai:tiny is unknown"):
            start()
    assert len(playground.store.runs.find(Query(hidden=True))) == 2


def test_a_server_that_should_report_costs_and_does_not_stops_the_run(playground, server, replay):
    ended = playground.wait(playground.start(spec(server, "openrouter:tiny", limits=LIMIT)), 20)
    assert (ended.status, len(server.requests)) == ("stopped", 1) and "reported no cost" in ended.error
    assert replay(playground.store.trace(ended.id)).run.error == ended.error


@pytest.mark.parametrize("text", ["{", "[]", '{"openai:tiny": {"price": {"input": -1, "output": 1}}}'])
def test_a_file_of_prices_that_cannot_be_read_is_named(playground, server, home, text):
    (home / "models.json").write_text(text)
    with pytest.raises(UsageError, match=r"Cannot read .*models\.json"):
        playground.start(spec(server))
