"""What a fork changed is kept by runs made from it, and Compare neither hides nor miscounts it."""

from dataclasses import replace

import pytest

from playground import RunSpec
from playground.analysis.diff.steps import compare_settings
from playground.errors import ModelFault, UsageError
from playground.experiments import grid
from playground.results import measures, study_of_runs
from playground.service.edits import Edit, prompt_of, system_position
from playground.service.forks import settings_of
from playground.service.run_setup import new_run
from playground.service.specs import read_spec, with_defaults
from playground.service.what_if import what_if
from playground.ui.views.compare import compare_view
from playground.ui.views.debug import model_choices
from storage.experiments import Task, TaskSet
from storage.records import Usage
from storage.runs import Query
from tests.support import Script, in_turn, steps_of

SUMS = in_turn("Action: calculator[1+1]", "Action: calculator[2+2]", "Final Answer: 4")


class Priced(Script):
    async def reply(self, request, watch):
        return replace(await super().reply(request, watch), usage=Usage(90, 10, cost=0.25))


@pytest.fixture
def fork(playground):
    def fork(trace, step, **edit):
        id = playground.fork(trace.run.id, step, Edit(**edit), model=Priced(SUMS))
        return playground.store.trace(playground.wait(id, 60).id)

    return fork


@pytest.fixture
def again(playground):
    def again(trace, **changes):
        spec, model = read_spec(settings_of(playground.store, trace.run) | changes), Script(SUMS)
        made = playground.store.trace(playground.wait(playground.start(spec, model=model), 60).id)
        return made, [message.content for message in model.requests[0].messages]

    return again


def differing(*traces):
    return {
        name: values
        for name, values in compare_settings(traces, with_defaults).items()
        if values[0] != values[1]
    }


def test_an_edited_prompt_is_kept_through_new_runs_and_further_edits(run, fork, again, replay):
    parent = run(SUMS, "Add up.")
    edited = fork(parent, 3, prompt={0: "Be terse.", 1: "Add up, slowly."})
    rerun, sent = again(edited)
    assert sent == ["Be terse.", "Add up, slowly."]
    assert again(rerun, task="Another task.")[1] == ["Be terse.", "Another task."]
    assert replay(rerun).run.status == "finished"
    assert differing(parent, rerun) == {
        "edited_system_prompt": [None, "Be terse."],
        "edited_task": [None, "Add up, slowly."],
    }
    assert differing(edited, rerun) == {"forks": [["From step 3: prompt edited"], []]}
    for source in (edited, rerun):
        twice = fork(source, 5, prompt={system_position(source, 5): "Be kind."})
        assert again(twice)[1][0] == "Be kind."
    undone = fork(rerun, 1, prompt={0: parent.entries[0].message.content})
    assert "edited_system_prompt" not in differing(parent, undone)


@pytest.mark.parametrize(("step", "position"), [(1, 0), (3, 0), (5, 3)])
def test_what_if_sends_an_edited_message_from_the_step_of_its_edit(playground, run, fork, step, position):
    def prompts(trace):
        return [
            [entry.message.content for entry, sent in prompt_of(trace, call.detail) if sent]
            for call in steps_of(trace, "model")
        ]

    edited = fork(run(SUMS), step, prompt={position: "Be terse."})
    estimate = what_if(playground.store, edited, "full", None)
    assert prompts(estimate.trace) == prompts(edited)
    assert prompts(edited)[-1][position] == "Be terse."
    assert estimate.input_tokens == edited.run.input_tokens


def test_what_if_counts_an_edited_system_prompt_towards_the_budget(playground, run, fork):
    parent = run(SUMS)
    what_if(playground.store, parent, "window", 1500)
    with pytest.raises(UsageError, match="budget"):
        what_if(playground.store, fork(parent, 1, prompt={0: "Be terse. " * 1000}), "window", 1500)


def test_settings_that_would_lose_an_edited_prompt_are_refused(run, fork, again):
    edited = fork(run(SUMS), 1, prompt={0: "Be terse."})
    assert again(edited, memory="window", budget=900, temperature=1)[1][0] == "Be terse."
    for changes in ({"tools": ["calculator"]}, {"strategy": "function-calling", "options": {}}):
        with pytest.raises(UsageError, match="edited system prompt"):
            again(edited, **changes)


def test_results_keep_an_edited_prompt_apart_and_an_experiment_cannot_lose_it(playground, run, fork, again):
    store, parent = playground.store, run(SUMS)
    edited = fork(parent, 1, prompt={0: "Be terse."})
    study = study_of_runs(store, [trace.run.id for trace in (parent, edited, again(edited)[0])])
    assert [setting.label for setting in study.settings] == ["unedited prompt", "edited prompt"]
    assert [trial.cell.setting for trial in study.trials] == [0, 1, 1]

    base, tasks = settings_of(store, edited.run), TaskSet("One", (Task("1", {"task": "Add."}),))
    assert grid.design_of(store, grid.Grid(base=base, memory=("full", "window")), tasks).size == 2
    with pytest.raises(UsageError, match="edited system prompt"):
        grid.design_of(store, grid.Grid(base=base, strategy=("react", "function-calling")), tasks)


def test_a_setting_that_holds_from_one_step_differs_from_one_that_always_held(run, fork, again):
    late = fork(run(SUMS), 3, memory="window")
    assert differing(late, again(late)[0]) == {"forks": [["From step 3: Sliding window memory"], []]}
    stepped = replace(late, run=replace(late.run, spec=late.run.spec | {"step_mode": True}))
    assert differing(late, stepped) == {"step_mode": [False, True]}


def totals(*traces):
    return {row["name"]: (row["values"], row["changes"]) for row in compare_view(list(traces))["totals"]}


def test_a_reply_written_by_hand_saves_nothing_but_a_call_that_it_spares_does(run, fork):
    parent = run(Priced(SUMS))
    same_length = totals(parent, fork(parent, 3, output="Action: calculator[1+3]"))
    assert same_length["Cost"] == (["$0.50", "$0.50"], ["", ""])
    assert same_length["Tokens"] == (["200", "200"], ["", ""])
    assert totals(parent, fork(parent, 3, output="Final Answer: 4"))["Cost"][1] == ["", "-50%"]
    resampled = fork(fork(parent, 3, output="Final Answer: 4"), 3)
    assert totals(parent, resampled)["Cost"] == (["$0.75", "$0.75"], ["", ""])


def test_reused_steps_count_with_the_time_that_they_took(run, fork):
    def timed(trace, clock):
        steps = tuple(replace(step, started=1.0, ended=3.0) for step in trace.steps)
        return replace(trace, steps=steps, run=replace(trace.run, seconds=clock))

    parent = run(Priced(SUMS))
    assert totals(timed(parent, 10), timed(fork(parent, 5), 2))["Time"] == (["10.0 s", "10.0 s"], ["", ""])


def test_look_ups_reach_past_any_number_of_newer_runs(playground, run, fork):
    runs = playground.store.runs
    old, other = run(SUMS, "Rare.", model="openai:old").run, run(SUMS, "Rare.")
    forked = fork(playground.store.trace(old.id), 1).run
    last = run(SUMS, "Rare.").run
    with playground.store.db.transaction():
        for _ in range(250):
            runs.add(replace(new_run(RunSpec(task="Common.")), status="finished"))
    assert [runs.partner(id) for id in (other.run.id, forked.id)] == [last.id, old.id]
    assert len(runs.find(Query(task_of=old.id))) == 4
    assert "openai:old" in [choice["model"] for choice in model_choices(playground.store)]
    runs.delete(old.id)
    assert runs.partner(forked.id) == last.id


def test_a_run_is_resumed_once_and_then_points_to_its_last_resumption(playground, run):
    def down(request):
        raise ModelFault("The server is down.")

    def resume(id, script):
        return playground.wait(playground.resume(id, model=Script(script)), 60)

    first = run(down).run
    second = resume(first.id, down)
    with pytest.raises(UsageError, match=f"as run {second.id} .failed.. Resume that one"):
        resume(first.id, SUMS)
    third = resume(second.id, SUMS)
    with pytest.raises(UsageError, match=f"as run {third.id} .finished"):
        resume(first.id, SUMS)
    assert len(playground.store.runs.family(first.id)) == 3


def test_an_option_that_an_older_run_lacks_is_no_difference(run):
    new, changed = (
        run(lambda _: "Final Answer: 1", memory="window", options=one) for one in ({}, {"reflect": True})
    )
    old = replace(new, run=replace(new.run, spec=new.run.spec | {"options": {}, "memory_options": {}}))
    table = compare_settings([old, new, changed], with_defaults)
    assert {name for name, values in table.items() if values[0] != values[1]} == set()
    assert table["options.reflect"] == [False, False, True]
    assert measures.settings_of(old.run.spec) == measures.settings_of(new.run.spec)
