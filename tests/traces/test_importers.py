import copy
import gzip
import json
import random
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from playground.analysis.contents import rebuild_request
from playground.errors import UsageError
from playground.service.run_json import trace_document
from playground.traces import limits
from playground.traces.import_file import FORMATS, Imported, import_file
from playground.traces.originals import load_originals
from playground.traces.otlp import wire
from storage.runs import Query
from tests.support import steps_of
from tests.traces.files import (
    ANSWER,
    ANTHROPIC,
    ATIF,
    CHAT,
    FILES,
    HEADER,
    INSPECT,
    LANGFUSE,
    LANGSMITH,
    OBSERVATIONS,
    OPENAI,
    REPLY,
    SAMPLE,
    TASK,
    USER,
    asking,
    encoded,
    lines,
    observation,
    result,
    said,
    smith,
    take,
    traces,
    zipfile,
    zipped,
)


@pytest.fixture
def store(playground):
    return playground.store


def prompts(trace):
    def sent(detail):
        entries = [entry for entry in trace.entries if entry.conversation == detail.conversation]
        return [message.content for message in rebuild_request(detail, entries, ()).messages]

    return [sent(step.detail) for step in steps_of(trace, "model")]


def otlp(span_id, parent=""):
    span = {"traceId": "ab" * 16, "spanId": span_id * 8, "parentSpanId": parent * 8, "name": "work"}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["otlp", "openai", "anthropic", "atif", "inspect", "langfuse"])
def test_public_files_give_their_figures_once(store, public_data, folder):
    expected = json.loads((public_data / "traces" / "expected.json").read_text())
    names = [name for name in expected if name.startswith(folder)]
    assert names
    for name in names:
        data = (public_data / "traces" / name).read_bytes()
        runs = [store.runs.read(run_id) for run_id in take(store, data).stored]
        wanted = {key: value for key, value in expected[name].items() if value is not None}
        found = {key: len(runs) if key == "runs" else sum(getattr(r, key) for r in runs) for key in wanted}
        assert found == wanted, name
        assert take(store, data) == Imported((), len(runs))
        if "airline" in name:
            assert sum(run.correct is False for run in runs) == 116


@pytest.mark.parametrize("label", FILES)
def test_every_format_gives_the_same_run(store, label):
    (trace,) = traces(store, FILES[label])
    run, (tool,) = trace.run, steps_of(trace, "tool")
    assert (run.source, run.task, run.answer, run.model, run.status) == (label, TASK, ANSWER, "m", "finished")
    assert (tool.name, json.loads(tool.detail.arguments), tool.output.content) == ("add", {"a": 2}, "5")
    assert [sent[-3:] for sent in prompts(trace)][1:] == [[TASK, "", "5"]]
    assert [tool.schema.name for tool in run.tools] == ["add"]
    if label.endswith("messages"):
        assert run.estimated
        assert {step.started for step in trace.steps} == {None}
    else:
        assert (run.input_tokens, run.output_tokens, run.estimated) == (30, 5, False)


@pytest.mark.parametrize("label", FILES)
def test_a_run_is_known_again_however_its_file_is_spelt(store, label):
    document = FILES[label]
    take(store, document)
    text = json.dumps(document, indent=3, sort_keys=True, ensure_ascii=False).replace("\n", "\r\n")
    for data in (
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
        gzip.compress(text.encode()),
        zipped({"a/b.txt": document, "__MACOSX/a/._b.txt": b"\0\5"}),
        lines(document if isinstance(document, list) else [document]),
    ):
        assert take(store, data, "other.bin") == Imported((), 1)


def test_every_source_says_how_to_get_its_file():
    assert set(FILES) < {source.label for source in FORMATS}
    assert all(source.how and "\n" not in source.how for source in FORMATS)


@pytest.mark.parametrize(
    "document",
    [
        CHAT,
        lines(CHAT),
        [CHAT],
        {"history": CHAT},
        {"messages": CHAT[:3], "response": {"choices": [{"message": REPLY}]}},
        {"request": {"body": {"messages": CHAT}}, "response": {"body": {"choices": [{"message": REPLY}]}}},
    ],
)
def test_a_chat_is_found_wherever_it_is_held(store, document):
    (trace,) = traces(store, document)
    assert (trace.run.model_calls, trace.run.tool_calls, trace.run.answer) == (2, 1, ANSWER)


def test_a_response_gives_its_tokens_and_whether_it_was_cut_off(store):
    usage = {
        "input_tokens": 3,
        "cache_read_input_tokens": 90,
        "cache_creation_input_tokens": 7,
        "output_tokens": 5,
    }
    response = REPLY | {"usage": usage, "stop_reason": "max_tokens"}
    (trace,) = traces(store, {"request": {"system": "Hi", "messages": [USER]}, "response": response})
    (call,) = trace.steps
    assert (call.usage.input_tokens, call.usage.cached_tokens, call.detail.cut_off) == (100, 90, True)


def test_trials_that_said_the_same_stay_apart_with_their_verdicts(store):
    trials = [
        {"task_id": 0, "trial": i, "reward": reward, "traj": CHAT} for i, reward in enumerate([1.0, 0, 0.5])
    ]
    crashed = {"task_id": 0, "trial": 3, "reward": 0, "traj": [], "info": {"error": "Rate limit"}}
    found = traces(store, [*trials, crashed, trials[0]])
    assert [(one.run.name, one.run.correct, one.run.error) for one in found] == [
        ("Task 0, trial 0", True, None),
        ("Task 0, trial 1", False, None),
        ("Task 0, trial 2", None, None),
        ("Task 0, trial 3", False, "Rate limit"),
    ]
    assert json.loads(load_originals(store, found[2].run.id)["1"])["record"]["reward"] == 0.5


def test_repeated_ids_pair_with_the_nearest_open_call(store):
    chat = [
        USER,
        asking("x"),
        asking("x", "x"),
        result("x", "a"),
        result("x", "b"),
        asking("x"),
        result("x", "c"),
    ]
    (trace,) = traces(store, chat)
    assert [step.output and step.output.content for step in steps_of(trace, "tool")] == [None, "a", "b", "c"]


def test_demonstrations_are_no_calls_and_the_last_words_are_kept(store):
    demo = [{"role": role, "content": "Like so", "is_demo": True} for role in ("user", "assistant")]
    (trace,) = traces(store, [*demo, USER, REPLY, {"role": "user", "content": "Wrong!"}])
    assert [(step.kind, step.output.content) for step in trace.steps] == [
        ("model", ANSWER),
        ("span", "Wrong!"),
    ]
    assert (trace.run.task, trace.run.answer) == (TASK, ANSWER)


def test_a_request_with_no_reply_has_no_call_and_no_answer(store):
    (trace,) = traces(store, [{"role": "system", "content": "Rules"}, USER])
    assert (trace.run.task, trace.run.model_calls, bool(trace.run.answer)) == (TASK, 0, False)


def test_anthropics_error_results_fail_their_step(store):
    document = copy.deepcopy(ANTHROPIC)
    document["messages"][2]["content"][0] |= {"is_error": True, "content": "Overflow"}
    (trace,) = traces(store, document)
    assert ([step.error for step in trace.steps], trace.run.status) == ([None, "Overflow", None], "finished")


def test_anthropics_own_tools_run_inside_one_reply(store):
    hit = {"type": "web_search_result", "title": "Five", "url": "u", "encrypted_content": "xx"}
    blocks = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "2+3"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [hit]},
        {"type": "text", "text": ANSWER},
    ]
    (trace,) = traces(store, [USER, {"role": "assistant", "content": blocks}])
    assert [step.output.content for step in trace.steps] == [ANSWER, "Five (u)"]
    assert trace.run.answer == ANSWER


def test_atif_counts_neither_copied_steps_nor_the_agents_own_code_as_calls(store):
    user, acting, last = ATIF["steps"]
    steps = [user, last | {"is_copied_context": True}, acting | {"llm_call_count": 0}, last]
    (trace,) = traces(store, ATIF | {"steps": steps})
    assert (trace.run.model_calls, trace.run.tool_calls, trace.run.input_tokens) == (1, 1, 20)


def test_atif_replaces_the_history_at_a_boundary(store):
    boundary = {
        "source": "system",
        "message": "Compacted",
        "observation": {"results": [{"content": "Summary: it came to 5."}]},
        "extra": {"context_management": {"type": "compaction", "boundary": "replace"}},
    }
    (trace,) = traces(store, ATIF | {"steps": [*ATIF["steps"][:2], boundary, ATIF["steps"][2]]})
    assert prompts(trace) == [[TASK], ["Summary: it came to 5."]]


def test_atif_nests_a_subagent_under_the_call_that_started_it(store):
    document = copy.deepcopy(ATIF)
    document["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "sub"}]
    document["subagent_trajectories"] = [ATIF | {"trajectory_id": "sub", "agent": {"name": "helper"}}]
    (trace,) = traces(store, document)
    steps = {step.id: step for step in trace.steps}
    assert [steps[step.parent_id].name for step in trace.steps if step.name == "helper"] == ["add"]
    assert [step.detail.agent for step in steps_of(trace, "model")] == ["adder", "helper", "helper", "adder"]


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
@pytest.mark.parametrize("header", ["header.json", "_journal/start.json"])
def test_an_eval_archive_gives_a_run_for_each_sample_and_epoch(store, method, header):
    again = SAMPLE | {
        "epoch": 2,
        "scores": {"match": {"value": "I"}},
        "limit": {"type": "message", "limit": 4},
    }
    members = {header: HEADER, "samples/1_epoch_2.json": again, "samples/1_epoch_1.json": SAMPLE}
    runs = [trace.run for trace in traces(store, zipped({"logs/a.eval": zipped(members, method)}))]
    assert [
        (run.correct, " or ".join([run.spec["expected"], *run.spec["also_accepted"]]), run.error)
        for run in runs
    ] == [
        (True, "5 or five", None),
        (False, "5 or five", "It reached its message limit of 4."),
    ]
    assert take(store, INSPECT) == Imported((), 1)


def test_a_grader_in_inspect_is_an_agent_apart_and_gives_no_answer(store):
    grade = {"choices": [{"message": {"role": "assistant", "content": "GRADE: C"}}]}
    grading = [
        {"event": "step", "action": "begin", "type": "scorer", "name": "qa"},
        {
            "event": "model",
            "model": "judge",
            "input": [{"role": "user", "content": "Grade"}],
            "output": grade,
        },
        {"event": "step", "action": "end", "type": "scorer", "name": "qa"},
    ]
    (trace,) = traces(store, HEADER | {"samples": [SAMPLE | {"events": SAMPLE["events"] + grading}]})
    assert (steps_of(trace, "model")[-1].detail.agent, trace.run.answer) == ("scorer qa", ANSWER)


def test_an_inspect_sample_with_no_events_is_read_from_its_messages(store):
    (trace,) = traces(store, HEADER | {"samples": [SAMPLE | {"events": [], "messages": CHAT}]})
    assert (trace.run.model_calls, trace.run.tool_calls) == (2, 1)


def test_langfuse_gives_one_run_from_the_page_and_from_the_api(store):
    take(store, LANGFUSE)
    for document in (LANGFUSE["trace"], {"data": OBSERVATIONS, "meta": {}}, lines(OBSERVATIONS)):
        assert take(store, document) == Imported((), 1)


def test_langfuse_marks_a_call_with_no_text_and_takes_no_score_for_a_verdict(store):
    trace = {"id": "t", "scores": [{"name": "hallucination", "value": 1}]}
    (found,) = traces(
        store, {"trace": trace, "observations": [observation("a", "GENERATION", 1, None, None)]}
    )
    assert [flag.kind for flag in found.steps[0].flags] == ["incomplete"]
    assert (found.run.correct, found.run.score_note) == (None, "Langfuse gives hallucination 1.")


def test_langfuse_undoes_what_its_langchain_handler_does_to_a_prompt(store):
    prompt = [*CHAT[:2], {"role": "add", "content": "5"}, {"role": "tool", "content": OPENAI["tools"][0]}]
    (trace,) = traces(store, [observation("a", "GENERATION", 1, prompt, REPLY)])
    assert [message.role for message in said(trace)] == ["user", "assistant", "tool", "assistant"]
    assert [tool.schema.name for tool in trace.run.tools] == ["add"]


def test_langsmith_runs_may_be_nested_and_of_several_traces(store):
    *children, top = LANGSMITH
    failed = smith("lone", "llm", 9, {"prompts": ["Hi"]}, None, None, error="Timeout")
    scored = top | {"child_runs": children, "feedback_stats": {"correctness": {"n": 1, "avg": 1.0}}}
    one, other = traces(store, {"runs": [scored, failed]})
    assert (one.run.model_calls, one.run.correct, steps_of(one, "model")[0].usage.cost) == (2, True, 0.25)
    assert (other.run.task, other.run.status, other.run.error) == ("Hi", "failed", "Timeout")


def test_langsmiths_newer_query_gives_the_same_steps(store):
    newer = [
        run | {"run_type": run["run_type"].upper(), "parent_run_id": None, "parent_run_ids": line}
        for run, line in zip(LANGSMITH, [["top"]] * 3 + [[]], strict=True)
    ]
    assert traces(store, {"items": newer})[0].steps == traces(store, LANGSMITH)[0].steps


def test_otlp_in_protobuf_and_in_lines_of_json_add_to_one_run(store):
    first = take(store, wire.from_json(otlp("01")).SerializeToString())
    assert take(store, lines([otlp("02", "01"), {}, otlp("01")])) == first == Imported(("ab" * 16,), 0)
    assert take(store, [otlp("02", "01")]) == Imported((), 1)


def lying_zip():
    data = bytearray(zipped({"a.json": b"[" + b" " * 10**6 + b"]"}))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 10)
    return bytes(data)


CYCLE = [smith("a", "chain", 1, {}, {}, "b"), smith("b", "chain", 1, {}, {}, "a")]
REFUSED = {
    "empty": (b" \n", "empty"),
    "no runs": (b"[]", "no runs"),
    "text": (b"name,age\n", "not JSON"),
    "picture": (b"\x89PNG\r\n\x1a\n\0\0", "not JSON"),
    "unknown": ({"name": "x"}, "unknown format.*Langfuse"),
    "unknown record": ([OPENAI, {"name": "x"}], "record 2 is in an unknown format"),
    "cut off": (encoded(OPENAI)[:-20], "cut off or damaged at line 1"),
    "cut-off line": (lines([OPENAI, ATIF])[:-20], "cut off or damaged at line 2"),
    "cut-off gzip": (gzip.compress(encoded(OPENAI))[:-20], "cut off"),
    "cut-off zip": (zipped({"a": OPENAI})[:-30], "cut off"),
    "cut-off protobuf": (wire.from_json(otlp("01")).SerializeToString()[:-3], "cut off"),
    "bad member": (zipped({"a.json": OPENAI, "b.json": b"{"}), "b.json: Its JSON is cut off"),
    "deep": (b"[" * 150 + b"]" * 150, "over 100 levels"),
    "very deep": (b"[" * 10**6, "over 100 levels"),
    "deep archives": (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"{}")))), "nested over 3"),
    "gzip bomb": (gzip.compress(b" " * 3 * 10**6), "unpacks to over 2 MB"),
    "zip bomb": (zipped(dict.fromkeys("abc", b" " * 10**6)), "unpacks to over 2 MB"),
    "lying zip": (lying_zip(), "damaged"),
    "large": (b" " * (2 * 10**6 + 1), "limit of 2 MB"),
    "long": ([REPLY] * 5000, "10,000,000 messages"),
    "cycle": ([*LANGSMITH, *CYCLE], "circle"),
    "cycle after a good run": ([OPENAI, otlp("01", "02"), otlp("02", "01")], "circle"),
    "no samples": (HEADER, "no samples"),
    "chunks": (zipped({"header.json": HEADER, "samples/1_epoch_1/sample.json": SAMPLE}), "chunks"),
    "no observations": ({"id": "t", "timestamp": "", "projectId": "p"}, "no observations"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_by_name_and_cause_with_nothing_stored(store, monkeypatch, case):
    monkeypatch.setattr(limits, "MAX_BYTES", 2 * 10**6)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2 * 10**6)
    document, cause = REFUSED[case]
    with pytest.raises(UsageError, match=f"^mine.json: .*{cause}"):
        take(store, document, "mine.json")
    assert store.runs.find(Query()) == []
    assert store.db.execute("SELECT count(*) FROM messages").fetchone()[0] == 0


def test_progress_rises_holds_no_lock_and_stores_only_at_the_end(store):
    steps = import_file(store, "runs.json", encoded([{"trial": i, "traj": CHAT} for i in range(5)]))
    shares = []
    with ThreadPoolExecutor(1) as other:
        while not (progress := other.submit(next, steps).result()).result:
            shares.append(progress.share)
            with store.db.transaction():
                assert store.runs.find(Query()) == []
    assert shares == sorted(set(shares))
    assert len(shares) > 5
    assert (progress.share, progress.phrase) == (1, "runs.json: imported 5 runs.")


ODD = [None, True, -1, 10**30, 1e308, float("nan"), "", "a/b", "\ud800", "{", [], [[]], [None], {}, {"a": 1}]


def mutated(document, chance):
    document = json.loads(json.dumps(document))
    places, holders = [], [document]
    while holders:
        holder = holders.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            holders += [holder[key]] if isinstance(holder[key], dict | list) else []
    for holder, key in chance.sample(places, chance.randint(1, 4)):
        other, place = chance.choice(places)
        holder[key] = copy.deepcopy(chance.choice(ODD) if chance.random() < 0.7 else other[place])
    return document


def read_or_refused(store, document):
    try:
        return all(json.dumps(trace_document(trace)) for trace in traces(store, document))
    except UsageError as error:
        return str(error).startswith("runs.json: ")


@pytest.mark.slow
@pytest.mark.parametrize("label", FILES)
def test_any_mutated_document_gives_runs_or_a_refusal(store, label):
    for seed in range(120):
        assert read_or_refused(store, mutated(FILES[label], random.Random(seed))), seed


@pytest.mark.slow
@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(encoded(OPENAI), mtime=0),
        zipped({"header.json": HEADER, "samples/1_epoch_1.json": SAMPLE}, zipfile.ZIP_ZSTANDARD),
        zipped({"a": OPENAI}),
        wire.from_json(otlp("01")).SerializeToString(),
    ],
    ids=["gzip", "eval", "zip", "protobuf"],
)
def test_any_damaged_bytes_give_runs_or_a_refusal(store, data):
    for seed in range(200):
        chance, damaged = random.Random(seed), bytearray(data)
        damaged[chance.randrange(len(data))] = chance.randrange(256)
        assert read_or_refused(store, bytes(damaged)), seed


def test_one_bad_file_does_not_stop_the_others(cli, tmp_path):
    for name, document in {"a": OPENAI, "b": b"{", "d": ATIF}.items():
        (tmp_path / name).write_bytes(encoded(document))
    (empty := tmp_path / "empty").mkdir()
    code, out, err = cli("import", *(tmp_path / name for name in "abcd"), empty, "--json")
    assert (code, [run["answer"] for run in json.loads(out)]) == (1, [ANSWER, ANSWER])
    assert [line.startswith("Error: ") for line in err.splitlines()] == [False, True, True, False, True]
    code, out, err = cli("import", tmp_path / "a", "--json")
    assert (code, json.loads(out)) == (0, [])
    assert "nothing new; 1 was there already" in err
