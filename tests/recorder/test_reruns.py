import json
import re

import pytest

from playground.analysis.turns import turns_of
from playground.diagnosis import blame
from playground.diagnosis.reruns import Reruns
from playground.errors import UsageError
from playground.runtime.tool_effects import guess_effect
from playground.service.agents import Agents, UnconfirmedRerun
from playground.service.edits import Edit, system_position
from playground.traces import native_json
from tests.loopback import Loopback, error
from tests.recorder.support import APIS, SHOP, answer, flags, last_text, outline, shopkeeper


@pytest.fixture(params=APIS)
def api(request, monkeypatch):
    monkeypatch.setenv("API", request.param)
    return request.param


def test_a_replay_calls_nothing_and_shows_what_differed(programs, provider, monkeypatch, api):
    monkeypatch.setenv("STAMP", "1")
    trace = programs.run()
    monkeypatch.setenv("ORDER", "No such order")
    again = programs.replay(trace)
    assert (again.run.answer, again.run.new_tokens, len(provider.requests)) == (trace.run.answer, 0, 3)
    assert [(s.number, s.name) for s in again.steps] == [(s.number, s.name) for s in trace.steps]
    differences = dict(flags(again, "differs"))
    assert "the system prompt read" in differences[1] and "No such order" in differences[2]


def test_recorded_and_edited_results_are_in_every_later_request(programs, provider, monkeypatch, api):
    trace = programs.run()
    monkeypatch.setenv("ORDER", "A sofa")
    fork = programs.fork(trace, 4, output="Declined")
    assert (fork.run.answer, fork.run.new_tokens) == ("Result: Declined", 110)
    assert [step.reused for step in fork.steps] == [True, True, True, False, False, False]
    (sent,) = map(json.dumps, provider.bodies[3:])
    assert "a lamp" in sent and "sofa" not in sent and "Refunded" not in sent
    assert programs.fork(fork, 5).run.answer == programs.replay(fork).run.answer == "Result: Declined"


@pytest.mark.parametrize(
    ("api", "chained"), [*((api, "") for api in APIS), *((api, "1") for api in APIS[1:])]
)
def test_an_edited_reply_is_what_the_program_acts_on(programs, provider, monkeypatch, tmp_path, api, chained):
    monkeypatch.setenv("API", api)
    monkeypatch.setenv("CHAINED", chained)
    trace = programs.run(task="Look at order 12")
    provider.requests.clear()
    monkeypatch.setenv("LOG", str(tmp_path / "log"))
    fork = programs.fork(trace, 3, output='<tool_call>{"name": "refund_order", "arguments": {}}</tool_call>')
    assert (tmp_path / "log").read_text().split() == ["get_order", "refund_order"]
    assert (fork.run.answer, len(provider.requests)) == ("Result: Refunded", 1)
    sent = json.dumps(provider.bodies[-1])
    assert "Look at order 12" in sent and "_playground" not in sent


def test_an_edited_system_prompt_holds_although_each_has_a_new_id(programs, provider, monkeypatch, api):
    monkeypatch.setenv("STAMP", "1")
    trace = programs.run()
    fork = programs.fork(trace, 3, prompt={trace.steps[2].detail.sent[0][0]: "Be brief."})
    programs.fork(fork, 5)
    sent = list(map(json.dumps, provider.bodies[3:]))
    assert len(sent) == 3 and all("Be brief." in body and "shop." not in body for body in sent)


def test_a_call_with_no_system_prompt_has_none_to_edit(programs):
    with pytest.raises(UsageError, match="no system prompt"):
        system_position(programs.run(programs.write("ask('Hi')")), 1)


def test_a_fork_can_go_on_with_another_model(programs, provider, api):
    trace = programs.run()
    with Loopback(lambda body: f"Other, after {len(body['messages'])}") as other:
        fork = programs.fork(trace, 3, model="vllm:other", base_url=other.url)
    assert (fork.run.answer, len(provider.requests)) == ("Other, after 4", 3)
    assert programs.replay(fork).run.answer == fork.run.answer


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (
            "ask('One'); ask('Rules', 'Two'); ask('Three')",
            "at step 2: message 1 of the prompt had the role user",
        ),
        ("ask('One'); ask('Two', tools=[{'name': 'new'}]); ask('Three')", "at step 2: the tools on offer"),
        ("ask('One'); ask('Three')", "at step 2: the program did not make this call"),
        ("ask('One')", "at step 2: the program did not make this call"),
    ],
)
def test_a_rerun_that_goes_another_way_stops_before_anything_is_paid_for(programs, provider, code, said):
    trace = programs.run(programs.write("ask('One'); ask('Two'); ask('Three')"))
    programs.playground.agents.add(programs.write(code), "shop")
    fork = programs.fork(trace, 3).run
    assert fork.diverged and said in fork.error and len(provider.requests) == 3


def test_a_replay_with_a_further_call_diverges(programs, provider):
    trace = programs.run(programs.write("ask('One')"))
    programs.playground.agents.add(programs.write("ask('One'); ask('Two')"), "shop")
    assert "after step 1: the program makes a further call" in programs.replay(trace).run.error


def test_calls_in_another_order_get_their_own_replies(programs, provider):
    code = "print(sorted(ask(f'Item {n} at {time.time()}')['content'][:14] + str(n) for n in ORDER))"
    trace = programs.run(programs.write(code.replace("ORDER", "[1, 2, 3]")), answer_from="stdout")
    programs.playground.agents.add(programs.write(code.replace("ORDER", "[3, 1, 2]")), "shop")
    assert programs.replay(trace).run.answer == trace.run.answer


def test_a_fork_inside_a_sub_agent_changes_the_result_of_the_tool_that_ran_it(programs, provider):
    def reply(body):
        if (last := last_text(body)) == "Plan":
            return answer(body, call="search_web", arguments={"question": "How tall?"})
        return answer(body, f"On {last}")

    provider.reply = reply
    command = programs.write("""
        first = ask("Plan")
        found = ask("You are a surveyor.", "How tall?")["content"]
        first["tool_calls"][0]["id"] = new_id = str(time.time())
        result = {"role": "tool", "tool_call_id": new_id, "content": found}
        post("/chat/completions", {"messages": [{"role": "user", "content": "Plan"}, first, result]})
    """)
    trace = programs.run(command)
    assert programs.fork(trace, 3, output="9 m").run.answer == "On 9 m"
    assert programs.fork(trace, 2, output="7 m").run.answer == "On 7 m"


def test_a_new_call_waits_for_the_recorded_calls_of_other_conversations(programs, provider):
    code = """
        def later(seconds, text):
            time.sleep(seconds), ask(text)
        threads = [threading.Thread(target=later, args=pair) for pair in zip(WAITS, ["One", "Two"])]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    trace = programs.run(programs.write("ask('One'); ask('Two')"))
    programs.playground.agents.add(programs.write(code.replace("WAITS", "[0.1, 0]")), "shop")
    fork = programs.fork(trace, 2)
    assert [(step.number, step.reused, step.output.content) for step in fork.steps[:2]] == [
        (1, True, "Result: One"),
        (2, False, "Result: Two"),
    ]


def test_an_edit_finds_its_result_among_calls_that_share_an_id(programs, provider):
    def reply(body):
        if len(body["messages"]) > 6:
            return answer(body, "/".join(one["content"] for one in body["messages"] if one["role"] == "tool"))
        response = answer(body, call="get_order")
        response.parts = [re.sub(rb"call_\d+", b"call_0", response.parts[0])]
        return response

    provider.reply = reply
    fork = programs.fork(programs.run(), 4, output="None")
    assert fork.run.answer == "Order 12: a lamp/None/Order 12: a lamp"


def test_a_fork_sends_the_history_that_the_providers_conversation_lacks(programs, provider):
    command = programs.write("""
        held = f"conv_{time.time()}"
        for text in ("One", "Two"):
            post("/responses", {"conversation": held, "input": text})
    """)
    programs.fork(programs.run(command), 2)
    assert "conversation" not in provider.bodies[-1] and len(provider.bodies[-1]["input"]) == 3


def test_resume_pays_only_for_what_is_missing(programs, provider):
    provider.reply = lambda body: error(500, "Down.") if "Refunded" in last_text(body) else shopkeeper(body)
    trace = programs.run()
    provider.reply = shopkeeper
    resumed = programs.ended(programs.playground.resume(trace.run.id, confirmed=True))
    assert (resumed.run.answer, resumed.run.new_tokens) == ("Result: Refunded", 110)
    assert [step.number for step in resumed.steps] == [1, 2, 3, 4, 5, 6]


def test_a_follow_up_is_the_next_line(programs, provider):
    trace = programs.run(SHOP, task="Hello")
    later = programs.ended(programs.playground.follow_up(trace.run.id, "Bye"))
    assert (later.run.answer, len(provider.requests)) == ("Result: Bye", 2)
    edited = programs.ended(programs.playground.edit_turn(later.run.id, 1, "Ciao"))
    said = [(turn.user, turn.reply) for turn in turns_of(edited)]
    assert (said, len(provider.requests)) == ([("Hello", "Result: Hello"), ("Ciao", "Result: Ciao")], 3)


def test_changing_calls_are_listed_and_need_a_confirmation(programs):
    playground, trace = programs.playground, programs.run(expected="Refunded")
    for rerun in (
        lambda: playground.replay(trace.run.id),
        lambda: playground.fork(trace.run.id, 1),
        lambda: blame.Search(playground, trace, 2),
        lambda: Reruns(playground, trace.run.id, 1),
    ):
        with pytest.raises(UnconfirmedRerun, match="step 4: refund_order") as raised:
            rerun()
        assert len(raised.value.calls) == 1
    assert not programs.ended(playground.replay(programs.run(task="Look at order 12").run.id)).run.error


def test_a_call_that_is_written_as_text_needs_a_confirmation_too(programs, provider):
    provider.reply = lambda body: answer(body, json.dumps({"tool": last_text(body), "id": 12}))
    trace = programs.run(programs.write("ask('get_order'); ask('refund_order')"))
    with pytest.raises(UnconfirmedRerun, match="1 call that may change things:\n  step 2: refund_order"):
        programs.playground.replay(trace.run.id)


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        ("get_refund_status listOrders search weather order_status add transfer_to_billing_agent", False),
        (
            "refund_order sendEmail get_or_create_user find_and_void reimburse adjust_account_balance bash",
            True,
        ),
        ("transfer_to_savings check_in update_search_index mcp__shop__cancel_order 退款", True),
    ],
)
def test_a_tool_that_is_not_known_to_read_changes_things(names, changes):
    may_change = ("changes", "unknown")
    assert [name for name in names.split() if (guess_effect(name) in may_change) != changes] == []


def test_a_stored_command_is_never_run_nor_a_stored_server_sent_a_key(programs, provider, tmp_path):
    playground = programs.playground
    exported = native_json.dump(playground.store, [(trace := programs.run(base_url=provider.url)).run.id])
    assert b"shop_agent.py" in exported
    playground.agents = Agents(tmp_path)
    with pytest.raises(UsageError, match=r"never run.*shop_agent\.py"):
        programs.replay(trace)
    playground.agents.add(f"{SHOP} {{task}}")
    with pytest.raises(UsageError, match="--base-url"):
        programs.fork(trace, 1)
    assert len(provider.requests) == 3


def test_reruns_set_an_edit_beside_the_unedited_run_and_blame_ignores_them(programs, monkeypatch):
    monkeypatch.setenv("ORDER", "Not found")
    trace = programs.run(expected="Refunded")
    job = Reruns(programs.playground, trace.run.id, 2, Edit(output="A lamp"), times=2)
    job.run()
    result = job.result()
    assert (result.edited.right, result.edited.runs, result.unedited.right, result.unedited.runs) == (
        2,
        2,
        0,
        2,
    )
    assert blame.scored(programs.playground.store, trace.run.id) == []


@pytest.mark.slow
def test_blame_finds_the_call_that_went_wrong(programs, provider):
    provider.reply = lambda body: answer(body, "No.") if "lamp" in last_text(body) else shopkeeper(body)
    trace = programs.run(expected="Refunded")
    provider.reply = shopkeeper
    blame.Search(programs.playground, trace, 4).run()
    assert blame.blame(trace, blame.scored(programs.playground.store, trace.run.id), 4).step == 3


def reader(thinking=False):
    """A provider that looks six orders up, and writes a memory's summaries."""
    count = iter(range(6, -99, -1))

    def reply(body):
        if not body.get("tools"):
            return answer(body, "Short notes.")
        return answer(body, call="get_order", thinking=thinking) if next(count) > 0 else answer(body, "Done")

    return reply


@pytest.mark.parametrize("memory", ["window", "masking", "summary", "paging"])
def test_a_memory_rewrites_requests_and_is_not_paid_for_again(programs, provider, monkeypatch, api, memory):
    monkeypatch.setenv("ORDER", "word " * 300)
    unbilled = reader()

    def reply(body):
        whole = json.loads((response := unbilled(body)).parts[0])
        response.parts = [json.dumps(whole | {"usage": None}).encode()]
        return response

    provider.reply = reply
    trace = programs.run(memory=memory, budget=900)
    assert (trace.run.answer, outline(trace).count("get_order")) == ("Done", 6)
    sent = [json.dumps(body) for body in provider.bodies if body.get("tools")]
    assert max(body.count("word") for body in sent) <= 800
    assert all("Refund order 12" in body and "You run a shop" in body for body in sent)
    assert ("Short notes" in sent[-1]) == (memory in ("summary", "paging"))
    assert ("in the archive" in sent[-1]) == (memory == "paging") and "core_add" not in "".join(sent)
    assert memory == "paging" or ("left out" in sent[-1]) == (memory == "masking")
    count, again = len(provider.requests), programs.replay(trace)
    assert (again.run.error, outline(again), again.run.new_tokens) == (None, outline(trace), 0)
    programs.fork(trace, trace.steps[-2].number)
    assert len(provider.requests) == count + 1 and json.dumps(provider.bodies[-1]) == sent[-1]


@pytest.mark.parametrize(
    ("api", "said"), [("responses", "previous_response_id"), ("anthropic", "signed thinking")]
)
def test_a_request_that_cannot_be_rewritten_is_said_to_be_so(programs, provider, monkeypatch, api, said):
    for name, value in (("API", api), ("CHAINED", "1" * (api == "responses")), ("ORDER", "word " * 300)):
        monkeypatch.setenv(name, value)
    provider.reply = reader(thinking=True)
    trace = programs.run(memory="window", budget=500)
    assert trace.run.answer == "Done" and said in flags(trace, "not-rewritten")[-1][1]
    assert json.dumps(provider.bodies[-1]).count("word") == (300 if api == "responses" else 1800)
