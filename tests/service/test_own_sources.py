"""The person's own documents, tables, functions and MCP servers, and the tools that ask the model."""

import io
import json
import socket
import subprocess
import sys
import textwrap

import pytest
from PIL import Image

from playground import RunSpec
from playground.errors import UsageError
from playground.service import tools_file
from playground.service.registry import TOOLS
from playground.service.uploads import upload
from tests.loopback import Loopback, error
from tests.support import Script, SmallScript, calls, in_turn, is_worker, results, steps_of, until


def add(playground, set_name, name, data):
    return list(upload(playground.store, set_name, name, data if isinstance(data, bytes) else data.encode()))


@pytest.fixture
def use(run):
    """Call tools one after another in a run that must survive, and return what the model was told."""

    def use(*pairs, **settings):
        model = Script(in_turn(*map(calls, pairs), "Done."))
        tools = [name for name, _ in pairs]
        use.trace = run(model, strategy="function-calling", tools=tools, **settings)
        assert use.trace.run.status == "finished"
        use.offered = model.requests[0].tools
        return results(model.requests[-1])

    return use


def test_a_set_replaces_the_samples_and_is_searched_by_words_and_by_meaning(playground, use, replay):
    stages = add(playground, "Work", "rules.md", "# Leave\n\nStaff get 27 days of paid holiday.")
    add(playground, "Work", "parts.txt", "Order gasket XK-4471 from the depot.")
    add(playground, "Home", "other.txt", "Our vacation is in June.")
    queries = ("how much vacation do employees have", "XK-4471", "mayor of Arden")
    meaning, words, sample = use(*(("search", {"query": query}) for query in queries), documents="Work")
    assert "[rules.md, Leave]" in meaning and "27 days" in meaning and "June" not in meaning
    assert words.startswith("<data>\n[parts.txt]") and "Nothing was found" in sample
    assert stages[-1][0].startswith("Indexing rules.md")

    for file in playground.store.uploads.all("Work"):
        playground.store.uploads.delete(file.id)
    assert replay(use.trace).run.status == "finished"
    with pytest.raises(UsageError, match=r"no set of documents named 'Work'.*Home"):
        playground.start(RunSpec(**use.trace.run.spec))


def test_a_word_is_found_in_a_language_without_spaces(playground, use):
    for name, text in {"a.txt": "大阪の料理はおいしい。", "b.txt": "明日の東京の天気は晴れです。"}.items():
        add(playground, "Work", name, text)
    (found,) = use(("search", {"query": "天気"}), documents="Work")
    assert "[b.txt]" in found and "a.txt" not in found


def test_a_file_uploaded_again_replaces_the_old_and_a_refused_one_does_not(playground, use):
    add(playground, "Work", "a.txt", "The gasket is red.")
    use(("search", {"query": "gasket"}), documents="Work")
    add(playground, "Work", "a.txt", "The gasket is blue.")
    with pytest.raises(UsageError, match=r"a\.txt: it is empty"):
        add(playground, "Work", "a.txt", "")
    (found,) = use(("search", {"query": "gasket"}), documents="Work")
    assert "blue" in found and "red" not in found


def test_an_awkward_table_answers_as_a_clean_one_and_cannot_be_changed(playground, use):
    add(
        playground,
        None,
        "sales.csv",
        "Umsatz 2024\r\n\r\nort;betrag\r\nKöln;1.200,50\r\nKöln;3,25\r\n".encode("cp1252"),
    )
    queries = (
        "DELETE FROM sales",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT zeroblob(1e9) FROM n",
        "SELECT sum(betrag) AS s FROM sales WHERE ort = 'Köln'",
    )
    write, hog, total = use(*(("sql", {"query": query}) for query in queries), table="sales.csv")
    assert "read-only" in write and "too big" in hog and "s\n1203.75" in total
    assert "sales(ort TEXT, betrag REAL)" in use.offered[0].description


def test_a_run_survives_each_call_that_would_never_end_or_fill_the_memory(use):
    told = use(
        ("calculator", {"expression": "9 ** 9 ** 9"}),
        ("python", {"code": "while True: pass"}),
        ("python", {"code": "x = [0] * 10**10"}),
        (
            "sql",
            {"query": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"},
        ),
    )
    assert [text[:6] for text in told] == ["Error:"] * 4


def test_the_workspace_holds_files_and_no_path_leaves_it(use):
    outside = ["../x", "/etc/passwd", "C:\\x", "a/../../x", "\\\\host\\share", "~/x"]
    told = use(
        ("write_file", {"path": "./notes\\a.txt", "text": "x" * 4001}),
        ("read_file", {"path": "notes/a.txt", "part": 2}),
        ("list_files", {}),
        ("read_file", {"path": "b.txt"}),
        ("write_file", {"path": "big", "text": "x" * 200_001}),
        *(("write_file", {"path": path, "text": "x"}) for path in outside),
    )
    assert "\nx\n[part 2 of 2]" in told[1] and told[2] == "notes/a.txt (4,001 characters)"
    assert "no file b.txt" in told[3] and "200,000 characters" in told[4]
    assert all("outside the workspace" in text for text in told[5:])


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        ("add_to_date", ("31 January 2024", "1 month"), "Thursday 2024-02-29"),
        ("add_to_date", ("2024-03-01T00:30", "-90 minutes"), "Thursday 2024-02-29 23:00:00"),
        ("add_to_date", ("2024-03-01", "1.5 days"), "not an amount"),
        ("add_to_date", ("2024-03-01", "99999 years"), "outside the years"),
        ("days_between", ("2024-01-02", "March 1, 2024"), "59"),
        ("days_between", ("13/02/2024", "2024/02/14"), "1"),
        ("days_between", ("01/02/2024", "2024-03-01"), "more than one day"),
        ("days_between", ("March 2024", "2024-03-01"), "more than one day"),
        ("days_between", ("Sunday 2024-04-07", "2024-04-08"), "1"),
        ("days_between", ("Monday 2021-05-03 09:15 (UTC+0200)", "2021-05-03 07:15 UTC"), "0"),
        ("days_between", ("2021-05-03 10:00 UTC+2", "2021-05-03 10:00 +02:00"), "0"),
        ("days_between", ("2021-05-03 10:00 EST", "2021-05-03 10:00 PST"), "more than one time zone"),
        ("add_to_date", ("2024-03-10", "-1 day 2 hours"), "2024-03-08 22:00:00"),
        ("add_to_date", ("2024-03-10", "-1 day +2 hours"), "2024-03-09 02:00:00"),
        ("add_to_date", ("2024-02-29", "1 year and 1 month"), "2025-03-29"),
        ("add_to_date", ("10 March 2024 3 pm", "1 hour"), "2024-03-10 16:00:00"),
        ("days_between", ("1/15/55", "2024-03-01"), "more than one day"),
        ("days_between", ("24-12-31", "2024-03-01"), "more than one day"),
        ("days_between", ("March 3 2024 - 2025", "2024-03-01"), "more than one day"),
        ("days_between", ("Monday 2024-03-10", "2024-03-11"), "2024-03-10 is a Sunday"),
        ("now", ("Tokyo, Japan",), "(UTC+0900)"),
        ("now", ("Phoenix, Arizona, USA",), "(UTC-0700)"),
        ("now", ("Paris, Texas",), "may not be in the zone Europe/Paris"),
        ("now", ("EST",), "is unknown"),
        ("now", ("tokyo",), "(UTC+0900)"),
        ("now", ("Atlantis",), "is unknown"),
    ],
)
def test_dates(use, tool, arguments, told):
    (text,) = use((tool, dict(zip(TOOLS[tool].parameters, arguments, strict=True))))
    assert text == told if told.isdigit() else told in text


def test_a_tools_model_calls_nest_and_are_billed_and_obey_the_budget(run, replay):
    moves = in_turn(
        'Action: translate["Hello", "French"]',
        'Action: analyse_text["I love it", "sentiment"]',
        f"Action: analyse_text[{'word ' * 600}]",
        "Action: describe_image[a.png]",
    )
    inner, taken = iter(["Bonjour", "positive"]), []

    def script(request):
        if not is_worker(request):
            return next(inner)
        taken.append(1)
        return moves(request) if len(taken) <= 4 else "Final Answer: done"

    model = Script(script)
    trace = run(model, tools=["translate", "analyse_text", "describe_image"], budget=500)
    first, second, long, image = steps_of(trace, "tool")
    assert [step.parent_id for step in trace.steps if step.parent_id] == [first.id, second.id]
    assert (first.output.content, second.output.content) == ("Bonjour", "positive")
    assert "budget is 500" in long.error and "cannot see images" in image.error
    assert (
        replay(trace).run.input_tokens == trace.run.input_tokens == sum(u.input_tokens for u in model.billed)
    )


@pytest.mark.parametrize("sees", [True, False])
def test_an_image_goes_to_a_model_that_sees_and_a_refusal_is_survived(playground, sees):
    Image.new("RGB", (2, 2), "red").save(picture := io.BytesIO(), "PNG")
    add(playground, "Photos", "Red.JPG", picture.getvalue())
    with pytest.raises(UsageError, match=r"b\.png is damaged"):
        add(playground, "Photos", "b.png", "text")

    def reply(body):
        last = body["messages"][-1]["content"]
        if isinstance(last, list):
            assert last[1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")
            return "A red square." if sees else error(400, "This model does not support image input.")
        return f"Final Answer: {last}" if "Observation" in last else "Action: describe_image[red.jpg]"

    with Loopback(reply) as server:
        spec = RunSpec(
            task="Look.", model="openai:m", base_url=server.url, tools=["describe_image"], documents="Photos"
        )
        ended = playground.wait(playground.start(spec), 60)
    assert ("A red square." if sees else "did not take the image") in ended.answer


def test_a_files_public_functions_become_tools(tmp_path, use):
    file = tmp_path / "mine.py"
    file.write_text(
        textwrap.dedent('''
        from os.path import join
        from playground import add_tool

        def double(n: int) -> int:
            """Doubles."""
            return _twice(n)

        def _twice(n): return 2 * n

        def wipe() -> str: return "wiped"
        add_tool(wipe, irreversible=True)
        ''')
    )
    assert tools_file.add_tools_file(file) == ["double", "wipe"]
    doubled, wiped = use(("double", {"n": "21"}), ("wipe", {}))
    assert doubled == "42" and "refused" in wiped
    for text, cause in [
        ("def f(:", "SyntaxError"),
        ("x = 1", "defines no function"),
        ("def f(x: range): ...", "range"),
    ]:
        file.write_text(text)
        with pytest.raises(UsageError, match=cause):
            tools_file.add_tools_file(file)


SERVER = '''
import os, sys, time
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("test")
reads = server.tool(annotations=ToolAnnotations(read_only_hint=True))

@reads
def search(n: int) -> str:
    """Greets."""
    return os.environ.get("WORD", "hi") * n

@reads
def hang() -> str:
    time.sleep(600)

@reads
def die() -> str:
    os._exit(1)

@server.tool()
def unmarked() -> str:
    return "ran"

server.run(sys.argv[2], port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''


def configure(folder, **entry):
    (folder / "server.py").write_text(SERVER)
    (folder / "mcp.json").write_text(
        json.dumps({"mcpServers": {"my-own": entry, "off": {"command": "x", "disabled": True}}})
    )
    return folder / "mcp.json"


@pytest.mark.slow
def test_a_run_survives_an_mcp_server_that_hangs_or_dies_and_replays_without_it(tmp_path, use, replay):
    entry = {"command": sys.executable, "args": [str(tmp_path / "server.py")], "env": {"WORD": "yo"}}
    names = tools_file.add_mcp_servers(configure(tmp_path, **entry, timeoutSeconds=3))
    assert names == ["my_own_search", "hang", "die", "unmarked"]
    greet = "my_own_search"
    wrong, unmarked, hung, died, after = use(
        (greet, {"n": "x"}), ("unmarked", {}), ("hang", {}), ("die", {}), (greet, {"n": "2"})
    )
    assert "Wrong arguments" in wrong and "refused" in unmarked
    assert "did not answer in time" in hung and "my-own failed" in died
    assert after.startswith("<data>\nyoyo\n")
    for name in names:
        del TOOLS[name]
    assert replay(use.trace).run.status == "finished"


@pytest.mark.slow
@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_an_mcp_server_is_reached_over_http_and_its_address_is_not_repeated(tmp_path, use, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}/{path}?token=secret"
    config = configure(tmp_path, url=url, type=transport, headers={"X-Key": "k"})
    with subprocess.Popen(
        [sys.executable, tmp_path / "server.py", str(port), transport], stderr=subprocess.PIPE
    ) as server:
        try:
            until(lambda: b"running on" in server.stderr.readline())
            tools_file.add_mcp_servers(config)
            assert "hihi" in use(("my_own_search", {"n": 2}))[0]
        finally:
            server.kill()
    (dead,) = use(("my_own_search", {"n": 2}))
    assert "my-own failed" in dead and "secret" not in dead


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("{}", "'mcpServers' is missing"),
        ('{"mcpServers": {"a": {}}}', "either"),
        ('{"mcpServers": {"a": {"command": "no-such-program"}}}', "server a failed"),
    ],
)
def test_a_bad_mcp_configuration_names_its_cause(tmp_path, text, cause):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        tools_file.add_mcp_servers(tmp_path / "mcp.json")


def test_a_small_models_run_on_a_reworded_table_replays_and_goes_on_after_a_new_upload(
    playground, run, replay
):
    add(playground, None, "pets.csv", "name,age\nBo,3\n")
    model = SmallScript(lambda _: "Final Answer: 3")
    reworded = TOOLS["sql"].description.replace("Runs", "Does")
    trace = run(model, tools=["sql"], table="pets.csv", tweaks={"sql": {"description": reworded}})
    system = model.requests[0].messages[0].content
    assert "Does a" in system and "pets(name" in system and "products(" not in system
    add(playground, None, "pets.csv", "name,age\nBo,3\nRex,4\n")
    assert replay(trace).run.status == "finished"
    assert playground.wait(playground.follow_up(trace.run.id, "And?", model=model), 60).status == "finished"
