"""Teams and the coordinator: how they work, and their roles as data."""

import json

import pytest

from playground import RunSpec
from playground.analysis.runs import workspace
from playground.errors import UsageError
from playground.service import teams
from playground.strategies.common.roles import presets
from tests.support import (
    Script,
    cast,
    last_of,
    part_of,
    picture,
    plan,
    results,
    script_file,
    steps_of,
    task_of,
    text_of,
)

CHATDEV = "Planner, coder, reviewer, tester"
VERSIONS = [
    "def half(n): return 2  # v1",
    "def half(n): return n // 2  # v2",
    "def half(n): return n / 2  # v3",
]


def developers():
    versions = iter(VERSIONS)
    return Script(
        cast(
            writer="Divide by two.",
            coder=lambda _: f"```python\n{next(versions)}\n```",
            reviewer=lambda request: "It ignores n.\nREVISE" if "v1" in last_of(request) else "APPROVED",
            tester="assert half(4) == 2\nassert half(5) == 2.5",
        )
    )


def test_a_rejection_and_a_failed_test_each_reach_the_coder_and_the_plan_is_written_once(run, replay):
    trace = run(model := developers(), "Write half(n).", strategy="team", options={"team": CHATDEV})
    assert (trace.run.status, trace.run.answer) == ("finished", VERSIONS[2])
    assert trace.steps[-1].name == "The tests passed in round 3"
    assert [(box.row[-1], box.lane, box.score) for box in picture(trace).values() if box.lane] == [
        ("1", "Planner", ""),
        ("1", "Coder", ""),
        ("1", "Reviewer", "rejects"),
        ("2", "Coder", ""),
        ("2", "Reviewer", "approves"),
        ("2", "Tester", "tests fail"),
        ("3", "Coder", ""),
        ("3", "Reviewer", "approves"),
        ("3", "Tester", "tests pass"),
    ]
    planned, rejected, failed = (
        last_of(request) for request in model.requests if part_of(request) == "coder"
    )
    assert "Divide by two." in planned and "It ignores n." in rejected
    assert "assert half(5) == 2.5  # got 2" in failed and "Approved" not in failed
    assert [step.name for step in steps_of(trace, "tool")] == ["python", "python"]
    assert not replay(trace).run.diverged


def test_with_a_limit_of_two_rounds_the_team_gives_up_and_its_last_code_is_kept(run, replay):
    trace = run(developers(), "Write half(n).", strategy="team", options={"team": CHATDEV, "rounds": 2})
    for ended in (trace.run, replay(trace).run):
        assert (ended.status, ended.error) == ("stopped", "The team gave up at its limit of 2 rounds.")
        assert (ended.answer, ended.provisional) == (VERSIONS[1], True)


def test_a_software_company_files_each_roles_document_and_prefers_the_tasks_tests(run):
    model = developers()
    trace = run(
        model, "Write half(n).\nassert half(6) == 3", strategy="team", options={"team": "software-company"}
    )
    assert workspace(trace)[0] == {
        "design.md": "Divide by two.",
        "requirements.md": "Divide by two.",
        "solution.py": VERSIONS[1],
        "tests.py": "assert half(6) == 3",
    }
    assert "tester" not in map(part_of, model.requests)


def test_the_writer_has_no_tools_and_reads_only_what_the_researcher_hands_over(run):
    def worker(request):
        return "Final Answer: It is Marrow." if results(request) else "Action: search[mayor of Arden]"

    model = Script(cast(worker=worker, writer="Marrow is the mayor."))
    trace = run(model, strategy="team")
    assert trace.run.answer == "Marrow is the mayor."
    assert "Researcher:\nIt is Marrow." in text_of(model.requests[-1]) and "search[" not in text_of(
        model.requests[-1]
    )


@pytest.mark.parametrize(
    ("team", "speakers"),
    [
        ("Group chat", ["Researcher", "Writer", "Critic", "Researcher", "Writer", "Critic"]),
        ("Group chat with a manager", ["Writer", "Critic", "Writer", "Critic"]),
    ],
)
def test_a_group_chat_goes_by_turns_or_by_choice_until_approval(run, team, speakers):
    verdicts = iter(["Too short. REVISE", "APPROVED"])
    script = cast(
        worker="Final Answer: A fact.",
        writer=lambda request: "Longer." if "Too short" in last_of(request) else "Short.",
        reviewer=lambda _: next(verdicts),
        picker=lambda request: "The critic." if "(Critic)" in last_of(request) else "Writer",
    )
    trace = run(script, strategy="team", options={"team": team})
    assert [box.lane for box in picture(trace).values() if box.lane] == speakers
    assert (trace.run.answer, trace.steps[-1].name) == ("Longer.", "Approved in round 2")


def test_a_role_has_its_own_model_tools_and_memory(playground, replay, tmp_path):
    (other := tmp_path / "other").mkdir()
    own = script_file(tmp_path, ("", "From the run's model."))
    guest = script_file(other, ("Observation", "Final Answer: 4"), ("", "Action: calculator[2 + 2]"))
    roles = [
        {"name": "Clerk", "duty": "plan", "model": guest, "tools": "Calculator", "memory": "Paging"},
        {"name": "Writer", "needs": "clerk"},
    ]
    spec = RunSpec(
        task="?", model=own, tools=[], strategy="team", options={"team": {"name": "Two", "roles": roles}}
    )
    trace = playground.store.trace(playground.wait(playground.start(spec)).id)
    assert [box.result for box in picture(trace).values() if box.lane] == ["4", "From the run's model."]
    assert ["core_add" in e.message.content for e in trace.entries if e.part == "system"] == [True, False]
    assert not replay(trace).run.diverged


def test_the_coordinator_gives_each_subtask_to_a_specialist_with_its_own_tools(run):
    def worker(request):
        return f"Final Answer: {task_of(request)[-1] if 'search[' in text_of(request) else task_of(request)}"

    model = Script(
        cast(
            planner=plan(A="Find 3", B="Find 4", C="Add #A and #B"),
            picker=lambda request: "Mathematician" if "Add" in task_of(request) else "researcher",
            worker=worker,
            writer=last_of,
        )
    )
    trace = run(model, strategy="coordinator", tools=["search"])
    assert [(box.title[0], box.lane, box.result) for box in picture(trace).values()][:3] == [
        ("A", "Researcher", "3"),
        ("B", "Researcher", "4"),
        ("C", "Mathematician", "Add 3 and 4"),
    ]
    assert "Calculates with given numbers. (Mathematician)" in last_of(model.requests[1])
    assert (
        "calculator[" in text_of(model.requests[-2]) and "C. Add #A and #B → Add 3 and 4" in trace.run.answer
    )


@pytest.mark.parametrize("result", ["NEW FACT: The bridge is gone.", "FAILED: The bridge is gone."])
def test_the_coordinator_plans_again_on_a_new_fact_or_a_failure(run, result):
    plans = iter([plan(A="Find the bridge", B=("Cross it", "A")), plan(C="Take the ferry")])
    model = Script(
        cast(
            planner=lambda _: next(plans),
            picker="Writer",
            worker=lambda request: f"Final Answer: {result if 'bridge' in task_of(request) else 'Across.'}",
            writer="Done.",
        )
    )
    trace = run(model, strategy="coordinator")
    assert "The bridge is gone." in last_of([r for r in model.requests if part_of(r) == "planner"][1])
    assert (picture(trace)["0 B"].status, picture(trace)["1 C"].result) == ("skipped", "Across.")


def role(name="A", **more):
    return {"name": name, **more}


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ([role(tools=["telepathy"])], "no tool named 'telepathy'"),
        ([role(memory="total")], "no memory named 'total'"),
        ([role(model="gpt")], "no model 'gpt'"),
        ([role(needs=["Boss"])], "A needs 'Boss', which is no role"),
        ([role(needs=["B"]), role("B", needs=["A"])], "cycle: A → B → A"),
        ([role(), role("a")], "Two roles are named"),
        ([role(duty="review")], "could give no answer"),
        ([role(), role("T", duty="test")], "T would have nothing to test"),
        ([role(), role(" ")], "Every role needs a name"),
        ([role(document="../x")], "document"),
        ([role(colour="red")], "colour"),
    ],
)
def test_a_bad_team_is_refused_by_name_in_a_file_and_in_a_run(playground, roles, message):
    team = {"name": "Bad", "roles": roles}
    with pytest.raises(UsageError, match=f"bad.json: .*{message}"):
        teams.read_file("bad.json", json.dumps(team).encode())
    with pytest.raises(UsageError, match=message):
        playground.start(RunSpec(task="?", strategy="team", options={"team": team}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_preset_comes_back_whole_from_its_file(encoding):
    for team in presets().values():
        assert teams.read_file("t.json", team.model_dump_json(indent=2).encode(encoding)) == team


def test_a_run_keeps_the_team_that_it_ran_with_and_no_save_overwrites_another_team(playground, run, replay):
    store, mine = playground.store, teams.read_team({"name": "Mine", "roles": [role(tools=[])]})
    teams.save(store, mine)
    trace = run(lambda _: "Hello.", strategy="team", options={"team": "mine"})
    for name in ("MINE", "Specialists"):
        with pytest.raises(UsageError, match="already a team"):
            teams.save(store, mine.model_copy(update={"name": name}))
    store.teams.delete("Mine")
    assert (replay(trace).run.answer, trace.run.spec["options"]["team"]["name"]) == ("Hello.", "Mine")
    with pytest.raises(UsageError, match="no team named 'mine'"):
        run(lambda _: "", strategy="team", options={"team": "mine"})


def test_a_renamed_team_is_one_team_and_saved_settings_follow_it(playground):
    store, mine = playground.store, teams.read_team({"name": "Mine", "roles": [role(tools=[])]})
    teams.save(store, mine)
    store.saved.put("Ours", {"strategy": "team", "options": {"team": "Mine"}})
    store.saved.put("Theirs", {"strategy": "team", "options": {"team": "Specialists"}})
    teams.save(store, mine.model_copy(update={"name": "Desk"}), replacing="Mine")
    teams.save(store, mine.model_copy(update={"name": "From a preset"}), replacing="Specialists")
    assert store.teams.names() == ["Desk", "From a preset"]
    assert [store.saved.get(name)["options"]["team"] for name in ("Ours", "Theirs")] == [
        "Desk",
        "Specialists",
    ]


def test_the_command_line_takes_a_teams_file_and_a_file_for_the_workspace(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "solo.json").write_text(json.dumps({"roles": [role("Poet", tools=[], document="poem.txt")]}))
    (tmp_path / "theme.txt").write_text("Tides")
    flags = ["--strategy", "team", "--team", "solo.json", "--file", "theme.txt", "--json"]
    model = script_file(tmp_path, ("", "A line."))
    status, out, _ = cli("run", "Rhyme.", "--model", model, *flags)
    assert status == 0 and json.loads(out)["files"] == {"poem.txt": "A line.", "theme.txt": "Tides"}
