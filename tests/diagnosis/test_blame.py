import random

import pytest
from fastapi.testclient import TestClient

from playground import add_tool
from playground.analysis.statistics import Tally, difference_interval
from playground.diagnosis import blame
from playground.diagnosis.findings import findings, give_answer
from playground.diagnosis.reruns import Outcomes
from playground.errors import ModelFault, UsageError
from playground.ui.guard import Access
from playground.ui.server import build_api
from playground.ui.views.debug import blame_view
from storage.runs import Query
from tests.loopback import Loopback
from tests.support import Script, in_turn, is_planner, plan, results, task_of, until

TURNS = 6


def slipping(at, chance=0.3, at_zero=True):
    """Passes a word on from turn to turn, and at one of them may spoil it."""

    def script(request):
        read, sampling = results(request), request.sampling
        word = read[-1].split()[0] if read else "good"
        if len(read) == at and (
            random.Random(sampling.seed).random() < chance if sampling.temperature else at_zero
        ):
            word = "spoilt"
        return f"Action: echo[{word} {len(read)}]" if len(read) < TURNS else f"Final Answer: {word}"

    return script


@pytest.fixture(autouse=True)
def echo():
    @add_tool
    def echo(text: str) -> str:
        """Says it back."""
        return text


@pytest.fixture
def blamed(playground):
    def blamed(trace, script, repeats=blame.REPEATS):
        list(blame.search(playground, trace, repeats, model=Script(script)))
        return blame.blame(trace, blame.scored(playground.store, trace.run.id), repeats)

    return blamed


@pytest.mark.slow
@pytest.mark.parametrize("at", [0, 2, 5, TURNS])
def test_blame_finds_the_step_at_which_the_model_slips(playground, run, blamed, at):
    trace = run(slipping(at), tools=["echo"], expected="good")
    found = blamed(trace, slipping(at))
    assert found.step == 2 * at + 1
    assert "falls by" in found.message and "95% interval" in found.message
    assert len(found.points) < len(trace.steps) * 0.6
    reruns_made = playground.store.runs.count(Query(hidden=True)) - 1
    assert f"Up to {blame.max_batches(13) * 6} reruns" in blame.forecast(trace, 6)
    assert reruns_made <= blame.max_batches(13) * 6
    assert blamed(trace, None) == found, "a search that has ended makes no more calls"
    assert playground.store.runs.count(Query()) == 1
    playground.store.runs.delete(trace.run.id)
    assert playground.store.runs.count(Query(hidden=True)) == 0


@pytest.mark.slow
def test_in_a_right_run_the_lucky_step_gets_the_credit(run, blamed):
    script = slipping(3, chance=0.7, at_zero=False)
    found = blamed(run(script, tools=["echo"], expected="good"), script)
    assert found.step == 7 and "credit" in found.message
    assert sum(credit.change for credit in found.credits) == pytest.approx(
        1 - found.points[0].right / found.points[0].runs
    )


def test_the_slip_is_found_in_a_parallel_branch(run, blamed):
    def script(request):
        if is_planner(request):
            return plan(A="a", B="b", C=("#A #B", "A", "B"))
        task, sampling = task_of(request), request.sampling
        if task == "b" and (not sampling.temperature or random.Random(sampling.seed).random() < 0.2):
            return "Final Answer: spoilt"
        return f"Final Answer: {'spoilt' if 'spoilt' in task else 'good'}"

    trace = run(script, strategy="plan-execute", expected="good")
    slip = next(step for step in trace.steps if step.kind == "model" and "spoilt" in step.output.content)
    assert blamed(trace, script).step == slip.number


def test_a_model_that_always_fails_gives_too_little_to_go_on(run, blamed):
    found = blamed(run(slipping(2, 1), tools=["echo"], expected="good"), slipping(2, 1))
    assert found.step is None and "too thin" in found.message


def test_blame_needs_a_right_answer_which_may_come_afterwards(playground, run):
    trace = run(slipping(2), tools=["echo"])
    with pytest.raises(UsageError, match="right answer"):
        blame.check(trace, 6)
    give_answer(playground.store, trace.run.id, "good")
    blame.check(playground.store.trace(trace.run.id), 6)


@pytest.mark.parametrize(("slips", "expected"), [(False, "good"), (True, "good"), (True, None)])
def test_blame_refuses_a_mark_that_its_reruns_would_not_be_judged_by(playground, run, slips, expected):
    id = run(slipping(2, at_zero=slips), tools=["echo"], expected=expected).run.id
    playground.store.runs.update(id, mark=slips)
    with pytest.raises(UsageError, match="cannot be judged by a mark"):
        blame.check(playground.store.trace(id), 6)
    if expected:
        playground.store.runs.update(id, mark=not slips)
        blame.check(playground.store.trace(id), 6)


def test_no_finding_says_that_a_run_marked_wrong_missed_the_answer_that_it_gave(playground, run):
    script = in_turn("Action: calculator[12*34]", "Final Answer: 408")
    id = run(script, "What is 12 times 34?", expected="408").run.id
    playground.store.runs.update(id, mark=False)
    (finding,) = findings(playground.store, playground.store.runs.get(id))
    assert finding.message.startswith("The wrong answer comes from") and "expected" not in finding.message


def test_no_step_is_blamed_for_an_outage(run):
    def down(request):
        raise ModelFault("The server is down.")

    with pytest.raises(UsageError, match="the agent did not end"):
        blame.check(run(down, expected="good"), 6)


@pytest.mark.slow
def test_an_interim_result_never_looks_final(playground, run, monkeypatch):
    store, trace = playground.store, run(slipping(2), tools=["echo"], expected="good")
    batches = blame.search(playground, trace, 6, model=Script(slipping(2)))
    next(batches), next(batches)
    assert "has not ended" in blame_view(store, trace, 6, None)["error"]

    search, interim = blame.Search(playground, trace, 6), blame.scored(store, trace.run.id)
    list(batches)

    def read_just_before_the_end(*_):
        search.activity = None
        return interim

    with monkeypatch.context() as patch:
        patch.setattr(blame, "scored", read_just_before_the_end)
        assert blame_view(store, trace, 6, search)["activity"]
    final = blame_view(store, trace, 6, search)
    assert (final["step"], final["activity"], final["error"]) == (5, None, None)


def test_a_provider_s_fault_ends_the_search_and_is_no_wrong_answer(playground, run, blamed):
    def down(request):
        raise ModelFault("The server is down.")

    trace = run(slipping(2), tools=["echo"], expected="good")
    with pytest.raises(blame.Unjudged, match="The server is down"):
        blamed(trace, down)
    assert blame.scored(playground.store, trace.run.id) == []


def test_no_rerun_makes_an_irreversible_call(playground, run, blamed):
    made = []

    def echo(text: str) -> str:
        """Says it back."""
        made.append(text)
        return text

    add_tool(echo, irreversible=True)
    playground._approvals = "allow"
    trace = run(slipping(TURNS), tools=["echo"], expected="good")
    assert blamed(trace, slipping(TURNS)).step == trace.steps[-1].number
    assert len(made) == TURNS


def test_the_search_finds_most_falls_among_a_hundred_steps():
    draw, hits = random.Random(1), 0
    for _ in range(200):
        fall, tallies = draw.randrange(100), {}
        while (point := blame.next_point(tallies, 100, 6)) is not None:
            right = sum(draw.random() < 0.7 for _ in range(6)) if point <= fall else 0
            tallies[point] = tallies.get(point, Tally()) + Tally(right, 6)
        hits += blame.split(tallies, 100, 6) == (fall, fall + 1)
    assert hits >= 180


def test_intervals_agree_with_newcombe_s_published_examples():
    assert Tally(81, 263).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert difference_interval(Tally(48, 80), Tally(56, 70)) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_the_page_asks_for_a_key_and_the_reruns_send_it(playground, run):
    client = TestClient(build_api(playground, Access(), {}))
    with Loopback(lambda _: "Final Answer: 1") as server:
        run_id = run(lambda _: "Final Answer: 1", expected="2", model="openai:m", base_url=server.url).run.id

        def view():
            return client.get("/inspector/diagnosis", params={"id": run_id, "repeats": 2}).json()["blame"]

        assert view()["remote"]
        client.post(f"/inspector/blame?id={run_id}&repeats=2", json={"key": "typed-for-blame"})
        until(lambda: not view()["activity"])
    assert {request.headers.get("authorization") for request in server.requests} == {"Bearer typed-for-blame"}


def test_reruns_without_a_verdict_give_no_share():
    assert [str(Outcomes(0, 0, count, None, ())) for count in (0, 3)] == ["none was judged", "3 unclear"]
