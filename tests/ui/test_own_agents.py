"""The page starts only the agents that its server was given, with only the settings that the person made."""

import shlex
import time
from dataclasses import replace

import gradio as gr
import pytest
from fastapi.testclient import TestClient

from playground.errors import UsageError
from playground.experiments import grid
from playground.models import prices
from playground.runtime.spec import BUILT_IN_MODEL
from playground.service.agents import Agents
from playground.ui.chosen_model import form_model, remembered_form, with_first_agent
from playground.ui.forms.form import Form
from playground.ui.guard import Access
from playground.ui.server import build_api
from playground.ui.views.agents import missing_command, parallel_calls
from storage.experiments import Task, TaskSet
from storage.records import OWN_MODEL
from tests.recorder.conftest import programs, provider  # noqa: F401
from tests.recorder.support import SHOP
from tests.ui.test_form import Page

# ruff: noqa: F811


def test_every_rerun_lists_the_changing_calls_and_waits_for_consent(playground, programs, provider):
    run = programs.run(SHOP, expected="Order not found").run
    client, calls = TestClient(build_api(playground, Access(), {})), len(provider.bodies)
    for route in ("again", "fork", "reruns", "follow-up", "blame"):
        reply = client.post(f"/inspector/{route}?id={run.id}&number=1", json={"edit": {}, "task": "Thanks"})
        assert (reply.status_code, reply.json()["calls"]) == (409, [{"step": 4, "text": "refund_order(12)"}])
    assert len(provider.bodies) == calls
    again = client.post(f"/inspector/again?id={run.id}&confirmed=true", json={}).json()["id"]
    assert programs.ended(again).run.answer == run.answer


def test_a_stored_command_is_one_quoted_word_of_the_line_to_copy(programs, tmp_path):
    run, stored = programs.run().run, "python 'my agent.py' $(id); echo \"x\""
    run = replace(run, spec=run.spec | {"options": {"command": stored}})
    line = missing_command(Agents(tmp_path), run)["line"]
    assert shlex.split(line) == ["agent-playground", "serve", "--agent", f"shop={stored}"]


def test_only_calls_that_overlap_are_tagged_parallel(programs, monkeypatch):
    look_up = prices.look_up
    monkeypatch.setattr(prices, "look_up", lambda *model: time.sleep(0.3) or look_up(*model))
    trace = programs.run()
    times = {1: (10, 13), 3: (11, 12), 5: (14, 15)}
    steps = (replace(s, started=times[s.number][0], ended=times[s.number][1]) for s in trace.steps[::2])
    assert parallel_calls(trace) == {}
    assert parallel_calls(replace(trace, steps=tuple(steps))) == {1: "parallel 1", 3: "parallel 2"}


def test_picking_an_agent_brings_its_own_model_and_no_limit_and_both_go_back(playground):
    playground.agents.add(SHOP, "shop")
    with gr.Blocks():
        form = Form(playground.store, None, playground.agents)
    page = Page(form, playground)
    page.load({"task": "Hi", "model": "openai:gpt-5-mini", "episodes": True, "limits": {"model_calls": 7}})
    ours, page.events.pick_strategy = page.spec, form.pick_strategy
    page.do("pick_strategy", {form.methods["strategy"]: "agent:shop"})
    assert (page.spec.model, page.spec.limits.model_calls, page.spec.episodes) == (OWN_MODEL, None, False)
    page.do("pick_strategy", {form.methods["strategy"]: ours.strategy})
    assert page.spec == ours

    page.load({"task": "Hi", "strategy": "agent:gone", "model": OWN_MODEL, "options": {"command": "rm x"}})
    assert (page.spec.strategy, page.spec.model, page.spec.options) == ("react", ours.model, {})


def test_a_launched_agent_inherits_no_limit_and_lends_its_model_to_nothing(playground):
    playground.agents.add(SHOP, "shop")
    store, launch = playground.store, with_first_agent({}, playground.agents)
    store.state.put("form", {"task": "Hi", "strategy": "react", "limits": {"model_calls": 30}})
    assert remembered_form(store, launch, {})["limits"] == {"model_calls": None}
    assert form_model(store, launch, None)["model"] == BUILT_IN_MODEL


def test_an_experiment_gives_the_own_model_only_to_agents(playground):
    def settings(*models):
        values = grid.Grid(strategy=("agent:shop", "react"), model=[(model, None) for model in models])
        design = grid.design_of(playground.store, values, TaskSet("one", (Task("1", {"task": "Hi"}),)))
        return [setting.label for setting in design.settings]

    assert settings(OWN_MODEL, "openai:x") == ["shop · own model", "shop · openai:x", "react · openai:x"]
    with pytest.raises(UsageError, match="Pick one for react"):
        settings(OWN_MODEL)
