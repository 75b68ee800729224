"""What is trained on and what is held out. None of this needs the extra."""

import json
import subprocess
import sys

import pytest

from playground.analysis.attempts import Dialogue, attempt_of, dialogues, preference_pairs, task_key
from playground.errors import UsageError
from playground.parsing.numbers import plain_values
from playground.tools.calculator import calculator
from playground.training import data, process, texts
from playground.training.data import split
from playground.training.examples import own_turns
from playground.training.job_config import Finetune, Reward, Toolformer
from playground.training.results import compared
from playground.training.toolformer_calls import AnnotatedText, Call, loss_saved, tried, weighted
from storage.records import Message, encode
from tests.support import ROOT, Script, calls, in_turn, results
from tests.training.support import careful, guessing, product


def test_the_filter_weighs_five_tokens_and_takes_the_better_of_no_call_and_no_result():
    # The paper's weights 1, .8, .6, .4, .2 add up to 3.
    assert weighted([3, 0, 0, 0, 0, 99]) == pytest.approx(1)
    assert weighted([2, 4, 1, 0.5, 3]) == pytest.approx((2 + 3.2 + 0.6 + 0.2 + 0.6) / 3)
    plain, bare, full = [3, 3, 3, 3, 3], [1, 2, 3, 4, 5], [0.6, 0.6]
    assert loss_saved(plain, bare, full) == pytest.approx(7 / 3 - 0.36)
    assert loss_saved([1] * 5, bare, full) == pytest.approx(1 - 0.36)


def test_only_the_best_call_at_a_place_is_kept_and_only_from_the_threshold_on():
    found = [
        Call(9, "b", "2", 0.5),
        Call(3, "a", "1", 0.7),
        Call(3, "c", "3", 1.2),
        Call(5, "d", problem="no"),
    ]
    annotated = AnnotatedText(texts.Text("", ""), tuple(found))
    assert [[call.call for call in annotated.kept(at)] for at in (0.5, 0.51, 1.3)] == [["c", "b"], ["c"], []]


@pytest.mark.parametrize(
    ("call", "result", "problem"),
    [
        ("calculator(12 * 7)", "84", ""),
        ("calculator(12 / 7 * 100)", "171.43", ""),
        ("days_between(1 May 2020, 3 June 2020)", "33", ""),
        ("days_between(May 1, 2020, 2020-05-03)", "2", ""),
        ("calculator(84 / 7)", None, "later in the text"),
        ("calculator(12 / 0)", None, "zero"),
        ("calculator(9 ** 99)", None, "too long"),
        ("python(print(1))", None, "not a call"),
    ],
)
def test_calls_are_run_by_the_real_tools_and_may_not_read_ahead(call, result, problem):
    made = tried("12 rows of 7 make 84 seats.", 17, call)
    assert made.result == result and problem in made.problem


def test_loss_falls_on_the_model_s_own_replies_and_their_end_marks():
    said = [("system", "S"), ("user", "e"), ("assistant", "x"), ("user", "Q"), ("assistant", "ab")]
    messages = (*(Message(*one) for one in said), Message("tool", "7"), Message("assistant", "c"))

    def render(turns, opening):
        return "".join(f"{turn['role'][0]}:{turn['content']}$\n" for turn in turns) + "a:" * opening

    first, second = own_turns(Dialogue(messages, own=(4, 6)), render, lambda text: list(text.encode()))
    assert bytes(first.tokens) == b"s:S$\nu:e$\na:x$\nu:Q$\na:ab$"
    assert first.scored == (22, 23, 24)
    assert bytes(second.tokens) == b"s:S$\nu:e$\na:x$\nu:Q$\na:ab$\nu:Observation: 7$\na:c$"
    assert second.scored == (46, 47)


def test_dialogues_hold_what_was_really_sent_and_leave_out_unusable_and_invented_text(run):
    replies = [
        "Thought: Hm.",
        "Action: calculator[1+1]\nObservation: 5",
        "Action: calculator[2+2]",
        "Final Answer: 4",
    ]
    (whole,) = dialogues(run(in_turn(*replies)))
    assert [whole.messages[i].content for i in whole.own] == ["Action: calculator[1+1]", *replies[2:]]

    count = iter(range(1, 99))
    model = Script(lambda _: f"Action: calculator[{n}+{n}]" if (n := next(count)) < 9 else "Final Answer: 4")
    trimmed = dialogues(run(model, memory="window", budget=170, tools=["calculator"]))
    assert len(trimmed) > 1
    assert [one.messages[:i] for one in trimmed for i in one.own] == [one.messages for one in model.requests]


def test_a_candidate_that_was_not_kept_is_not_learnt_from(run):
    answers = iter(["1", "2"])

    def script(request):
        if "judge" in request.messages[0].content:
            return "Score: 9" if "Answer: 2" in request.messages[-1].content else "Score: 1"
        return f"Final Answer: {next(answers)}"

    found = dialogues(run(script, strategy="best-of-n", options={"samples": 2}))
    said = [one.messages[-1].content for one in found]
    assert "Final Answer: 2" in said and "Final Answer: 1" not in said


def test_a_choice_outranks_verdicts_and_goes_with_its_run(playground):
    right, wrong, twin = (product(playground, script, 1) for script in (careful, guessing, guessing))
    other_task = product(playground, guessing, 2)
    store = playground.store
    attempts = [attempt_of(store.trace(id)) for id in (right, wrong, twin, other_task)]

    def found():
        return [
            (pair.better.id, pair.worse.id, pair.by)
            for pair in preference_pairs(attempts, store.preferences.all())
        ]

    assert found() == [(right, wrong, "verdict")]
    store.preferences.choose([right, twin], right)
    store.preferences.choose([right, twin], twin)
    assert found() == [(twin, right, "choice")]
    store.runs.delete(twin)
    assert store.preferences.all() == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_no_held_out_task_is_anywhere_in_what_is_trained_on(playground, seed):
    for number in range(12):
        first = product(playground, careful, number)
        product(playground, guessing, number)
        product(playground, careful, number, task=f"what is  {100 + number} TIMES 3?")
        asked = f"What is {100 + (number + 1) % 12} times 3?"
        model = Script(lambda _: "Final Answer: 1")
        playground.wait(playground.follow_up(first, asked, "1", model=model), 120)
    pool = data.gathered(playground.store, Finetune(saved=True))
    order, exam, _ = data.for_finetuning(Finetune(seed=seed, keep=9), pool, None)
    trained_on = task_key(encode(order.train, tuple[type(order.train[0]), ...]))
    assert len(exam) == 3 and len({one.family for one in order.train}) == 9
    assert not [task for _, task in exam if task_key(task.text) in trained_on]

    contests, _ = data.for_reward(Reward(seed=seed), pool, [])
    seen, unseen = ({task_key(one.task) for one in part} for part in (contests.train, contests.held_out))
    assert seen and unseen and not seen & unseen


@pytest.mark.parametrize("seed", range(3))
def test_generated_and_bundled_data_hold_out_whole_patterns(seed):
    def wordings(found):
        return {" ".join(word for word in text.split() if not texts.NUMBER.search(word)) for text in found}

    order, about = data.for_toolformer(Toolformer(seed=seed), None)
    assert about.startswith("Generated")
    assert not wordings(one.text for one in order.train) & wordings(one.text for one in order.held_out)
    tuned, exam, about = data.for_finetuning(Finetune(seed=seed), data.bundled(), None)
    assert "generated" in about and exam
    assert not wordings(one.task for one in tuned.train) & wordings(task.text for _, task in exam)


def test_tuning_never_sees_the_held_out_part():
    names = list(map(str, range(40)))
    final, tuning = split(names, 1), split(names, 1, tuning=True)
    assert (len(final.held_out), len(tuning.held_out)) == (10, 8)
    assert tuning.train | tuning.held_out == final.train != split(names, 2).train


def test_generated_answers_follow_from_their_numbers():
    kinds = {name: pattern.kind for name, pattern in texts.patterns().items()}
    for task in texts.tasks(2, seed=5).tasks:
        a, b = texts.NUMBER.findall(task.text)
        assert calculator(a + kinds[texts.family_of(task)] + b) == task.settings["expected"]
    for text in texts.texts(1, seed=5):
        assert text.answer == (None if kinds[text.family] == "none" else plain_values(text.text)[-1])


def test_a_person_s_text_is_cut_into_lines_with_a_number_to_predict():
    lines = "No numbers.\n12 boxes [big] of 30 cost $1,360.\r\n3 boxes [big] of 4 cost $12.\nOn 2024-01-02."
    first, second, third = texts.from_document(lines)
    assert (first.text[: first.answer_at], first.answer) == ("12 boxes (big) of 30 cost", 1360)
    assert first.family == second.family and third.answer is None
    with pytest.raises(UsageError, match=r"at least 12 .* has 2\."):
        data.for_toolformer(Toolformer(), lines)
    with pytest.raises(UsageError, match="not a plain text"):
        texts.decoded(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")


def test_too_little_data_is_refused_with_how_much_is_needed(playground):
    for number in range(3):
        product(playground, guessing, number)
    pool = data.gathered(playground.store, Finetune(saved=True))
    with pytest.raises(UsageError, match=r"at least 4 different tasks.*no successful run"):
        data.for_finetuning(Finetune(), pool, None)
    product(playground, careful, 0)
    with pytest.raises(UsageError, match=r"at least 8 pairs.*give 1 pair from 1 task"):
        data.for_reward(Reward(), data.gathered(playground.store, Reward(saved=True)), [])


def test_a_reward_picks_among_runs_that_have_no_verdict(playground):
    for number in range(8):
        for script in (careful, guessing):
            product(playground, script, number, expected=None)
    pool = data.gathered(playground.store, Finetune(saved=True))
    order, exam, about = data.for_finetuning(Finetune(), pool, lambda task, work, answer: len(work))
    assert len(order.train) == 6 and all("calculator" in one.work for one in order.train)
    assert not exam and "Scripted, not a real model" in about


def test_accuracy_counts_each_family_once_and_a_tie_as_half():
    standings, gains = compared(
        {
            "before": [("a", 0), ("a", 0), ("a", 0), ("b", 0.5)],
            "after": [("a", 1), ("a", 1), ("a", 1), ("b", 0)],
        }
    )
    assert (standings["before"].accuracy, standings["after"].accuracy) == (0.25, 0.5)
    assert gains["before"].mean == 0.25 and not gains["before"].real


def exported(cli, tmp_path, name, *ids):
    status, _, error = cli("export", *ids, "--format", name, "--out", tmp_path / "out.jsonl")
    return error if status else list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))


def calling(playground, *replies):
    return product(playground, in_turn(*replies), 1, strategy="function-calling")


def test_sft_is_openai_s_chat_form_with_tools(playground, cli, tmp_path):
    native = calling(playground, calls(("calculator", {"expression": "101*3"})), "303")
    retried = product(playground, in_turn("Thought: Hm.", "Final Answer: 303"), 1)
    one, other = exported(cli, tmp_path, "sft", native, retried)
    function = {"name": "calculator", "arguments": '{"expression": "101*3"}'}
    assert one["messages"][1:] == [
        {"role": "user", "content": "What is 101 times 3?"},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "call0", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "call0", "content": "303"},
        {"role": "assistant", "content": "303"},
    ]
    assert one["tools"][0]["function"]["parameters"]["required"] == ["expression"]
    assert [message.get("weight") for message in other["messages"]] == [None, None, 0, None, None]
    assert list(other) == ["messages"]


def test_sft_takes_the_right_runs_unless_asked_for_all(playground, run, cli, tmp_path):
    right, wrong, marked = (calling(playground, answer) for answer in ("303", "330", "It is 303."))
    playground.store.runs.update(marked, mark=False)
    unjudged = run(in_turn("Final Answer: Blue.")).run.id
    (line,) = exported(cli, tmp_path, "sft", wrong, right, marked, unjudged)
    assert line["messages"][-1]["content"] == "303"
    assert "None of these runs is right" in exported(cli, tmp_path, "sft", wrong, unjudged)
    assert len(exported(cli, tmp_path, "sft", unjudged)) == 1
    assert len(exported(cli, tmp_path, "sft-all", wrong, right)) == 2


@pytest.mark.parametrize("memory", ["window", "summary"])
def test_both_replies_of_a_pair_were_given_to_its_prompt_though_memory_trimmed(run, cli, tmp_path, memory):
    def counting_to(answer):
        def agent(request):
            if not request.tools:
                return "I am counting."
            done = max((int(result) for result in results(request)), default=0)
            return answer if done > 5 else calls(("calculator", {"expression": f"{done}+1"}), text="so " * 60)

        return Script(agent)

    settings = {"tools": ["calculator"], "strategy": "function-calling", "memory": memory, "budget": 600}
    models = counting_to("6"), counting_to("7")
    ids = [run(model, "Count to 6.", expected="6", **settings).run.id for model in models]
    (pair,) = exported(cli, tmp_path, "pairs", *ids)
    assert [side[0]["content"] for side in (pair["chosen"], pair["rejected"])] == ["6", "7"]
    for model in models:
        assert len(seen := model.requests[-1].messages) < 14
        assert [message["content"] or "" for message in pair["prompt"]] == [one.content for one in seen]


def test_pairs_share_a_prompt_and_part_at_a_reply(playground, cli, tmp_path):
    call = calls(("calculator", {"expression": "101*3"}))
    right, wrong = calling(playground, call, "303"), calling(playground, call, "330")
    (pair,) = exported(cli, tmp_path, "pairs", wrong, right)
    assert [message["role"] for message in pair["prompt"]] == ["system", "user", "assistant", "tool"]
    assert pair["prompt"][2]["tool_calls"][0]["function"]["arguments"] == {"expression": "101*3"}
    assert (pair["chosen"], pair["rejected"]) == tuple(
        [{"role": "assistant", "content": n}] for n in ("303", "330")
    )
    assert pair["tools"][0]["function"]["name"] == "calculator"

    (pair,) = exported(cli, tmp_path, "openai-pairs", right, product(playground, guessing, 1))
    assert pair["input"]["messages"][-1]["content"] == "What is 101 times 3?" and pair["input"]["tools"]
    assert [len(pair[side]) for side in ("preferred_output", "non_preferred_output")] == [1, 1]
    assert "no pair" in exported(cli, tmp_path, "pairs", right)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reward"], "torch=="),
        (["finetune", "--base", "openai:gpt-5"], "Only a local model"),
        (["finetune", "--saved", "--tasks", "arithmetic"], "one source"),
        (["toolformer", "--learning-rate", "0"], "learning_rate"),
        (["show", "nothing"], "no training named"),
    ],
)
def test_wrong_use_of_learn_gets_a_message(cli, monkeypatch, arguments, message):
    monkeypatch.setattr(process, "installed", lambda: False)
    status, out, error = cli("learn", *arguments)
    assert (status, out) == (2, "") and message in error


def test_an_unknown_reward_model_is_refused_before_the_run(run):
    with pytest.raises(UsageError, match="no reward model named"):
        run(careful, strategy="best-of-n", options={"reward_model": "../elsewhere"})


@pytest.mark.slow
def test_nothing_but_the_worker_loads_pytorch():
    code = "import sys, playground.cli.learn, playground.ui.routes.training; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_an_outvoted_answer_is_not_learnt_from(run):
    answers = iter("2122")
    trace = run(
        lambda _: f"So.\nAnswer: {next(answers)}", strategy="self-consistency", options={"samples": 4}
    )
    assert [one.messages[-1].content for one in dialogues(trace)] == ["So.\nAnswer: 2"] * 3


def test_the_same_words_about_other_files_are_another_task(run):
    traces = [
        run(lambda _, said=said: f"Final Answer: {said}", files={"n.txt": right}, expected=right)
        for right in "12"
        for said in "12"
    ]
    found = preference_pairs(list(map(attempt_of, traces)), [])
    assert [(pair.better.answer, pair.worse.answer) for pair in found] == [("1", "2"), ("2", "1")]
