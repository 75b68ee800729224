"""What makes each of the strategies that judge and try again that method."""

import itertools

import pytest

from playground import RunSpec
from playground.analysis.runs import workspace
from playground.errors import UsageError
from playground.strategies.lats import Node
from tests.support import (
    Script,
    calls,
    cast,
    graphs,
    in_turn,
    last_of,
    part_of,
    picture,
    results,
    script_file,
    steps_of,
    text_of,
)

CODING = "Write half(n).\nassert half(4) == 2\nassert half(5) == 2.5"


def test_a_lesson_from_the_real_tests_reaches_the_next_attempt(run):
    def coder(request):
        sign = "/" if "Keep the fraction." in last_of(request) else "//"
        return f"```python\ndef half(n):\n    return n {sign} 2\n```"

    model = Script(cast(coder=coder, teacher="Keep the fraction."))
    trace = run(model, CODING, strategy="reflexion")
    assert trace.run.answer == "def half(n):\n    return n / 2"
    assert last_of(model.requests[1]).endswith("Failed: assert half(5) == 2.5  # got 2")
    assert "return n // 2\nFailed: assert half(5)" in last_of(model.requests[2])
    assert {id: box.score or box.standing for id, box in picture(trace).items()} == {
        "try1": None,
        "verdict1": "1 of 2 tests",
        "lesson1": None,
        "try2": "chosen",
        "verdict2": "2 of 2 tests",
    }


def test_only_the_newest_lessons_are_shown_and_the_best_attempt_is_kept(run):
    n = itertools.count(1)
    model = Script(
        cast(
            reasoner=lambda _: f"Answer: {next(n)}",
            judge=lambda request: f"Score: {5 if last_of(request).endswith('2') else 1}",
            teacher=lambda request: f"Not {last_of(request).split()[0]}.",
        )
    )
    trace = run(model, strategy="reflexion", tools=[], options={"attempts": 4, "kept": 2})
    assert (
        last_of(model.requests[-2]) == "Lessons from your earlier attempts:\n- Not 2.\n- Not 3.\n\nThe task."
    )
    assert (trace.run.status, trace.run.answer, trace.run.had_key) == ("finished", "2", False)


@pytest.mark.parametrize("strategy", ["reflexion", "lats"])
def test_the_key_steers_only_when_switched_on_and_then_marks_the_run(run, replay, strategy):
    def script():
        worker = lambda request: f"Final Answer: {'Zanzibar' if 'Lessons' in text_of(request) else 'Arden'}"  # noqa: E731
        return Script(cast(worker=worker, judge="Score: 9", teacher="Try an island."))

    plain = run(script(), strategy=strategy, expected="zanzibar")
    assert (plain.run.answer, plain.run.had_key) == ("Arden", False)
    keyed = run(model := script(), strategy=strategy, expected="zanzibar", options={"answer_key": True})
    assert (keyed.run.answer, keyed.run.had_key) == ("Zanzibar", True)
    assert any("right, by the key" in step.name for step in steps_of(keyed, "note"))
    assert not any("zanzibar" in text_of(request).lower() for request in model.requests)
    assert (replay(keyed).run.diverged, replay(keyed).run.had_key) == (False, True)


def test_the_key_cannot_be_switched_on_without_one(playground):
    with pytest.raises(UsageError, match="expected answer"):
        playground.start(RunSpec(task="?", strategy="reflexion", options={"answer_key": True}))


def test_a_draft_is_revised_on_its_feedback_until_the_critic_is_content(run):
    model = Script(
        cast(
            writer=lambda request: (
                "Sorry, no ferry today." if "Apologise" in text_of(request) else "No ferry today."
            ),
            reviewer=lambda request: (
                "Fine.\nAPPROVED" if "Sorry" in text_of(request) else "Apologise.\nREVISE"
            ),
        )
    )
    trace = run(model, strategy="self-refine")
    assert (trace.run.answer, trace.run.model_calls) == ("Sorry, no ferry today.", 4)
    revised = picture(trace)["draft2"]
    assert (revised.score, revised.reason, revised.standing) == (
        "+2 −1 words",
        "−[No] +[Sorry, no]",
        "chosen",
    )


def test_refining_ends_when_the_rounds_run_out(run):
    script = cast(writer=lambda request: f"Draft of {len(request.messages)}", reviewer="Not approved.")
    trace = run(script, strategy="self-refine", options={"rounds": 2})
    assert (trace.run.model_calls, trace.steps[-1].name) == (5, "Out of rounds, so it keeps draft 3")


def test_uct_weighs_a_nodes_value_against_how_seldom_it_was_visited():
    root = Node("task", None, {}, visits=10, expanded=True)
    known, rare = (Node(id, None, {}, root, visits=n, value=v) for id, n, v in (("1", 8, 0.7), ("2", 2, 0.4)))
    root.children = [known, rare]
    # ln 10 = 2.3026; its eighth and its half have the roots 0.5365 and 1.0730.
    assert (known.uct(1), rare.uct(1)) == pytest.approx((1.2365, 1.4730), abs=1e-4)
    assert (root.select(1), root.select(0.5)) == (rare, known)
    rare.back_up(1)
    assert (rare.visits, rare.value, root.visits, known.visits) == (3, pytest.approx(0.6), 11, 8)


def test_lats_leaves_the_path_that_looked_best_learns_from_it_and_keeps_only_the_winners_files(run, replay):
    first = itertools.cycle(["bad", "good"])

    def worker(request):
        if not (read := results(request)):
            return f'Action: write_file["{next(first)}.txt", "x"]'
        return f"Final Answer: {'good' if 'good' in read[0] else 'bad'}"

    def judge(request):
        said = last_of(request)
        return (
            f"Score: {(10 if 'good' in said else 0) if 'Answer:' in said else (6 if 'good' in said else 8)}"
        )

    model = Script(cast(worker=worker, judge=judge, teacher="Avoid the bad file."))
    trace = run(model, strategy="lats", tools=["write_file"], options={"agreement": 0})
    assert (trace.run.answer, workspace(trace)[0]) == ("good", {"good.txt": "x"})
    # Node 1 falls from 0.8 to (0.8 + 0) / 2, so UCT turns to node 2, which rises to (0.6 + 1) / 2.
    earlier = {box.node.id: box.score for box in graphs(trace)[0].boxes}
    assert earlier == {"task": "0.00 · 2×", "1": "0.40 · 2×", "2": "0.60 · 1×", "1.1": "0.00 · 1×"}
    assert (picture(trace)["2"].score, picture(trace)["task"].score) == ("0.80 · 2×", "0.33 · 3×")
    told = [
        "Avoid the bad file." in text_of(request)
        for request in model.requests
        if part_of(request) == "worker"
    ]
    assert told == [False, False, False, True, True]
    assert workspace(replay(trace))[0] == {"good.txt": "x"}


def test_best_of_n_keeps_the_run_that_the_judge_likes_best_with_its_files(run):
    names = itertools.count(1)

    def worker(request):
        read = results(request)
        return f"Final Answer: {read[0][-6]}" if read else f'Action: write_file["{next(names)}.txt", "x"]'

    model = Script(
        cast(worker=worker, judge=lambda request: f"Score: {[0, 4, 9, 6][int(last_of(request)[-1])]}")
    )
    trace = run(model, strategy="best-of-n", tools=["write_file"])
    assert (trace.run.answer, workspace(trace)[0]) == ("2", {"2.txt": "x"})
    assert [picture(trace)[f"{id} verdict"].score for id in "123"] == ["4/10", "9/10", "6/10"]
    assert last_of(model.requests[-1]).count("write_file") == 1


@pytest.mark.parametrize("strategy", ["best-of-n", "reflexion", "lats", "competition"])
def test_the_best_answer_so_far_comes_with_its_files(run, replay, strategy):
    worker = in_turn('Action: write_file["out.txt", "x"]', "Final Answer: Written.")
    script, tools = cast(worker=worker, judge="Score: 1", ranker="", teacher="Again."), ["write_file"]
    options = {"entrants": "react, react"} if strategy == "competition" else {}
    most = {"reflexion": 3, "competition": 4}.get(strategy, 6)
    trace = run(script, strategy=strategy, tools=tools, options=options, limits={"model_calls": most})
    for ended in (trace, replay(trace)):
        assert (ended.run.status, ended.run.answer) == ("stopped", "Written.")
        assert workspace(ended)[0] == {"out.txt": "x"}


def test_a_strategy_inside_another_has_a_picture_of_its_own(run):
    script = cast(reasoner="1. Think.\nAnswer: 4", judge="Score: 8")
    trace = run(script, strategy="best-of-n", options={"strategy": "Chain_of_thought", "samples": 2})
    assert [len(graph.boxes) for graph in graphs(trace)] == [5, 3, 3]


def test_at_step_level_only_the_best_action_is_run(run, replay):
    first = itertools.cycle(["2 + 3", "2 * 3", "2 + 3"])

    def worker(request):
        return (
            f"Final Answer: {results(request)[0]}"
            if results(request)
            else f"Action: calculator[{next(first)}]"
        )

    script = cast(worker=worker, judge=lambda request: f"Score: {9 if '*' in last_of(request) else 2}")
    trace = run(script, strategy="best-of-n", options={"level": "steps"})
    assert (trace.run.answer, trace.run.tool_calls, trace.run.model_calls) == ("6", 1, 8)
    assert [box.standing for box in picture(trace).values()] == [None, "pruned", "chosen", "chosen"]
    assert not replay(trace).run.diverged


def test_models_compete_and_the_tasks_tests_decide(playground, replay, tmp_path):
    names = []
    for sign in ("//", "/"):
        (folder := tmp_path / str(len(sign))).mkdir()
        names.append(
            script_file(folder, ("", f"Answer:\n```python\ndef half(n):\n    return n {sign} 2\n```"))
        )
    options = {"entrants": f"chain-of-thought; chain-of-thought @ {names[1]}"}
    spec = RunSpec(task=CODING, strategy="competition", model=names[0], options=options)
    trace = playground.store.trace(playground.wait(playground.start(spec)).id)
    assert "n / 2" in trace.run.answer and list(trace.run.models) == names
    assert [picture(trace)[id].score for id in "01"] == ["1 of 2 tests", "2 of 2 tests"]
    assert not replay(trace).run.diverged


@pytest.mark.parametrize(
    ("entrants", "message"),
    [
        ("react", "2 to 26 entrants, not 1"),
        ("react, guessing", "no strategy named 'guessing'"),
        ("react, react@nowhere:x", "no model 'nowhere:x'"),
        ("react, script:/some/file", "is a script"),
    ],
)
def test_a_bad_entrant_is_refused_by_name(playground, entrants, message):
    with pytest.raises(UsageError, match=message):
        playground.start(RunSpec(task="?", strategy="competition", options={"entrants": entrants}))


@pytest.mark.parametrize("strategy", ["react", "function-calling"])
@pytest.mark.parametrize("inputs", [["1 + 1"], ["1 / 0", "2 / 0", "3 / 0"]], ids=["repeats", "errors"])
def test_an_agent_that_is_stuck_reconsiders_once_and_goes_another_way(run, strategy, inputs):
    def worker(request):
        if "Just answer." in last_of(request):
            return "Final Answer: 2"
        moves = (
            calls(("calculator", {"expression": e})) if request.tools else f"Action: calculator[{e}]"
            for e in inputs
        )
        return in_turn(*moves)(request)

    script = cast(worker=worker, teacher="Just answer.")
    assert run(script, strategy=strategy).run.status == "stopped"
    trace = run(script, strategy=strategy, options={"reflect": True})
    assert trace.run.status == "finished"
    assert [step.name for step in steps_of(trace, "model")] == ["agent", "agent", "reflection", "agent"]
