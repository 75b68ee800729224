import json

import pytest
from markdown_it import MarkdownIt

from playground.traces.exporters import EXPORTS, export
from playground.traces.import_file import Imported
from storage import Store
from tests.support import AWKWARD, calls, in_turn
from tests.traces.files import ANSWER, CHAT, FILES, OPENAI, TASK, asking, result, said, take, traces

CALCULATING = in_turn(calls(("calculator", '{"expression":"2+3"}'), text="Let me see."), ANSWER)


@pytest.fixture
def elsewhere(tmp_path):
    return Store(tmp_path / "elsewhere" / "runs.db")


@pytest.fixture
def own(run):
    return run(CALCULATING, AWKWARD, strategy="function-calling", tools=["calculator"])


def written(playground, name, *traces):
    return export(playground.store, name, [trace.run.id for trace in traces])


def test_json_gives_equal_runs_and_adds_them_once(playground, elsewhere, own):
    runs = [own, *(trace for document in FILES.values() for trace in traces(playground.store, document))]
    data = written(playground, "json", *runs)
    assert traces(elsewhere, data) == runs
    assert take(elsewhere, data) == Imported((), len(runs))


@pytest.mark.parametrize("name", ["openai", "otlp"])
def test_our_own_run_comes_back_with_the_same_messages(playground, elsewhere, own, name):
    (back,) = traces(elsewhere, written(playground, name, own))
    assert [(m.role, m.content, m.call_id, [call.id for call in m.calls]) for m in said(back)] == [
        (m.role, m.content, m.call_id, [call.id for call in m.calls]) for m in said(own)
    ]
    assert (back.run.model_calls, back.run.tool_calls, back.run.answer) == (2, 1, ANSWER)
    assert [tool.schema for tool in back.run.tools] == [tool.schema for tool in own.run.tools]


@pytest.mark.parametrize("label", FILES)
def test_openai_gives_back_the_messages_of_any_import(playground, elsewhere, label):
    (trace,) = traces(playground.store, FILES[label])
    (back,) = traces(elsewhere, written(playground, "openai", trace))
    assert said(back) == said(trace)


@pytest.mark.parametrize(
    "ending", [[], [{"role": "user", "content": "Thanks"}], [asking("c1"), result("c1", "6")]]
)
def test_an_openai_request_is_written_as_it_was_read(playground, ending):
    document = OPENAI | {"messages": CHAT + ending}
    assert json.loads(written(playground, "openai", *traces(playground.store, document))) == document


def test_public_chats_come_back_with_the_same_messages(playground, elsewhere, public_data):
    data = (public_data / "traces" / "openai" / "taubench_gpt-4o-airline.json").read_bytes()
    trials = json.loads(data)[::10]
    exported = json.loads(written(playground, "openai", *traces(playground.store, trials)))
    keys = ("role", "content", "tool_calls", "tool_call_id")
    for trial, chat in zip(trials, exported, strict=True):
        assert [[m.get(key) for key in keys] for m in chat["messages"]] == [
            [m.get(key) for key in keys] for m in trial["traj"]
        ]


def test_calls_in_plain_text_are_written_as_the_model_read_them(playground, run):
    script = in_turn("Thought: Add.\nAction: calculator\nAction Input: 2+3", f"Final Answer: {ANSWER}")
    trace = run(script, strategy="react", tools=["calculator"])
    *_, acting, observed, _ = json.loads(written(playground, "openai", trace))["messages"]
    assert "tool_calls" not in acting
    assert observed == {"role": "user", "content": "Observation: 5"}


@pytest.mark.parametrize("strategy", ["self-consistency", "self-refine", "debate"])
def test_a_run_of_several_conversations_stays_one_run_with_all_its_calls(
    playground, elsewhere, run, strategy
):
    trace = run(lambda request: f"Seen {len(request.messages)}. Answer: 5", strategy=strategy)
    (back,) = traces(elsewhere, written(playground, "openai", trace))
    assert back.run.model_calls == trace.run.model_calls > 1


def test_markdown_keeps_all_text_as_text(playground):
    text = f"{AWKWARD}\n```\n# Out\n````\n![x](y)"
    chat = [{"role": "user", "content": text}, asking("c", name="`<b>`\n# x"), result("c", text)]
    (trace,) = traces(playground.store, {"title": text, "model": "<i>", "messages": chat})
    tokens = MarkdownIt().parse(written(playground, "markdown", trace).decode())
    assert [token.content for token in tokens if token.type == "fence"].count(text + "\n") == 3
    inline = {child.type for token in tokens for child in token.children or ()}
    assert inline == {"text", "code_inline", "strong_open", "strong_close"}
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h1", "h2", "h3", "h3"]


def test_markdown_tells_each_message_once_in_order(playground):
    chat = [{"role": "system", "content": "Rules"}, *CHAT, {"role": "user", "content": "Again"}, CHAT[-1]]
    tokens = MarkdownIt().parse(written(playground, "markdown", *traces(playground.store, chat)).decode())
    texts = [token.content.strip() for token in tokens if token.type == "fence"]
    assert texts == [TASK, ANSWER, "Rules", TASK, "add(2)", '{"a":2}', "5", ANSWER, "Again", ANSWER]


@pytest.mark.parametrize("name", [name for name in EXPORTS if "pairs" not in name])  # One run is no pair.
def test_the_command_writes_each_run_once(cli, playground, own, tmp_path, name):
    out = tmp_path / "new" / "run"
    code, printed, _ = cli("export", own.run.id[:6], own.run.id, "--format", name, "--out", out, "--json")
    assert (code, json.loads(printed)["runs"]) == (0, [own.run.id])
    assert out.read_bytes() == written(playground, name, own)


def test_wrong_use_of_export_writes_nothing(cli, own, tmp_path):
    out = tmp_path / "run"
    assert cli("export", "nope", "--out", out)[0] == 2
    code, _, err = cli("export", own.run.id, "--format", "pdf", "--out", out)
    assert (code, "Choose from json, openai" in err, out.exists()) == (2, True, False)
    out.write_text("")
    code, _, err = cli("export", own.run.id, "--out", out / "below")
    assert (code, "Cannot write" in err) == (2, True)
