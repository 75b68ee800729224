"""Task titles leave out what the tasks share, and nothing that tells them apart."""

from random import Random

import pytest

from playground.analysis.task_titles import task_titles

RULES = "You are a careful assistant. Answer the question below.\n"
QUESTIONS = ["How deep is Lake Mirrin?", "Who built the Kestrel Bridge?", "When was the great storm?"]


@pytest.mark.parametrize(
    ("form", "title"),
    [
        (RULES + "{}", "…{}"),
        ("{} Give the answer alone, with no unit and no working.", "{} …"),
        (RULES + "Question: {}\nReply with one line of plain text.", "…{} …"),
        ("Look through the documents about the isles and tell me {}", "…{}"),
        ("你是一位细心的助手。请仔细阅读下面的问题，并且只用一句话回答，不要写出过程。{}", "…{}"),
        ("Tell me: {}", "Tell me: {}"),
    ],
)
def test_a_shared_start_or_end_is_left_out(form, title):
    assert task_titles([form.format(one) for one in QUESTIONS]) == [title.format(one) for one in QUESTIONS]


def test_tasks_of_another_kind_and_repeats_do_not_get_in_the_way():
    other = "Write a Python function that returns the initials of a name."
    tasks = [RULES + one for one in QUESTIONS * 2]
    assert task_titles([other, *tasks]) == [other, *(f"…{one}" for one in QUESTIONS * 2)]
    assert task_titles(tasks[:1] * 3) == tasks[:1] * 3


def test_different_tasks_keep_different_titles():
    random, parts = Random(0), [RULES, "Reply with one line of plain text. ", "Why? ", "\n", " " * 60, "so "]
    for _ in range(500):
        tasks = ["".join(random.choices(parts, k=random.randint(1, 5))) for _ in range(random.randint(0, 6))]
        titles = task_titles(tasks)
        assert len(set(titles)) == len(set(tasks)) == len(set(zip(tasks, titles, strict=True)))
        assert all(title.strip("… \n") for task, title in zip(tasks, titles, strict=True) if task.strip())
