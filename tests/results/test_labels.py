"""The page labels settings in the form's words, while the stored labels stay as they are."""

import json
import re
from typing import get_args

import pytest

from playground.experiments import grid, runner
from playground.results import document, experiments_in_words, in_words, results, study_of
from playground.results.labels import labels, settings_in_words
from playground.results.measures import settings_of
from playground.service.registry import MEMORIES, STRATEGIES
from playground.service.setting_names import setting_title
from playground.strategies.common.roles import Team
from playground.ui.views.results import results_view
from storage.experiments import Setting, TaskSet
from tests.experiments.support import experiment, sums

OPTIONS = [
    (kind, method, name)
    for kind, registry in (("strategy", STRATEGIES), ("memory", MEMORIES))
    for method in registry.values()
    for name in method.options.model_fields
]
OTHER_NAMES = {
    "strategy": "plan-execute",
    "entrants": "react, debate",
    "reward_model": "reward-1",
    "domain": "blocks",
}


def design(playground, **values):
    return grid.design_of(playground.store, grid.read_grid(values), TaskSet("Sums", tuple(sums(2))))


def two_values(name, field):
    default = field.default
    if field.annotation is Team:
        return ["Specialists", "Researcher and writer"]
    if isinstance(default, bool):
        return [True, False]
    if isinstance(default, str):
        return list(get_args(field.annotation)) or [default, OTHER_NAMES.get(name, "Be brief.")]
    return [default, default + 1 if field.annotation is int else default / 2]


def test_every_option_is_labelled_by_its_title(playground):
    for kind, method, name in OPTIONS:
        field, memory = method.options.model_fields[name], kind == "memory"
        options = {"memory." * memory + name: two_values(name, field)}
        settings = design(playground, options=options, **{kind: [method.name]}).settings
        stored = [setting.label for setting in settings_in_words(settings)]
        for found in (stored, labels([settings_of(setting.spec) for setting in settings])):
            assert len(set(found)) == 2, found
            for label in found:
                assert label.startswith(f"{field.title}: "), label
                assert not re.search(r"[=_{]|True|False|None|plan-execute", label), label
        assert setting_title(f"{'memory_' * memory}options.{name}", settings[0].spec) == field.title


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (
            {"strategy": ["react", "chain-of-thought"], "options": {"direct": ["true", "false"]}},
            ["ReAct", "Chain of thought · Answer directly: yes", "Chain of thought · Answer directly: no"],
        ),
        (
            {"memory": ["window"], "budget": [1500, None], "options": {"memory.turns": [2]}},
            ["budget 1,500", "no budget"],
        ),
        (
            {"options": {"prompt": ["a · react", "Long. " * 9, "Long. " * 10]}},
            ["System prompt: a · react", "System prompt: version 2", "System prompt: version 3"],
        ),
    ],
)
def test_stored_labels_are_put_into_words(playground, values, wanted):
    assert [setting.label for setting in settings_in_words(design(playground, **values).settings)] == wanted


def test_a_long_label_leaves_out_defaults_and_an_import_what_it_lacks():
    specs = [
        {"strategy": "react", "memory": "window", "options": {"reflect": True}},
        {"strategy": "react", "memory": "summary", "options": {"retries": 1}},
        {"strategy": "unknown", "memory": "unknown", "limits": {"model_calls": None}},
    ]
    assert labels(list(map(settings_of, specs))) == [
        "ReAct · Sliding window · Reflect when stuck: yes",
        "ReAct · Summary · Retries: 1",
        "Imported",
    ]


def test_a_name_that_a_person_gave_stays():
    assert settings_in_words([Setting("my window=2", {"memory": "window"})])[0].label == "my window=2"


def test_no_tab_shows_a_stored_label_and_the_export_keeps_it(playground):
    made = design(playground, strategy=["chain-of-thought"], options={"direct": [True, False]})
    runner.create(store := playground.store, made)
    assert experiments_in_words(store)[0].name == "Sums: Answer directly: yes, Answer directly: no"
    settings = {setting.label: setting.spec for setting in made.settings}
    study = study_of(store, experiment(playground, sums(2), settings, lambda *_: "Final Answer: 2"))
    for tab in ("success", "cost", "tasks", "differences"):
        shown = json.dumps(results_view(results(in_words(study)), tab, 0), default=str)
        assert "Answer directly: yes" in shown and "direct=" not in shown
    assert [one["label"] for one in document(results(study))["configs"]] == ["direct=True", "direct=False"]


def test_an_import_that_names_no_model_says_so():
    imported = {"strategy": "unknown", "model": ""}
    assert labels([imported, imported | {"model": "gpt-4o"}]) == ["Model unknown", "gpt-4o"]


def test_a_long_label_leaves_out_the_switches_that_are_off():
    plain = {"strategy": "react", "budget": 400, "recall_first": False, "episodes": False}
    other = {"strategy": "debate", "budget": None, "recall_first": True, "episodes": True}
    assert labels([plain, other]) == [
        "ReAct · budget 400",
        "Debate · no budget · Recall facts first: yes · Recall earlier runs: yes",
    ]
