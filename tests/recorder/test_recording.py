import json
import os
import shlex
import subprocess
import sys
import threading

import psutil
import pytest

from playground.errors import UsageError
from playground.recorder import apis as recorder_apis
from playground.recorder import calls
from playground.recorder.conversations import Conversations
from playground.recorder.journal import sent_request
from playground.service.run_json import trace_document
from storage.originals import unpacked
from storage.records import Decision
from tests.loopback import DROP, HANG, Loopback, Response, chunk, dead_url, error, says
from tests.recorder.support import APIS, HERE, KEY, SHOP, answer, flags, last_text, outline, shopkeeper
from tests.support import Script, SmallScript, until


@pytest.mark.parametrize("api", APIS)
def test_a_run_has_the_calls_tools_tokens_and_cost(programs, provider, monkeypatch, home, api):
    monkeypatch.setenv("API", api)
    price = {"price": {"input": 1000, "output": 2000}}
    (home / "models.json").write_text(json.dumps({"openai:shop-1": price, "anthropic:shop-1": price}))
    trace = programs.run(expected="Refunded")
    run = trace.run
    assert outline(trace) == ["model", "get_order", "model", "refund_order", "model", "note"]
    assert (run.status, run.answer, run.correct) == ("finished", "Result: Refunded", True)
    assert (run.model_calls, run.tool_calls, run.input_tokens, run.output_tokens) == (3, 2, 300, 30)
    assert run.cost == pytest.approx(0.36) and run.model.endswith("shop-1")
    assert [(e.part, e.step) for e in trace.entries] == [
        *(("system", None), ("task", None), ("history", 1), ("result", 2)),
        *(("history", 3), ("result", 4), ("history", 5)),
    ]
    document = trace_document(trace)
    assert (document["exit_status"], document["stdout"]) == (0, "Agent: Result: Refunded")
    assert document["steps"][1]["output"] == "Order 12: a lamp"
    assert {seen.headers["authorization"] for seen in provider.requests} == {f"Bearer {KEY}"}


def test_a_key_from_the_programs_own_code_is_never_stored(programs, home):
    key = "Qm7xT2vLw9KpR4sZn8Yc"
    command = programs.write(f"os.environ['OPENAI_API_KEY'] = {key!r}; print(ask('Is {key} mine?'), {key!r})")
    trace = programs.run(command)
    originals = b"".join(
        data for _, data in unpacked(programs.playground.store.originals.packed(trace.run.id))
    )
    assert b"mine?" in originals
    assert key.encode() not in originals + b"".join(
        file.read_bytes() for file in home.glob("runs.db*") if file.is_file()
    )


def test_the_headers_of_a_hosted_tool_are_sent_and_not_stored(programs, provider):
    tool = {"type": "mcp", "server_label": "shop", "headers": {"X-Shop": (key := "Qz81mXw7Lp2Rt9YbN4cDe")}}
    trace = programs.run(programs.write(f"ask('Hi', tools=[{tool!r}])"))
    stored = sent_request(programs.playground.store, trace.run.id, "0")
    assert provider.bodies[0]["tools"] == [tool] and "X-Shop" in str(stored) and key not in str(stored)
    assert programs.replay(trace).run.status == "finished"


def test_the_task_is_one_argument_or_goes_to_standard_input(programs, provider):
    task = 'a\'; echo "$HOME" `id` {task} ü'
    assert programs.run(task=task).run.answer == f"Result: {task}"
    assert programs.run(SHOP, task=task, answer_from="stdout").run.answer == f"Agent: Result: {task}"


def test_turns_are_sent_a_line_each(programs):
    trace = programs.run(SHOP, earlier=["Hello\nthere", "Refund order 12"], task="Bye")
    asked = [entry.message.content for entry in trace.entries if entry.message.role == "user"]
    assert (asked, trace.run.answer) == (["Hello there", "Refund order 12", "Bye"], "Result: Bye")
    with pytest.raises(UsageError, match="Several turns"):
        programs.start(earlier=["Hello"])


def test_a_stream_is_not_held_back_and_closing_it_reaches_the_provider(programs, provider):
    provider.reply = lambda body: Response([chunk(content="First"), HANG])
    command = programs.write("""
        body = json.dumps({"stream": True, "messages": [{"role": "user", "content": "Hi"}]}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
            print(reply.readline().decode())
    """)
    trace = programs.run(command)
    assert '"First"' in trace.steps[-1].output.content and provider.hung_up.wait(30)
    assert (trace.run.answer, trace.steps[0].detail.cut_off) == ("First", True)


def test_the_same_request_after_a_stream_that_was_read_is_a_new_call(programs, provider):
    provider.reply = lambda body: Response([*says(f"Sample {len(provider.requests)}").parts, HANG])
    command = programs.write("""
        body = json.dumps({"stream": True, "messages": [{"role": "user", "content": "Hi"}]}).encode()
        for _ in range(2):
            with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
                next(line for line in reply if b"[DONE]" in line)
    """)
    trace = programs.run(command)
    assert [(s.status, s.output.content) for s in trace.steps[:-1]] == [
        ("done", "Sample 1"),
        ("done", "Sample 2"),
    ]


RETRYING = """
    body = json.dumps({"messages": [{"role": "user", "content": "Hi"}]}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    for timeout in (0.3, 60, 60):
        try:
            print(urllib.request.urlopen(url, body, timeout).read())
            break
        except Exception as error:
            print(error, getattr(error, "headers", {}).get("Retry-After"))
            error = None
            open("tried", "w").close()
            time.sleep(0.1)
"""


def test_a_retry_after_a_timeout_joins_the_call_under_way(programs, provider, tmp_path):
    provider.reply = lambda body: until((tmp_path / "tried").exists) and answer(body, "Late")
    trace = programs.run(programs.write(RETRYING))
    assert (len(provider.requests), trace.run.model_calls, trace.run.answer) == (1, 1, "Late")


def test_a_providers_error_reaches_the_program_and_its_retry_is_the_same_step(programs, provider):
    replies = [
        error(429, "Slow down.", {"Retry-After": "7"}),
        Response([chunk(content="Hal"), DROP]),
        says("Hi"),
    ]
    provider.reply = lambda body: replies.pop(0)
    trace = programs.run(programs.write(RETRYING.replace("0.3", "60")))
    assert "429: Too Many Requests 7" in trace.steps[-1].output.content
    assert (trace.run.model_calls, trace.run.answer, len(flags(trace, "retry"))) == (1, "Hi", 2)
    assert programs.replay(trace).run.answer == "Hi"


def test_a_run_that_its_provider_ends_is_a_fault(programs, provider):
    provider.reply = lambda body: error(401, f"Incorrect API key provided: {KEY[:12]}****{KEY[-4:]}")
    trace = programs.run()
    assert (trace.run.status, trace.run.end_reason) == ("failed", "fault")
    assert "Incorrect API key" in trace.run.error and KEY[:12] not in repr(trace)
    assert not programs.replay(trace).run.diverged
    with dead_url() as url:
        assert "Cannot reach 127.0.0.1" in programs.run(base_url=url).run.error


def test_unknown_routes_and_unreadable_bodies_pass_through(programs, provider):
    provider.models, provider.reply = ["m1"], lambda body: Response([b"\xff not JSON"])
    command = programs.write("""
        base = os.environ["OPENAI_BASE_URL"]
        print(urllib.request.urlopen(base + "/models?limit=1").read())
        print(urllib.request.urlopen(base + "/chat/completions", b"[1]").read())
        try:
            urllib.request.urlopen(base.rsplit("/", 3)[0] + "/guess/openai/v1/models")
        except OSError as error:
            print(error.code)
    """)
    trace = programs.run(command)
    listed, odd, guessed = trace.steps[-1].output.content.splitlines()
    assert "m1" in listed and odd == r"b'\xff not JSON'" and guessed == "404"
    assert [seen.path for seen in provider.requests] == ["/v1/models?limit=1", "/v1/chat/completions"]
    assert (trace.run.status, trace.run.model_calls, len(flags(trace, "unread"))) == ("finished", 1, 2)


def test_identical_parallel_calls_and_sub_agents_are_told_apart(programs, provider):
    together = threading.Barrier(3, timeout=60)

    def reply(body):
        if (last := last_text(body)) == "Plan":
            return answer(body, call="ask_expert", arguments={"question": "How tall is it?"})
        if last == "How tall is it?":
            together.wait()
        return answer(body, f"On {last}")

    provider.reply = reply
    command = programs.write("""
        first = ask("You lead.", "Plan")
        texts = ["You are a surveyor.", "How tall is it?"]
        threads = [threading.Thread(target=ask, args=texts) for _ in "abc"]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "9 m"}
        opening = [{"role": "system", "content": "You lead."}, {"role": "user", "content": "Plan"}]
        post("/chat/completions", {"messages": [*opening, first, result]})
    """)
    trace = programs.run(command)
    calls = [(s.name, s.detail.conversation, s.parent_id) for s in trace.steps if s.kind == "model"]
    experts = [("agent 2 (surveyor)", name, trace.steps[1].id) for name in ("c1", "c2", "c3")]
    assert calls == [("agent", "c0", None), *experts, ("agent", "c0", None)]
    assert programs.replay(trace).run.answer == trace.run.answer == "On 9 m"


@pytest.mark.parametrize(
    ("code", "said", "calls"),
    [
        ("ask('Hi'); print('so far'); 1 / 0", "exited with status 1", 1),
        ("print('so far')", "made no model call", 0),
    ],
)
def test_a_program_that_fails_gets_a_message_with_the_end_of_its_output(programs, code, said, calls):
    run = programs.run(programs.write(code)).run
    assert (run.status, run.model_calls) == ("failed", calls) and said in run.error and "so far" in run.error


@pytest.mark.parametrize(
    "command", ["", "no-such-program {task}", "python 'x", "A=1 python x", "{task}", "env | wc"]
)
def test_a_command_that_cannot_start_stores_nothing(programs, command):
    with pytest.raises(UsageError):
        programs.start(command)


def test_stop_ends_the_whole_process_tree_and_quotes_its_output(programs, tmp_path):
    command = programs.write("""
        sleep = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
        children = [subprocess.Popen(sleep, start_new_session=apart).pid for apart in (False, True)]
        ask("Hi")
        print("stuck")
        open("pids.tmp", "w").write(json.dumps([os.getpid(), *children])); os.rename("pids.tmp", "pids")
        time.sleep(600)
    """)
    run_id = programs.start(command)
    until((tmp_path / "pids").exists)
    tree = list(map(psutil.Process, json.loads((tmp_path / "pids").read_text())))
    until(lambda: programs.playground.store.steps.all(run_id))
    programs.playground.stop(run_id)
    trace = programs.ended(run_id)
    assert (trace.run.end_reason, trace.run.model_calls) == ("request", 1) and "stuck" in trace.run.error
    until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in tree))
    assert (programs.replay(trace).run.end_reason) == "request"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no watchdog")
def test_the_program_ends_when_our_own_process_is_killed(programs, tmp_path):
    command = programs.write("""
        child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(120)"])
        ask("Hi")
        open("pids.tmp", "w").write(json.dumps([os.getpid(), child.pid])); os.rename("pids.tmp", "pids")
        time.sleep(120)
    """)
    app = [sys.executable, HERE.parents[1] / "app.py", "run", "Hi", "--agent", command]
    with subprocess.Popen(app, env=os.environ | {"PLAYGROUND_HOME": str(tmp_path / "other")}) as ours:
        try:
            until((tmp_path / "pids").exists, 120)
            tree = list(map(psutil.Process, json.loads((tmp_path / "pids").read_text())))
        finally:
            ours.kill()
    until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in tree))


def test_a_stream_is_kept_alive_while_our_model_writes(programs, tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "KEEP_ALIVE_SECONDS", 0.01)
    command = programs.write("""
        body = json.dumps({"stream": True, "messages": [{"role": "user", "content": "Hi"}]}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
            assert reply.read(3) == b"\\n" * 3 and reply.headers["content-type"] == "text/event-stream"
            open("waiting", "w").close()
            print(reply.read().decode())
    """)
    with Loopback(lambda body: until((tmp_path / "waiting").exists) and "Hello") as target:
        trace = programs.run(command, model="vllm:other", base_url=target.url)
    printed = trace.steps[-1].output.content
    assert trace.run.answer == "Hello" and '"Hello"' in printed and printed.endswith("[DONE]")


def test_only_the_limits_that_are_given_apply(programs, provider):
    command = programs.write("[ask(f'Item {n}') for n in range(35)]")
    assert programs.run(command).run.model_calls == 35
    trace = programs.run(command, limits={"model_calls": 2})
    assert (trace.run.limit_reached, len(provider.requests)) == ("model_calls", 37)
    assert programs.replay(trace).run.limit_reached == "model_calls"
    assert (
        programs.ended(programs.playground.resume(trace.run.id, {"model_calls": 50})).run.new_tokens
        == 33 * 110
    )


def test_step_mode_holds_each_call(programs, provider):
    playground = programs.playground
    playground._attended = True
    run_id = programs.start(step_mode=True)
    question = until(lambda: playground.store.runs.read(run_id).question)
    assert not provider.requests
    playground.decide(run_id, question, Decision("continue"))
    assert programs.ended(run_id).run.model_calls == 3


def test_a_base_url_serves_one_api_and_a_dotenv_file_stops_the_run(programs, provider, monkeypatch, tmp_path):
    command = programs.write("""
        import shop_agent
        shop_agent.API = "anthropic"
        post("/v1/messages", {"system": "", "messages": [{"role": "user", "content": "Hi"}]})
        shop_agent.API = "chat"
        ask("Hi")
    """)
    with Loopback(shopkeeper) as named:
        programs.run(command, base_url=named.url)
        assert [[seen.path for seen in server.requests] for server in (named, provider)] == [
            ["/v1/chat/completions"],
            ["/v1/messages"],
        ]
        monkeypatch.delenv("OPENAI_BASE_URL")
        (tmp_path / ".env").write_text(f"export OPENAI_API_BASE='{named.url}'\n")
        with pytest.raises(UsageError, match="--base-url"):
            programs.start()
        assert programs.run(base_url=named.url).run.status == "finished"


def test_under_a_model_the_programs_key_and_other_routes_go_nowhere(programs, provider):
    command = programs.write("""
        print(os.environ["OPENAI_API_KEY"], os.environ["OPENAI_AGENTS_DISABLE_TRACING"], ask("Hi")["content"])
        post("/embeddings", {"input": "x"})
    """)
    with Loopback(lambda body: "Hello") as target:
        programs.playground.key_for("vllm:other", target.url, "target-key")
        trace = programs.run(command, model="vllm:other", base_url=target.url)
    assert trace.steps[-1].output.content.startswith("placeholder 1 Hello") and "404" in trace.run.error
    (seen,) = target.requests
    assert (seen.headers["authorization"], seen.body["model"]) == ("Bearer target-key", "other")
    assert not provider.requests


@pytest.mark.slow
def test_the_real_clients_are_answered_by_a_model_and_by_the_record_in_every_form(programs):
    def model(request):
        call = '<tool_call>{"name": "get_order", "arguments": {"id": 12}}</tool_call>'
        return f"{len(request.messages)} messages" if request.messages[-1].role == "tool" else call

    command = shlex.join([sys.executable, str(HERE / "client_agent.py")])
    trace = programs.run(command, model="script:function", stand_in=Script(model), answer_from="stdout")
    sizes = ["3 messages"] * 4 + ["4 messages"] * 2  # Only its calls to Anthropic have a system prompt.
    assert (trace.run.error, trace.run.answer) == (None, "\n".join(sizes))
    assert (trace.run.model_calls, trace.run.tool_calls) == (12, 6)
    again = programs.replay(trace).run
    assert (again.answer, again.new_tokens) == (trace.run.answer, 0)


@pytest.mark.slow
def test_the_real_clients_reach_their_providers_and_retry_an_error(programs, provider):
    def reply(body):
        if len(provider.requests) in (1, 10):
            return error(429, "Slow down.", {"retry-after-ms": "1"})
        whole = answer(body, "Found") if "lamp" in last_text(body) else answer(body, call="get_order")
        api = recorder_apis.api_at("POST", provider.requests[-1].path)
        return Response(api.events(body, json.loads(whole.parts[0]))) if body.get("stream") else whole

    provider.reply = reply
    trace = programs.run(shlex.join([sys.executable, str(HERE / "client_agent.py")]), answer_from="stdout")
    assert (trace.run.error, trace.run.answer) == (None, "\n".join(["Found"] * 6))
    assert (trace.run.model_calls, trace.run.input_tokens, len(flags(trace, "retry"))) == (12, 1200, 2)
    assert all(step.output.content == "Order 12: a lamp" for step in trace.steps if step.kind == "tool")
    assert all(KEY in str(seen.headers) for seen in provider.requests)


def test_a_fault_of_ours_loses_the_step_and_not_the_call(programs, monkeypatch):
    monkeypatch.setattr(Conversations, "add", lambda *_: 1 / 0)
    trace = programs.run(answer_from="stdout")
    assert trace.steps[-1].output.content == "Agent: Result: Refunded"
    assert "ZeroDivisionError" in trace.run.gap


def test_the_raw_request_is_the_whole_body_that_was_sent(programs, provider):
    trace = programs.run()
    calls = [step.id for step in trace.steps if step.kind == "model"]
    assert [sent_request(programs.playground.store, trace.run.id, id) for id in calls] == provider.bodies


def test_a_small_model_is_made_to_call_the_tool_that_a_request_demands(programs):
    command = programs.write("""
        tools = [{"type": "function", "function": {"name": name}} for name in ("other", "city")]
        print(ask("Where?", tools=tools, tool_choice=tools[1])["tool_calls"][0]["function"])
    """)
    model = SmallScript(lambda request: '{"name": "Oslo"}')
    trace = programs.run(command, model="script:function", stand_in=model)
    assert (outline(trace), trace.run.answer) == (["model", "city", "note"], '{"name": "Oslo"}')
    assert model.requests[0].sampling.shape.schema == {"type": "object", "properties": {}}


@pytest.mark.parametrize(("kind", "shown"), [(SmallScript, True), (Script, False)])
def test_only_a_small_model_is_shown_the_form_of_a_call(programs, kind, shown):
    command = programs.write('ask("Where?", tools=[{"type": "function", "function": {"name": "city"}}])')
    programs.run(command, model="script:function", stand_in=(model := kind(lambda request: "Oslo")))
    *before, task = model.requests[0].messages
    assert (any("<tool_call>" in message.content for message in before), task.content) == (shown, "Where?")


def test_an_own_agent_is_judged_by_its_calls(programs):
    right, wrong = (
        programs.run(expected_calls=[{"name": "refund_order", "arguments": {"id": id}}]).run
        for id in (12, 13)
    )
    assert (right.correct, wrong.correct, wrong.checks[0].argument) == (True, False, "id")
