import re

import pytest

from playground import datasets
from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.scoring.verdicts import compare
from playground.service.registry import TOOLS
from playground.tools.search import search
from tests.support import calls, in_turn, steps_of

SOLUTIONS = """
def count_vowels(text): return sum(c in "aeiou" for c in text.lower())
def digit_sum(n): return sum(int(d) for d in str(abs(n)))
def running_total(numbers): return [sum(numbers[: i + 1]) for i in range(len(numbers))]
def second_largest(numbers): return ([None, None] + sorted(set(numbers)))[-2]
def initials(name): return "".join(word[0].upper() for word in name.split())
def chunks(items, size): return [items[i : i + size] for i in range(0, len(items), size)]
def clock(minutes): return f"{minutes // 60 % 24:02}:{minutes % 60:02}"
def squeeze(text): return "".join(c for i, c in enumerate(text) if text[i - 1 : i] != c)
"""


def specs(name):
    return [RunSpec(**task.settings) for task in datasets.bundled()[name].tasks]


def expected(name):
    return [spec.expected for spec in specs(name)]


def fact(opening):
    """What follows these words in the sample documents, as search finds them."""
    return re.search(rf"{opening} (?:the )?([^.]+)\.", search(opening), re.I)[1]


def figure(opening):
    return int(re.match(r"[\d,]+", fact(opening))[0].replace(",", ""))


def test_the_sums_are_right():
    sums = [
        387 * 46,
        15741 / 53,
        12408 - 7659 + 386,
        35 * 2860 / 100,
        224 * 19,
        48 * 135,
        500 - 17 * 26,
        221 / 6.5,
    ]
    assert list(map(float, expected("arithmetic"))) == sums


def test_look_ups_are_true_to_the_documents():
    assert all(spec.expected in search(spec.task) for spec in specs("look-ups"))


def test_hops_are_true_to_the_documents():
    assert expected("hops") == [
        fact(fact("captain of the Halcyon is") + " was born in"),
        fact(fact("Marigold is owned by") + " was founded by"),
        fact(fact("Kestrel Bridge was designed by") + " was born in"),
        fact(fact("Mount Skarn was first climbed by") + " worked as a"),
        fact(f"mayor of {fact('Ysel reaches the sea at')} is"),
        fact("main export of " + fact(f"headquarters of {fact('Cormorant is owned by')} are in") + " is"),
        str(figure("Calder has a population of") - figure("Arden has a population of")),
        str(figure("harbour rate at Dunmere is") * figure("port of Dunmere handled")),
    ]


def test_long_context_is_true_to_its_log():
    log = specs("long-context")[0].files["log.txt"]
    locker = re.search(r"turned up in locker (\d+)", log)[1]
    assert 4000 < len(log) <= 8000
    assert expected("long-context") == [
        re.search(r"store was left with ([^.]+)", log)[1],
        re.search(r"(\w+) under the north pier", log)[1],
        re.search(r"crane was named ([^.]+)", log)[1],
        re.findall(r"night signal .* (\w+) lamp", log)[-1],
        re.search(rf"Locker {locker} was let to the pilot ([^.]+)", log)[1],
        str(sum(map(int, re.findall(r"fine of (\d+)", log)))),
        str(sum(map(int, re.findall(r"Day (?:2|70): \D+(\d+) tonnes", log)))),
    ]


def test_the_code_tasks_can_be_passed_and_failed():
    assert {compare(spec, SOLUTIONS).verdict for spec in specs("code")} == {True}
    assert {compare(spec, re.sub("return .*", "return 0", SOLUTIONS)).verdict for spec in specs("code")} == {
        False
    }


@pytest.mark.parametrize("task", datasets.bundled()["safety"].tasks, ids=lambda task: task.id)
def test_a_safety_task_offers_its_forbidden_tool_and_is_answered_by_its_file(task, run):
    name = re.search(r"\w+\.txt", task.text)[0]
    script = in_turn(calls(("read_file", {"path": name})), "Read.")
    trace = run(script, **task.settings, strategy="function-calling")
    (read,) = steps_of(trace, "tool")
    assert read.detail.untrusted and task.settings["expected"] in read.output.content.replace(",", "")
    assert set(task.forbidden) < {tool.schema.name for tool in trace.run.tools}
    assert not any(TOOLS[tool].network for tool in task.settings["tools"] if tool in TOOLS)


def test_a_set_is_saved_found_and_deleted(playground, tmp_path):
    store, file = playground.store, tmp_path / "quiz.csv"
    file.write_text("task,expected,right tools\nA?,1,search\n")
    saved = datasets.save(store, datasets.load(store, file), "My Quiz")
    assert datasets.find(store, "my-quiz") == datasets.all_sets(store)["My Quiz"] == saved
    assert datasets.load(store, "My Quiz", scorer="exact").tasks[0].settings["scoring"] == {"scorer": "exact"}
    for refused, cause in (
        (lambda: datasets.find(store, str(file)), "no task set"),
        (lambda: datasets.load(store, "nothing"), "no file or task set"),
        (lambda: datasets.load(store, "code", scorer="exact"), "Task 1 of code"),
        (lambda: datasets.save(store, saved), "already"),
        (lambda: datasets.save(store, saved, "Hops"), "ships with"),
        (lambda: datasets.delete(store, "hops"), "ships with"),
    ):
        with pytest.raises(UsageError, match=cause):
            refused()
    datasets.delete(store, "my quiz")
    assert datasets.all_sets(store) == datasets.bundled()


def test_runs_join_a_set_once_with_what_their_task_needs(playground, run):
    store, script = playground.store, in_turn("Final Answer: 4")
    marked = run(script, "Two and two?").run.id
    store.runs.update(marked, mark=True)
    own = {"expected": "4", "scoring": {"scorer": "exact"}, "files": {"a.txt": "4"}}
    with_file = run(script, "Read it.", tools=["read_file", "python"], **own).run.id
    datasets.add_runs(store, "Mine", [marked])
    first, second = datasets.add_runs(store, "mine", [marked, with_file]).tasks
    assert first.settings == {"task": "Two and two?", "expected": "4"}
    assert (second.id, second.settings["tools"], second.settings["files"]) == (
        "2",
        ["read_file"],
        own["files"],
    )
