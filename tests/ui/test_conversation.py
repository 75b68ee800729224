import json

import pytest
from fastapi.testclient import TestClient

from playground.analysis.threads import RUN_STRIDE, ThreadPlayback, joined_thread, step_label
from playground.analysis.turns import turns_of
from playground.errors import UsageError
from playground.traces.import_file import import_file
from playground.ui.guard import Access
from playground.ui.report import ReportRequest, build_report
from playground.ui.server import build_api
from playground.ui.views.conversation import conversation_view
from playground.ui.views.panels import context_view
from playground.ui.views.playback import playback_view
from playground.ui.views.run import run_view
from storage.records import Message
from storage.runs import Query
from tests.analysis.test_turns import FOUND, LOOKS, agent, chat, user
from tests.support import Script, cast, plan
from tests.traces.support import llm_span, request_of, says
from tests.traces.thread_logs import TURNS, import_requests, import_traces
from tests.ui.test_report import data_of, views

CHAT = (user("Where is it?"), LOOKS, FOUND, agent("At A7."), user("Move it."), agent("Moved."), user("Bye."))


def test_the_chat_the_steps_and_present_hold_what_the_user_said():
    trace = chat(*CHAT)
    turns = conversation_view([trace])["turns"]
    assert [(turn["user"], [(line["kind"], line["text"]) for line in turn["lines"]]) for turn in turns] == [
        ("Where is it?", [("tool", "find()"), ("message", "At A7.")]),
        ("Move it.", [("message", "Moved.")]),
        ("Bye.", []),
    ]
    view = run_view(trace, None)
    assert view["conversation"] and [row["said"] for row in view["rows"]] == [
        "Where is it?",
        "",
        "",
        "Move it.",
        "",
    ]
    moments = playback_view(ThreadPlayback(trace))["moments"]
    assert [(one["turn"], one["scene"], one["quote"]) for one in moments if "turn" in one] == [
        (0, 0, "Where is it?"),
        (1, 3, "Move it."),
        (2, 5, "Bye."),
    ]
    assert not run_view(chat(*CHAT[:4]), None)["conversation"]


def test_the_plots_of_a_thread_show_what_a_later_trace_forgot(playground):
    store, system = playground.store, Message("system", "Take orders.")
    said = [Message("user", "No nuts."), says("Noted."), Message("user", "A cake."), says("Which?")]
    said += [Message("user", "Any."), says("Walnut.")]
    for turn in range(3):
        prompt = [system, *said[max(2 * turn - 2, 0) : 2 * turn + 1]]
        span = llm_span(turn + 1, prompt, said[2 * turn + 1], extra={"session.id": "s"}, trace=turn + 1)
        list(import_file(store, "spans.pb", request_of(span).SerializeToString()))
    first, second, third = store.runs.threads()["s"]
    view = run_view(store.trace(second), 500, store=store)
    assert view["conversation"] and view["thread"] == [first, second, third]
    assert "1 of 3 prompts were trimmed, first at step 3:1" in view["trimming"]
    assert list(view["budget"][0]["data"][0]["x"]) == ["1:1", 1, "3:1"]
    context = context_view(joined_thread(store, store.trace(second)))
    assert context["steps"] == [RUN_STRIDE + 1, 1, 3 * RUN_STRIDE + 1] and len(context["rows"]) == 6


@pytest.mark.parametrize("strategy", ["react", "plan-execute", "self-consistency"])
@pytest.mark.parametrize("index", [0, 1])
def test_an_edited_turn_forks_with_the_turns_before_it(playground, run, replay, strategy, index):
    def script(answer):
        return cast(
            planner=plan(A="Say it."),
            worker=f"Final Answer: {answer}",
            reasoner=f"Answer: {answer}",
            writer=answer,
        )

    source = run(script("12"), earlier=["One?", "Two?"], task="Three?", expected="12", strategy=strategy)
    fork = playground.wait(playground.edit_turn(source.run.id, index, "Other?", Script(script("13"))))
    trace = playground.store.trace(fork.id)
    turns = turns_of(trace)
    assert [(turn.user, turn.reply) for turn in turns] == [*[("One?", "12")] * index, ("Other?", "13")]
    assert [{step.reused for step in turn.steps} for turn in turns] == [*[{True}] * index, {False}]
    assert (fork.origin, fork.correct, fork.thread_id) == ("fork", None, fork.id)
    assert replay(trace).run.answer == "13"
    with pytest.raises(UsageError, match="no step in a turn 4"):
        playground.edit_turn(source.run.id, 3, "Other?")


def test_the_threads_command_lists_each_conversation(playground, cli):
    chats = [
        {"messages": [user(text), agent("Yes.")], "session_id": id, "created": 1700000000 + at}
        for text, id, at in (("B", "s", 2), ("A", "s", 1), ("C", None, 3))
    ]
    list(import_file(playground.store, "chats.json", json.dumps(chats).encode()))
    ids = {run.task: run.id for run in playground.store.runs.find(Query())}
    assert json.loads(cli("threads", "--json")[1]) == [
        {"id": ids["C"], "runs": [ids["C"]]},
        {"id": "s", "runs": [ids["A"], ids["B"]]},
    ]


@pytest.fixture
def get(playground):
    client = TestClient(build_api(playground, Access(), {}), base_url="http://127.0.0.1")
    return lambda route, **query: client.get(f"/inspector/{route}", params=query).raise_for_status().json()


def test_present_and_a_report_hold_the_whole_thread(playground, get):
    ids = import_traces(playground.store, "s")
    played = get("playback", id=ids[1])
    moments = played["moments"]
    assert [(one["turn"], one["quote"]) for one in moments if "turn" in one] == list(enumerate(TURNS))
    told = [step_label(one["steps"][0]) for one in moments if "steps" in one]
    assert told == ["1:1", 1, 2, 3, "3:1", "3:2", "3:3"]
    assert moments[-1]["totals"].startswith("5 model calls · 2 tool calls")
    assert "5 model calls" in played["ending"]["cost"] and "Sent." in str(played["ending"]["answer"])
    bars = [get("scene", id=ids[1], index=index)["budget"][0]["data"][0]["x"] for index in (1, 2, 8)]
    assert bars == [["1:1"], ["1:1", 1], ["1:1", 1, 3, "3:1", "3:3"]]

    report = build_report(playground.store, ReportRequest(runs=[ids[1]]))
    assert [view["thread"] for view in views(report, "run").values()] == [ids] * 3
    assert views(report, "playback")[ids[1]] == played
    assert [turn["user"] for turn in views(report, "conversation")[ids[2]]["turns"]] == TURNS
    assert TURNS[0] not in data_of(
        build_report(playground.store, ReportRequest(runs=[ids[1]], results_only=True))
    )


def test_an_open_run_changes_when_its_thread_grows(playground, get):
    (id,) = import_traces(playground.store, "s", turns=[1])
    revision = get("run", id=id)["revision"]
    assert get("run", id=id, revision=revision) == {}
    ids = import_traces(playground.store, "s", turns=[2])
    assert get("run", id=id, revision=revision)["thread"] == ids


def test_a_log_of_requests_shows_each_turn_once(playground, get):
    ids = import_requests(playground.store, "s")
    said = [[turn["user"] for turn in get("conversation", id=id)["turns"]] for id in ids]
    assert said == [TURNS[:count] for count in (1, 2, 2, 3, 3)]
    assert get("run", id=ids[-1])["thread"] == ids[-1:]
    lines = get("conversation", id=ids[-1])["turns"][1]["lines"]
    assert [(line["kind"], line["changes"]) for line in lines] == [("tool", True), ("message", False)]


def test_a_list_names_a_conversation_by_its_first_turn_and_its_last(run, cli):
    run(lambda _: "Final Answer: yes", "Thanks", earlier=["Renew Emma.", "And Dune."])
    assert "Renew Emma. … Thanks" in cli("runs")[1]
